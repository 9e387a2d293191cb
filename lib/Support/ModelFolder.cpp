//===- ModelFolder.cpp - The files that a model may name ------------------===//

#include "kiln/Support/ModelFolder.h"

#include "kiln/Support/Text.h"

#include <filesystem>

using namespace kiln;
namespace fs = std::filesystem;

/// With links followed as far as the path exists, or empty if that fails.
static fs::path resolve(const fs::path &path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

static bool isWithin(const fs::path &path, const fs::path &folder) {
  return !folder.empty() &&
         std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// The cache keeps a repository's files as KIND--OWNER--NAME/blobs/HASH.
static bool isHuggingFaceBlob(const fs::path &path) {
  std::string repository = path.parent_path().parent_path().filename();
  return path.parent_path().filename() == "blobs" &&
         (repository.starts_with("models--") ||
          repository.starts_with("datasets--") ||
          repository.starts_with("spaces--"));
}

Error kiln::checkInModelFolder(StringRef modelPath, StringRef path) {
  // The system would stop reading the name there.
  if (path.contains('\0'))
    return makeError(quote(path) + " is not the name of a file");
  std::error_code ignored;
  fs::path model = fs::absolute(modelPath.str(), ignored);
  fs::path target = resolve(path.str());
  if (target.empty())
    return makeError("cannot follow the links in " + quote(path));
  fs::path folder = resolve(model.parent_path());
  // A name alone must not reach another repository's blobs.
  bool startsInside = isWithin(
      resolve(fs::absolute(path.str(), ignored).parent_path()), folder);
  if (!isWithin(target, folder) &&
      !isWithin(target, resolve(model).parent_path()) &&
      !(startsInside && isHuggingFaceBlob(target)))
    return makeError(quote(path) + " leads to " + quote(target.string()) +
                     ", outside the model's folder, and kiln reads no such "
                     "file for a model; copy it into the folder");
  // A pipe or a device may never end.
  if (fs::exists(target, ignored) && !fs::is_regular_file(target, ignored))
    return makeError(quote(path) + " is not an ordinary file");
  return Error::success();
}
