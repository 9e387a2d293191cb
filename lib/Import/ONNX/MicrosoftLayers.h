//===- MicrosoftLayers.h - What com.microsoft's transformer ops share -----===//

#ifndef KILN_LIB_IMPORT_ONNX_MICROSOFTLAYERS_H
#define KILN_LIB_IMPORT_ONNX_MICROSOFTLAYERS_H

#include "Node.h"

namespace kiln::onnx::microsoft {

/// Input `index`, or null if it is left out.
Expr getOptionalInput(Node &node, int64_t index);

/// Refuses a node whose integer attribute `name` is there and is not 0.
void refuseFlag(Node &node, StringRef name);

/// The attribute `scale` of an attention op, unless it asks for the default.
std::optional<double> getScoreScale(Node &node);

/// The part of Attention and QAttention that follows the projection, which is
/// [batch, sequence, queries + keys + values]. The other tensors may be null.
/// This reads the attributes, and sets the output `present`, in the type of
/// `past` or else of `projection`.
Expr attendToProjection(Node &node, Expr projection, Expr mask, Expr past,
                        Expr scoreBias);

/// `x` over the root of its mean square along the last axis.
Expr normalizeByRMS(Expr x, double epsilon);

} // namespace kiln::onnx::microsoft

#endif // KILN_LIB_IMPORT_ONNX_MICROSOFTLAYERS_H
