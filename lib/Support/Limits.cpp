//===- Limits.cpp - The largest models that kiln takes --------------------===//

#include "kiln/Support/Limits.h"

std::string kiln::Limit::describe() const {
  return "more than kiln's limit of " + std::to_string(most) + " " + unit;
}
