//===- tfcompile.h - The base of the classes that kiln tfcompile writes ---===//
//
// Valid C++11, and only a layer over the C interface. The public names are
// those of TensorFlow's XlaCompiledCpuFunction.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TFCOMPILE_H
#define KILN_TFCOMPILE_H

#include <kiln/runtime.h>

#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming)

namespace kiln {

/// An instance of a model, with buffers for its one entry. The arguments are
/// the feeds and then the variables. The results are the fetches and then the
/// variables that are not read-only.
class CompiledFunction {
public:
  enum class AllocMode {
    /// The object has buffers for everything, filled with zeros.
    ARGS_VARIABLES_RESULTS_PROFILES_AND_TEMPS,
    /// The caller gives each argument a buffer with `set_arg_data`.
    RESULTS_PROFILES_AND_TEMPS_ONLY,
    ARGS_RESULTS_PROFILES_AND_TEMPS = ARGS_VARIABLES_RESULTS_PROFILES_AND_TEMPS
  };

  /// What a generated class says of its model.
  struct Buffer {
    const char *name, *tensor;
    int64_t size;
    /// Among the inputs or outputs of the entry.
    int position;
    bool is_read_only;
  };
  struct Layout {
    const kiln_model *model;
    const Buffer *args, *fetches;
    int num_feeds, num_variables, num_fetches;
  };

  CompiledFunction(const Layout &layout, AllocMode mode)
      : layout_(layout), args_(size_t(num_args())),
        inputs_(size_t(layout.num_feeds)),
        outputs_(size_t(kiln_output_count(layout.model, 0))) {
    if (mode != AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY)
      for (size_t i = 0; i < args_.size(); ++i)
        args_[i] = Allocate(layout.args[i].size);
    for (int i = 0; i < layout.num_fetches; ++i)
      outputs_[size_t(layout.fetches[i].position)] =
          Allocate(layout.fetches[i].size);
    for (int i = layout.num_feeds; i < num_args(); ++i)
      if (!layout.args[i].is_read_only)
        written_.push_back(size_t(i));
  }
  CompiledFunction(const CompiledFunction &) = delete;
  CompiledFunction &operator=(const CompiledFunction &) = delete;
  virtual ~CompiledFunction() { kiln_destroy(instance_); }

  /// Returns false, and leaves the variables as they were, if a check of the
  /// model fails, an argument has no buffer, or this CPU cannot run the code.
  bool Run() {
    bool succeeded = Call();
    error_ = succeeded ? "" : kiln_error();
    return succeeded;
  }

  /// Why the last call of `Run` failed, or "".
  std::string error_msg() const { return error_; }

  /// Does nothing: kiln has a pool of its own, which KILN_THREADS sizes.
  void set_thread_pool(const void *) {}

  int num_args() const { return layout_.num_feeds + layout_.num_variables; }
  int num_variables() const { return layout_.num_variables; }
  int num_results() const { return layout_.num_fetches + int(written_.size()); }

  /// In bytes.
  int arg_size(int index) const { return int(layout_.args[index].size); }

  void *arg_data(size_t index) { return args_[index]; }
  const void *arg_data(size_t index) const { return args_[index]; }

  /// `data` stays the caller's, and is aligned to its element.
  void set_arg_data(size_t index, const void *data) {
    args_[index] = const_cast<void *>(data);
  }

  void *result_data(size_t index) { return Result(index); }
  const void *result_data(size_t index) const { return Result(index); }

  /// These give the index of the argument or result that has `name` in the
  /// config, or -1.
  int LookupArgIndex(const std::string &name) const {
    return Find(layout_.args, 0, layout_.num_feeds, name);
  }
  int LookupVariableIndex(const std::string &name) const {
    return Find(layout_.args, layout_.num_feeds, num_args(), name);
  }
  int LookupResultIndex(const std::string &name) const {
    return Find(layout_.fetches, 0, layout_.num_fetches, name);
  }
  bool HasNameIndices() const { return true; }

private:
  void *Allocate(int64_t size) {
    storage_.emplace_back(size_t(size) + 1);
    return storage_.back().data();
  }

  void *Result(size_t index) const {
    size_t fetches = size_t(layout_.num_fetches);
    return index < fetches ? outputs_[size_t(layout_.fetches[index].position)]
                           : args_[written_[index - fetches]];
  }

  static int Find(const Buffer *buffers, int begin, int end,
                  const std::string &name) {
    for (int i = begin; i < end && !name.empty(); ++i)
      if (name == buffers[i].name)
        return i;
    return -1;
  }

  /// Copies the variable that is argument `index` to or from the instance.
  template <typename Copy>
  bool CopyVariable(Copy copy, size_t index) {
    const Buffer &buffer = layout_.args[index];
    kiln_type type = kiln_tensor_type(kiln_variable_info(
        layout_.model, kiln_find_variable(layout_.model, buffer.tensor)));
    return copy(instance_, buffer.tensor, type, args_[index],
                buffer.size / kiln_type_size(type)) == KILN_OK;
  }

  bool Call() {
    if (!instance_ &&
        kiln_create(layout_.model, nullptr, &instance_) != KILN_OK)
      return false;
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs_[size_t(layout_.args[i].position)] = args_[i];
    for (size_t i = inputs_.size(); i < args_.size(); ++i)
      if (!CopyVariable(kiln_write_variable, i))
        return false;
    if (kiln_call(instance_, 0, nullptr, inputs_.data(), outputs_.data()) !=
        KILN_OK)
      return false;
    for (size_t index : written_)
      if (!CopyVariable(kiln_read_variable, index))
        return false;
    return true;
  }

  const Layout &layout_;
  kiln_instance *instance_ = nullptr;
  std::vector<std::vector<char>> storage_;
  std::vector<void *> args_;
  std::vector<const void *> inputs_;
  std::vector<void *> outputs_;
  /// The arguments that are results too.
  std::vector<size_t> written_;
  std::string error_;
};

} // namespace kiln

// NOLINTEND(readability-identifier-naming)

#endif // KILN_TFCOMPILE_H
