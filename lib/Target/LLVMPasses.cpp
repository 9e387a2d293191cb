//===- LLVMPasses.cpp - Runs LLVM's optimiser -----------------------------===//

#include "kiln/Target/LLVMPasses.h"

#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"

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
  llvm::PassBuilder builder(machine);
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
