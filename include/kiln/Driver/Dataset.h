//===- Dataset.h - Examples to train on -----------------------------------===//

#ifndef KILN_DRIVER_DATASET_H
#define KILN_DRIVER_DATASET_H

#include "kiln/Driver/Arguments.h"

namespace kiln {

/// The values of one input for all examples, which lie along the first axis.
struct Column {
  /// For messages: "--labels 'y.npy'".
  std::string source;
  Tensor values;
  /// What each value is divided by on its way to a floating-point input.
  float divisor = 1;
};

/// A column for each input of a training step. The columns stay where they are,
/// mapped as a rule, and only the rows of a batch are copied and converted.
class Dataset {
public:
  /// Checks that the columns are equally long, and that each one's rows can be
  /// given the shape and type of its input with no surprise.
  static Expected<Dataset> create(ArrayRef<TensorSpec> inputs,
                                  SmallVector<Column, 0> columns);

  int64_t size() const { return columns.front().values.getShape().front(); }
  ArrayRef<Column> getColumns() const { return columns; }

  /// Refuses a value of the last column that is not from 0 to `classes` - 1.
  Error checkClasses(int64_t classes) const;

  /// A batch of `rows`, with a tensor for each column.
  SmallVector<Tensor, 0> gather(ArrayRef<int64_t> rows) const;

  /// A digest of a column, as text.
  std::string hash(size_t column) const;

private:
  SmallVector<Column, 0> columns;
  SmallVector<DType> types;
};

/// The arguments of `entry`, whose inputs are the first tensors of `batch`.
Expected<Arguments> bindBatch(const Signature &entry, ArrayRef<Tensor> batch);

/// The numbers below `count`, in an order that only the arguments decide. A
/// resumed run relies on it, so it must be the same in every release.
std::vector<int64_t> shuffleRows(int64_t count, uint64_t seed, int64_t epoch);

} // namespace kiln

#endif // KILN_DRIVER_DATASET_H
