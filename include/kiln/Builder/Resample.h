//===- Resample.h - Resizing and sampling images --------------------------===//

#ifndef KILN_BUILDER_RESAMPLE_H
#define KILN_BUILDER_RESAMPLE_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// ONNX's Resize, which covers the conventions of every framework.
struct ResizeOptions {
  /// How a position in the output maps to one in the input.
  enum class Mapping : uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PyTorchHalfPixel,
    TFHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop
  };
  enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, UpIfShrinking };

  Interpolation interpolation = Interpolation::Nearest;
  Mapping mapping = Mapping::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  double cubicCoefficient = -0.75;
  /// Multiplies by the rounded inverse of the scale, as TensorFlow does, which
  /// breaks the ties of nearest neighbours differently from dividing.
  bool invertsScale = false;
  /// If not 0, rounds positions to this many steps a pixel, as weights that
  /// come from a table do.
  int64_t stepsPerPixel = 0;
  /// Leaves out taps outside the input, which otherwise read its edge.
  bool excludeOutside = false;
  /// Widens the filter when shrinking.
  bool antialias = false;
  /// The result where a crop leaves the input.
  double extrapolation = 0;
};

struct ResizedAxis {
  int64_t axis;
  Dim size;
  /// f32 scalars. The scale is by default the ratio of the sizes. A crop goes
  /// from `begin` to `end`, on a scale where the input goes from 0 to 1.
  Expr scale, begin, end;
};

Expr resize(Expr x, ArrayRef<ResizedAxis> axes, const ResizeOptions &options);

enum class Border : uint8_t { Zeros, Edge, Reflect };

/// Samples `x`, which is [batch, spatial..., channel], at the points of `grid`,
/// which is [batch, points..., coordinate]. Coordinates go from -1 to 1, and
/// the first is for the last spatial axis.
Expr gridSample(Expr x, Expr grid, Interpolation interpolation, Border border,
                bool alignCorners);

} // namespace kiln::build

#endif // KILN_BUILDER_RESAMPLE_H
