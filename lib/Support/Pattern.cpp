//===- Pattern.cpp - Names that a flag chooses ----------------------------===//

#include "kiln/Support/Pattern.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/GlobPattern.h"

using namespace kiln;

Expected<SmallVector<StringRef>> kiln::matchNames(StringRef pattern,
                                                  ArrayRef<StringRef> names) {
  if (const StringRef *found = llvm::find(names, pattern); found != names.end())
    return SmallVector<StringRef>{*found};
  Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(pattern);
  if (!glob)
    return glob.takeError();
  return llvm::filter_to_vector(
      names, [&](StringRef name) { return glob->match(name); });
}

Expected<SmallVector<StringRef>> kiln::matchSomeNames(StringRef flag,
                                                      StringRef pattern,
                                                      ArrayRef<StringRef> names,
                                                      StringRef kind) {
  std::string subject = (flag + " " + quote(pattern)).str();
  Expected<SmallVector<StringRef>> matches = matchNames(pattern, names);
  if (!matches)
    return withSubject(subject + ":", matches.takeError());
  if (!matches->empty())
    return matches;
  auto known = llvm::to_vector_of<std::string>(names);
  StringRef guess = findClosest(pattern, known);
  return makeError(subject + " matches no " + kind + "; " +
                   (guess.empty() ? "the model has " + quoteAll(known)
                                  : "did you mean " + quote(guess) + "?"));
}
