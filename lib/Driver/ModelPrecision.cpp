//===- ModelPrecision.cpp - Applies --precision to a model ----------------===//

#include "Kiln/Precision/Request.h"
#include "kiln/Driver/Model.h"

using namespace kiln;

Error Model::applyPrecision(const ModelOptions &options) {
  if (Error error = keepInF32(*module, options.keptInF32))
    return error;
  if (isNarrowFloat(options.precision))
    setNarrowType(*module, options.precision);
  return Error::success();
}
