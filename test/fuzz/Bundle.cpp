//===- Bundle.cpp - The files of one input --------------------------------===//

#include "Bundle.h"

#include "llvm/ADT/StringExtras.h"

#include <filesystem>
#include <fstream>

using namespace kiln;
namespace fs = std::filesystem;

static constexpr llvm::StringLiteral kMark = "\n==kiln== ";

fuzz::Bundle fuzz::split(StringRef input) {
  Bundle bundle;
  for (StringRef piece : llvm::split(input, kMark)) {
    StringRef name;
    if (!bundle.empty())
      std::tie(name, piece) = piece.split('\n');
    bundle.push_back({name.str(), piece.str()});
  }
  if (bundle.empty())
    bundle.emplace_back();
  return bundle;
}

std::string fuzz::join(const Bundle &bundle) {
  std::string input = bundle.front().content;
  for (const Part &part : llvm::drop_begin(bundle))
    input += kMark.str() + part.name + "\n" + part.content;
  return input;
}

static bool isPlain(StringRef name) {
  name.consume_front("variables/");
  return !name.empty() && llvm::isAlpha(name[0]) &&
         llvm::all_of(name, [](char c) {
           return llvm::isAlnum(c) || StringRef("._-").contains(c);
         });
}

void fuzz::unpack(const Bundle &bundle, StringRef folder, StringRef mainName) {
  fs::remove_all(folder.str());
  for (const Part &part : bundle) {
    StringRef name = &part == bundle.begin() ? mainName : StringRef(part.name);
    if (!isPlain(name))
      continue;
    fs::path path = fs::path(folder.str()) / name.str();
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    std::ofstream(path, std::ios::binary) << part.content;
  }
}
