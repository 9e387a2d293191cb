//===- Detection.h - The ops of object detectors --------------------------===//

#ifndef KILN_BUILDER_DETECTION_H
#define KILN_BUILDER_DETECTION_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

//===----------------------------------------------------------------------===//
// Suppression.cpp
//===----------------------------------------------------------------------===//

/// Boxes along the last axis, each given by any two opposite corners, with the
/// low corner first.
Expr sortCorners(Expr boxes);

/// Scalars that say which boxes to keep.
struct Suppression {
  /// The most of each class.
  Expr limit;
  /// The largest intersection over union between two of one class.
  Expr overlap;
  /// What a score must be above. It may be null.
  Expr threshold;
};

/// Fails the call unless an intersection over union is from 0 to 1.
void checkOverlap(Expr overlap);

/// Non-maximum suppression of `boxes` with sorted corners, which are [batch,
/// box, 4], by `scores`, which are [batch, class, box]. Gives the positions of
/// those that each class keeps, best first, and then -1 up to the length of the
/// longest such list.
Expr suppress(Expr boxes, Expr scores, const Suppression &rules);

//===----------------------------------------------------------------------===//
// RegionPooling.cpp
//===----------------------------------------------------------------------===//

/// Rectangles of images that are [batch, height, width, channel]. Pooling them
/// gives [region, rows, columns, channel].
struct Regions {
  /// For each, its image, and its corners as x, y, x, y.
  Expr images, corners;
  /// What turns a corner into pixels.
  double scale;
  int64_t rows, columns;
};

struct AlignOptions {
  /// Samples along each axis of a bin, or 0 for one to each pixel.
  int64_t samples = 0;
  /// Whether a pixel's centre is at one half.
  bool isHalfPixel = true;
  /// The largest weighted pixel, rather than the mean of the samples.
  bool takesMax = false;
};

Expr alignRegions(Expr x, const Regions &regions, const AlignOptions &options);

/// The largest pixel in each bin, or 0 if it has none.
Expr poolRegions(Expr x, const Regions &regions);

} // namespace kiln::build

#endif // KILN_BUILDER_DETECTION_H
