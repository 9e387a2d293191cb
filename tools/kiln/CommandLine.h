//===- CommandLine.h - Commands and flags ---------------------------------===//
//
// LLVM's own parser is not used: its options are global, so hundreds that the
// libraries register would be accepted and suggested beside kiln's.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TOOLS_KILN_COMMANDLINE_H
#define KILN_TOOLS_KILN_COMMANDLINE_H

#include "kiln/Support/LLVM.h"

#include <map>
#include <string>
#include <vector>

namespace kiln {

enum class Command : uint8_t {
  None,
  Compile,
  Run,
  Train,
  Bench,
  Show,
  Ops,
  Config,
  TFCompile
};

enum class Flag : uint8_t {
  OutputFile,
  Emit,
  Depfile,
  ExternalWeights,
  Name,
  Input,
  Inputs,
  Output,
  Dim,
  MaxDim,
  Shape,
  Const,
  Weights,
  Ops,
  Link,
  Entry,
  Signature,
  Run,
  Init,
  Restore,
  NoAsserts,
  StrictPlacement,
  Grad,
  Wrt,
  Recompute,
  Mutable,
  Seed,
  Inference,
  Loss,
  LossOn,
  Optimizer,
  LearningRate,
  WeightDecay,
  ClipNorm,
  Betas,
  Epsilon,
  Momentum,
  Trainable,
  Freeze,
  Distributed,
  Data,
  Labels,
  ValData,
  ValLabels,
  PixelMax,
  Batch,
  Epochs,
  NoShuffle,
  LogEvery,
  Checkpoint,
  CheckpointEvery,
  Resume,
  KeepDims,
  Interpret,
  Verify,
  CheckNumerics,
  Steps,
  Threads,
  Profile,
  Trace,
  FromTrace,
  Stage,
  Depth,
  Scope,
  LogDir,
  HistogramEvery,
  Target,
  GPU,
  Place,
  Emulate,
  NoWinograd,
  CPU,
  Triple,
  Precision,
  Calibrate,
  QuantizeWeights,
  KeepF32,
  TensorFlow,
  CompilerFlags,
  LinkerFlags,
  Prefix,
  Graph,
  Config,
  CppClass,
  OutHeader,
  OutObject,
  OutMetadata,
  DumpFetchNodes,
  Ignored,
  Help,
  Generate,
  Version
};

/// "--max-dim".
StringRef getSpelling(Flag flag);

/// The words of a command line, sorted by flag but not yet interpreted.
class CommandLine {
public:
  static Expected<CommandLine> parse(ArrayRef<StringRef> words);

  Command getCommand() const { return command; }
  StringRef getModel() const { return model; }

  bool has(Flag flag) const { return values.contains(flag); }

  auto getGivenFlags() const { return llvm::make_first_range(values); }

  /// The value of a flag that may be given once, or "".
  StringRef get(Flag flag) const { return has(flag) ? getAll(flag)[0] : ""; }

  ArrayRef<StringRef> getAll(Flag flag) const {
    return has(flag) ? ArrayRef(values.at(flag)) : ArrayRef<StringRef>();
  }

  /// The flags before the first `flag`, and then those from each to the next.
  std::vector<CommandLine> splitBefore(Flag flag) const;

private:
  Error parseFlag(StringRef word, ArrayRef<StringRef> &rest);

  Command command = Command::None;
  StringRef model;
  std::map<Flag, SmallVector<StringRef>> values;
  SmallVector<std::pair<Flag, StringRef>> inOrder;
};

} // namespace kiln

#endif // KILN_TOOLS_KILN_COMMANDLINE_H
