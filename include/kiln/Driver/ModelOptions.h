//===- ModelOptions.h - What to make of a model's file --------------------===//

#ifndef KILN_DRIVER_MODELOPTIONS_H
#define KILN_DRIVER_MODELOPTIONS_H

#include "Kiln/Placement/Constraints.h"
#include "kiln/Import/ImportOptions.h"
#include "kiln/Training/Options.h"

namespace kiln {

/// The entry that a model has when no flag names one.
inline constexpr StringRef kEntryName = "run";

/// Refuses a name that cannot follow NAME_ in a C function's.
Error checkEntryName(StringRef name);

/// An `--entry`, and the flags that it owns.
struct NamedEntry {
  std::string name;
  EntryOptions options;
};

struct ModelOptions : ImportOptions {
  /// If there are none, the inherited `EntryOptions` describe the one entry.
  SmallVector<NamedEntry, 0> entries;

  /// `--loss` and its flags, which add the entry `train_step`. It takes the
  /// inputs of the first entry. `samples` may then have the labels too.
  std::optional<TrainingOptions> training;

  /// If set, the only entry that will be called. The others are dropped.
  std::string onlyEntry;

  /// `--ops`: files of custom ops. `--link`: the code of their C functions.
  SmallVector<std::string> ops, links;

  /// `--check-numerics`: a call fails at the first NaN or infinity.
  bool checkNumerics = false;

  /// `--place`: patterns, in flag order.
  SmallVector<std::pair<std::string, Constraint>> places;

  /// `--seed`: where the model's random numbers start.
  std::optional<int64_t> seed;

  /// `--precision`: F32, F16, BF16 or I8.
  DType precision = DType::F32;
  /// `--quantize-weights`: 8, 4, or 0 without it.
  int64_t weightBits = 0;
  /// `--keep-f32`: patterns.
  SmallVector<std::string> keptInF32;
  /// `--calibrate`: an archive of inputs.
  std::string calibration;
  /// Where to say what quantizing has cost.
  raw_ostream *report = nullptr;

  /// `--recompute`: gradients recompute activations rather than keep them.
  bool recompute = false;

  /// `--profile`: the code can time each of its kernels.
  bool profile = false;

  /// `--external-weights`: the weights go into a file, however few they are.
  bool externalWeights = false;
};

} // namespace kiln

#endif // KILN_DRIVER_MODELOPTIONS_H
