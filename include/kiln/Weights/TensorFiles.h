//===- TensorFiles.h - Tensors in .npy, .npz and .safetensors files -------===//
//
// An error from a reader is one complete message that names the file. Tensors
// refer to the mapped file wherever it holds them as kiln does.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_WEIGHTS_TENSORFILES_H
#define KILN_WEIGHTS_TENSORFILES_H

#include "kiln/Weights/Tensor.h"

#include <map>
#include <string>

namespace kiln {

using NamedTensors = std::map<std::string, Tensor>;

/// Reads what `numpy.save` writes: any order, byte order and header version.
Expected<Tensor> readNpy(StringRef path);

/// NumPy has no bfloat16, so that is written as float32.
void writeNpy(const Tensor &tensor, raw_ostream &os);

/// Reads what `numpy.savez` or `numpy.savez_compressed` writes.
Expected<NamedTensors> readNpz(StringRef path);

Expected<NamedTensors> readSafetensors(StringRef path);

/// Whether the format can hold `key`, which `writeSafetensors` needs of each.
bool isSafetensorsKey(StringRef key);

void writeSafetensors(const NamedTensors &tensors, raw_ostream &os,
                      const std::map<std::string, std::string> &metadata = {});

} // namespace kiln

#endif // KILN_WEIGHTS_TENSORFILES_H
