//===- ModelKind.cpp - What a MODEL on the command line is ----------------===//

#include "kiln/Driver/Model.h"
#include "kiln/Import/TF/Import.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace kiln;
namespace fs = llvm::sys::fs;

/// For a file that is not a model that kiln reads, what it is and what to do.
static std::string getAdvice(StringRef path, StringRef extension) {
  std::string keras = "a Keras file, which holds no graph; export it with "
                      "keras.saving.load_model(" +
                      quote(path) + ").export('saved_model')";
  std::string checkpoint =
      "part of a TensorFlow checkpoint; give the .meta, .pb "
      "or SavedModel, and name this with --restore";
  return llvm::StringSwitch<std::string>(extension)
      .Cases({".keras", ".h5", ".hdf5"}, keras)
      .Case(
          ".tflite",
          "a TensorFlow Lite file; give the model that it was converted from, "
          "exported with model.export('saved_model') or tf.saved_model.save, "
          "or convert it with `python -m tf2onnx.convert --tflite FILE "
          "--output model.onnx`")
      .Cases({".pt", ".pth", ".pt2"},
             "a PyTorch file; load the model, and export it with "
             "torch.onnx.export(model, inputs, 'model.onnx')")
      .Cases({".index", ".ckpt"}, checkpoint)
      .StartsWith(".data-0", checkpoint)
      .Cases({".npy", ".npz", ".safetensors", ".h"},
             "data or a header; give an .onnx file, a TensorFlow graph or "
             "SavedModel, or kiln IR in an .mlir file")
      .Default("");
}

Expected<ModelKind> kiln::identifyModel(StringRef path) {
  fs::file_status status;
  if (std::error_code code = fs::status(path, status)) {
    if (fs::exists(path + ".index"))
      return makeError(quote(path) + " is " + getAdvice(path, ".index"));
    return makeError("cannot read " + quote(path) + ": " + code.message());
  }
  if (fs::is_directory(status)) {
    if (getTFGraphPath(path) != path)
      return ModelKind::TensorFlow;
    return makeError(quote(path) + " is a folder with no saved_model.pb; give "
                                   "the model's file itself");
  }
  std::string extension = llvm::sys::path::extension(path).lower();
  if (llvm::is_contained(
          {".pb", ".pbtxt", ".meta", ".graphdef", ".textproto", ".txtpb"},
          extension))
    return ModelKind::TensorFlow;
  if (extension == ".mlir")
    return ModelKind::Graph;
  if (std::string advice = getAdvice(path, extension); !advice.empty())
    return makeError(quote(path) + " is not a model that kiln reads, but " +
                     advice);

  // Reading the start of a pipe would take it from the importer.
  llvm::file_magic magic = llvm::file_magic::unknown;
  if (fs::is_regular_file(status))
    std::ignore = llvm::identify_magic(path, magic);
  if (magic == llvm::file_magic::elf_relocatable)
    return makeError(quote(path) +
                     " is an object file, which kiln cannot "
                     "load; give the model, or compile it to .so");
  if (extension == ".so" || magic == llvm::file_magic::elf_shared_object)
    return ModelKind::Library;
  return ModelKind::ONNX;
}
