//===- LLVMPasses.cpp - Runs LLVM's optimiser -----------------------------===//

#include "kiln/Target/LLVMPasses.h"

#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"

using namespace kiln;

Error kiln::runLLVMPasses(llvm::Module &module, llvm::TargetMachine *machine,
                          StringRef pipeline) {
  std::string complaint;
  if (llvm::raw_string_ostream os(complaint); llvm::verifyModule(module, &os))
    return makeError("kiln generated invalid code, which is a bug in kiln: " +
                     StringRef(complaint).rtrim());

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraphs;
  llvm::ModuleAnalysisManager modules;
  // This makes the passes skip the functions that are marked `optnone`.
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation skipper(/*DebugLogging=*/false);
  skipper.registerCallbacks(callbacks);
  llvm::PassBuilder builder(machine, {}, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  llvm::ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline))
    return error;
  passes.run(module, modules);
  return Error::success();
}
