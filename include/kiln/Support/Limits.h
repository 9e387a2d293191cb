//===- Limits.h - The largest models that kiln takes ----------------------===//
//
// Each is far above what real models need, and is there so that a damaged file
// is refused at once. docs/limits.md lists them for users.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_SUPPORT_LIMITS_H
#define KILN_SUPPORT_LIMITS_H

#include <cstdint>
#include <string>

namespace kiln {

/// A number that a model may reach but not pass.
struct Limit {
  int64_t most;
  /// What is counted, in the plural.
  const char *unit;

  /// Ends a sentence: "more than kiln's limit of 64 axes".
  std::string describe() const;
};

namespace limits {

inline constexpr Limit kRank{64, "axes"};

/// An empty axis and an open one count as 1 here, so that the product of any of
/// a tensor's sizes, in bytes, is far from overflowing.
inline constexpr Limit kElements{int64_t(1) << 46, "elements in a tensor"};

/// Branches and loops inside one another.
inline constexpr Limit kNesting{100, "nested branches and loops"};

/// A body is built again when its sizes turn out to change or its trips to be
/// counted, and with it each loop inside, so nesting multiplies the count.
inline constexpr Limit kRebuilds{1024, "builds of one loop's body"};

/// Functions that call one another, which are all inlined.
inline constexpr Limit kCallDepth{100, "nested function calls"};

/// Brackets in a text file, and messages in a protobuf file.
inline constexpr Limit kSyntaxDepth{512, "levels of nesting"};

/// In a model, with each function counted once for each call of it.
inline constexpr Limit kNodes{2'000'000, "nodes"};

/// Those that the nodes of an entry become.
inline constexpr Limit kOps{20'000'000, "primitive ops"};

/// The inputs or outputs of one node, and the parts of a split or a list that
/// become ops of their own.
inline constexpr Limit kParts{1 << 20, "tensors in one node"};

/// GridSample and DeformConv have ops for each pixel around a point.
inline constexpr Limit kSampledAxes{5, "axes to interpolate along"};

/// A constant that the importer must compute because a shape depends on it, or
/// that a file gives by fewer values than it has.
inline constexpr Limit kFoldedElements{1 << 26,
                                       "elements in a computed constant"};

/// The work of computing one such constant.
inline constexpr Limit kFoldedSteps{1 << 28, "steps to compute a constant"};

/// In all the variables of a TensorFlow model that no checkpoint holds.
inline constexpr Limit kUnstoredElements{
    int64_t(1) << 32, "elements in variables without a checkpoint"};
/// The work of its initializers, beyond a share for each element that they set.
inline constexpr Limit kInitializerSteps{1 << 26,
                                         "spare steps for initializers"};

} // namespace limits
} // namespace kiln

#endif // KILN_SUPPORT_LIMITS_H
