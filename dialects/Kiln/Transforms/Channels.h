//===- Channels.h - Constants with a number for each channel --------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_CHANNELS_H
#define KILN_DIALECTS_KILN_TRANSFORMS_CHANNELS_H

#include "Kiln/IR/KilnOps.h"

#include <valarray>

namespace kiln {

/// One number for each channel, which is the last axis. A scalar has one
/// channel, and so has a tensor whose last size is open.
using ChannelValues = std::valarray<double>;

/// The numbers in `value`, if it is constant and varies only with the channel.
std::optional<ChannelValues> getChannelValues(Value value);

/// `values`, spread over the `axes` of a tensor shaped as `like`.
Value createChannelConstant(OpBuilder &builder, Location location,
                            const ChannelValues &values, Value like,
                            ArrayRef<int64_t> axes);

struct ScaleAndShift {
  ChannelValues scale, shift;
};

/// What `op` does to each channel, if its statistics are constant.
std::optional<ScaleAndShift> getScaleAndShift(BatchNormOp op);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_CHANNELS_H
