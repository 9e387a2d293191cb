//===- file.h - Finding and checking a weights file -----------------------===//

#ifndef KILN_RUNTIME_WEIGHTS_FILE_H
#define KILN_RUNTIME_WEIGHTS_FILE_H

#include "kiln/abi.h"

/// The name under which the loader has the program or library that holds the
/// code of `model`, or "". It takes the loader's lock.
const char *kiln_find_binary(const struct kiln_model *model);

/// Maps the weights file of `model` at `*data`, if it is whole. `chosen` is the
/// path that the options give, or null, and `binary` is from kiln_find_binary.
/// Returns a status.
int kiln_map_weights_file(const struct kiln_model *model, const char *chosen,
                          const char *binary, char **data);

#endif // KILN_RUNTIME_WEIGHTS_FILE_H
