//===- ModelPrecision.cpp - Applies --precision to a model ----------------===//

#include "GraphFile.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Placement.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Search.h"
#include "Kiln/Precision/ApplyLevels.h"
#include "Kiln/Precision/Passes.h"
#include "Kiln/Precision/Request.h"
#include "QuantizationReport.h"
#include "kiln/Driver/Model.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/ScopeExit.h"

using namespace kiln;
using mlir::func::FuncOp;

static bool worksOnLevels(Operation *op) {
  return isa<QuantizeOp, DequantizeOp>(op) ||
         (isa<DotOp, ConvOp>(op) && isInteger(getDType(op->getResult(0))));
}

Error Model::importForCalibration(ModelKind kind, StringRef path,
                                  const ModelOptions &options) {
  // The samples need not have the sizes of the inputs that `run` is given.
  if (options.specialize) {
    ModelOptions open = options;
    open.specialize = false;
    if (!llvm::errorToBool(import(kind, path, open)))
      return Error::success();
  }
  return import(kind, path, options);
}

Expected<std::unique_ptr<Library>> Model::compileInstrumented(FuncOp entry) {
  Expected<Target> host = Target::get("", "");
  if (!host)
    return host.takeError();
  host->allowsWinograd = false;
  mlir::OwningOpRef<mlir::ModuleOp> copy = module->clone();
  copy.get()->removeAttr(kStrictAttr);
  for (FuncOp function : llvm::make_early_inc_range(copy->getOps<FuncOp>()))
    if (function.isPublic() && function.getName() != entry.getName())
      function.erase();
  instrument(QuantizationPlan(copy->lookupSymbol<FuncOp>(entry.getName())));

  // Compiling uses up the module and the weights.
  WeightStore weights = getWeights(&context);
  std::swap(module, copy);
  llvm::scope_exit restore([&, before = binder] {
    binder = before;
    module = std::move(copy);
    getWeights(&context) = std::move(weights);
  });
  signature = kiln::getSignature(entry);
  return compile(*host, /*threads=*/0);
}

Error Model::quantize(FuncOp entry, const CalibrationData &data,
                      raw_ostream &report) {
  QuantizationPlan plan(entry);
  if (plan.layers.empty()) {
    report << "int8: nothing is quantized, since no matmul, convolution or "
              "embedding is left with constant f32 weights\n";
    return Error::success();
  }
  Expected<std::unique_ptr<Library>> library = compileInstrumented(entry);
  if (!library)
    return library.takeError();
  Simulator simulator(**library, plan, data, getInitialValues(*module));
  if (Error error = simulator.calibrate())
    return error;
  if (Error error = reportQuantization(
          simulator, data, kiln::getSignature(entry).outputs, report))
    return error;
  applyLevels(plan, simulator.getLevels());
  eraseDeadOps(entry);
  return Error::success();
}

Error Model::quantize(const ModelOptions &options) {
  Expected<NamedTensors> arrays = readNpz(options.calibration);
  if (!arrays)
    return withSubject("--calibrate:", arrays.takeError());
  std::string subject = "--calibrate " + quote(options.calibration) + ":";
  SmallVector<std::pair<FuncOp, CalibrationData>, 1> entries;
  for (FuncOp entry : module->getOps<FuncOp>()) {
    if (!entry.isPublic())
      continue;
    auto data = CalibrationData::create(kiln::getSignature(entry), *arrays,
                                        options.maxDims);
    if (!data)
      return withSubject(subject, data.takeError());
    entries.emplace_back(entry, std::move(*data));
  }
  if (failed(prepareForCalibration(*module)))
    return takeDiagnostic();

  std::string text;
  llvm::raw_string_ostream report(text);
  for (auto &[entry, data] : entries) {
    if (entries.size() > 1)
      report << "entry " << quote(entry.getName()) << ":\n";
    if (Error error = quantize(entry, data, report))
      return withSubject(subject, std::move(error));
  }
  if (failed(mlir::verify(*module)))
    return takeDiagnostic();
  if (options.specialize) {
    ImportOptions sizes;
    sizes.samples = options.samples;
    sizes.specialize = true;
    if (Error error = applyOptions(entries.front().first, sizes))
      return error;
  }
  if (options.report)
    *options.report << text;
  return Error::success();
}

Error Model::applyPrecision(const ModelOptions &options) {
  if (Error error = keepInF32(*module, options.keptInF32))
    return error;
  if (isNarrowFloat(options.precision))
    setNarrowType(*module, options.precision);
  if (options.weightBits != 0) {
    mlir::PassManager passes(&context);
    passes.addPass(createQuantizeWeights({options.weightBits}));
    if (failed(prepareForCalibration(*module)) || failed(passes.run(*module)))
      return takeDiagnostic();
  }
  if (!options.calibration.empty())
    return quantize(options);
  if (options.precision == DType::I8 && !containsOp(*module, worksOnLevels))
    return makeError("--precision int8 needs typical inputs to take its ranges "
                     "from; add --calibrate FILE.npz, with an array for each "
                     "input and a row for each sample");
  return Error::success();
}
