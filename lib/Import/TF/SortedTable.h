//===- SortedTable.h - The format of a checkpoint's index -----------------===//

#ifndef KILN_LIB_IMPORT_TF_SORTEDTABLE_H
#define KILN_LIB_IMPORT_TF_SORTEDTABLE_H

#include "kiln/Support/LLVM.h"

#include <map>
#include <string>

namespace kiln::tf {

/// The entries of a table in LevelDB's format, whose checksums are verified.
/// The values refer to `file`. A BuildError continues a sentence that names it.
std::map<std::string, StringRef> readSortedTable(StringRef file);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_SORTEDTABLE_H
