//===- Variants.cpp - Several CPUs in one object --------------------------===//

#include "kiln/Target/Variants.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;

static bool isLessCapable(const Target &a, const Target &b) {
  return std::pair(a.vectorBytes, a.features.size()) <
         std::pair(b.vectorBytes, b.features.size());
}

Expected<SmallVector<Target, 0>> kiln::describeCPUList(StringRef triple,
                                                       StringRef list) {
  SmallVector<StringRef> names;
  list.split(names, ',');
  SmallVector<Target, 0> variants;
  for (StringRef name : names) {
    if (name.trim().empty())
      return makeError("--cpu " + list + " has an empty name in its list");
    Expected<Target> variant = Target::get(triple, name.trim());
    if (!variant)
      return variant.takeError();
    llvm::erase_if(variants, [&](const Target &other) {
      return other.features == variant->features;
    });
    variants.insert(llvm::upper_bound(variants, *variant, isLessCapable),
                    *variant);
  }
  return variants;
}

SmallVector<Target, 0> kiln::getVariants(const Target &target) {
  if (!isCPUList(target.cpu))
    return {target};
  SmallVector<Target, 0> variants =
      llvm::cantFail(describeCPUList(target.triple, target.cpu));
  for (Target &variant : variants) {
    variant.allowsWinograd = target.allowsWinograd;
    variant.gpu = target.gpu;
  }
  return variants;
}

Target kiln::findVariant(const Target &target, StringRef name) {
  SmallVector<Target, 0> variants = getVariants(target);
  for (const Target &variant : variants)
    if (variant.tuneCPU == name)
      return variant;
  return variants.front();
}
