//===- Saver.h - Which key a graph restores each variable from ------------===//

#ifndef KILN_LIB_IMPORT_TF_SAVER_H
#define KILN_LIB_IMPORT_TF_SAVER_H

#include "Model.h"

namespace kiln::tf {

/// The node of an input, as "^a", "a:1" or "a:output:0" name it.
StringRef getProducerName(StringRef input);

/// The function that `node` calls, or null.
const proto::Function *findCallee(const Model &model, const proto::Node &node);

/// The nodes of the main graph that `roots` depend on, themselves included,
/// if the tensors `fed` are given.
SmallVector<const proto::Node *> findAncestors(const Model &model,
                                               ArrayRef<std::string> roots,
                                               ArrayRef<std::string> fed = {});

struct Restoration {
  const proto::Node *handle;
  std::string key;
  /// For a part of a partitioned variable, where it starts in the whole.
  SmallVector<int64_t> origin;
};

/// Follows each assignment among `nodes`, and in the functions that they call,
/// back to a RestoreV2.
SmallVector<Restoration, 0>
findRestorations(const Model &model, ArrayRef<const proto::Node *> nodes);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_SAVER_H
