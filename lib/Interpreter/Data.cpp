//===- Data.cpp - Ops that make and move elements -------------------------===//

#include "Evaluation.h"
#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Suppress.h"
#include "Wide.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using namespace kiln::interpreter;

namespace {
/// Where the elements of a box lie in a tensor, in elements.
struct Layout {
  int64_t offset = 0;
  Sizes strides;

  /// The box that starts at `corner` in a row-major tensor of `shape`.
  explicit Layout(ArrayRef<int64_t> shape, ArrayRef<int64_t> corner = {})
      : strides(shape.size()) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      strides[axis] = count(shape.drop_front(axis + 1));
    offset = locate(corner);
  }

  int64_t locate(ArrayRef<int64_t> index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(),
                              offset);
  }
};
} // namespace

template <typename T>
static void copyAs(Tensor &target, const Layout &to, const Tensor &source,
                   const Layout &from, ArrayRef<int64_t> box) {
  int64_t toStep = to.strides.back(), fromStep = from.strides.back();
  // A transposition goes in strips, to use each cache line that it reads.
  int64_t strip = std::abs(fromStep) > 1 ? 32 : box.back();
  Sizes index(box.size() - 1);
  T *out = target.getMutableValues<T>().data();
  const T *in = source.getValues<T>().data();
  for (int64_t first = 0; first < box.back(); first += strip) {
    int64_t last = std::min(first + strip, box.back());
    do {
      int64_t toRow = to.locate(index), fromRow = from.locate(index);
      for (int64_t i = first; i < last; ++i)
        out[toRow + i * toStep] = in[fromRow + i * fromStep];
    } while (advance(index, box));
  }
}

static void copy(Tensor &target, Layout to, const Tensor &source, Layout from,
                 ArrayRef<int64_t> shape) {
  if (llvm::is_contained(shape, 0))
    return;
  // Merge the axes that both sides step through as one, for long inner loops.
  Sizes box = {1}, toStrides = {0}, fromStrides = {0};
  for (auto [size, toStep, fromStep] :
       llvm::zip_equal(shape, to.strides, from.strides)) {
    if (size == 1)
      continue;
    if (toStrides.back() == toStep * size &&
        fromStrides.back() == fromStep * size) {
      box.back() *= size;
      toStrides.pop_back();
      fromStrides.pop_back();
    } else {
      box.push_back(size);
    }
    toStrides.push_back(toStep);
    fromStrides.push_back(fromStep);
  }
  to.strides = toStrides;
  from.strides = fromStrides;
  int64_t size = getByteSize(source.getDType());
  auto *copyElements = size == 1   ? copyAs<uint8_t>
                       : size == 2 ? copyAs<uint16_t>
                       : size == 4 ? copyAs<uint32_t>
                                   : copyAs<uint64_t>;
  copyElements(target, to, source, from, box);
}

static Tensor readView(const Tensor &input, const Layout &layout,
                       ArrayRef<int64_t> shape) {
  Tensor result(input.getDType(), shape);
  copy(result, Layout(shape), input, layout, shape);
  return result;
}

static void paste(Tensor &target, const Tensor &part,
                  ArrayRef<int64_t> corner) {
  copy(target, Layout(target.getShape(), corner), part, Layout(part.getShape()),
       part.getShape());
}

static Tensor broadcast(const Tensor &input, ArrayRef<int64_t> axes,
                        ArrayRef<int64_t> shape) {
  Layout layout(input.getShape());
  for (int64_t axis : axes)
    layout.strides.insert(layout.strides.begin() + axis, 0);
  return readView(input, layout, shape);
}

static Tensor repeat(const Tensor &scalar, ArrayRef<int64_t> shape) {
  return broadcast(scalar, llvm::to_vector(llvm::seq<int64_t>(shape.size())),
                   shape);
}

Tensor interpreter::transpose(const Tensor &input,
                              ArrayRef<int64_t> permutation) {
  if (llvm::is_sorted(permutation))
    return input;
  Layout layout(input.getShape());
  layout.strides = mlir::applyPermutation(layout.strides, permutation);
  return readView(input, layout,
                  mlir::applyPermutation(input.getShape(), permutation));
}

Sizes interpreter::moveAxesLast(ArrayRef<int64_t> axes, int64_t rank) {
  Sizes order = llvm::to_vector(llvm::seq(rank));
  llvm::erase_if(order,
                 [&](int64_t axis) { return llvm::is_contained(axes, axis); });
  llvm::append_range(order, axes);
  return order;
}

static Tensor slice(SliceOp op, const Evaluation &e) {
  Layout layout(e.operands[0].getShape(), e.sizes(op.getStarts()));
  // The step of an axis with one element may be huge.
  for (auto [stride, step, size] :
       llvm::zip(layout.strides, op.getSteps(), e.shape))
    stride *= size == 1 ? 0 : step;
  return readView(e.operands[0], layout, e.shape);
}

static Tensor concat(ConcatOp op, const Evaluation &e) {
  Tensor result(e.type, e.shape);
  Sizes corner(e.shape.size());
  for (const Tensor &part : e.operands) {
    paste(result, part, corner);
    corner[op.getAxis()] += part.getShape()[op.getAxis()];
  }
  return result;
}

/// Calls `visit(inputAt, sliceAt, length)` for each run of elements that an
/// index picks, in order. An index out of range is clamped or passed over.
static void
forEachIndexedRun(const Evaluation &e, int64_t axis, int64_t batchRank,
                  bool clamp,
                  function_ref<void(int64_t, int64_t, int64_t)> visit) {
  ArrayRef<int64_t> shape = e.operands[0].getShape();
  ArrayRef<int64_t> indices = e.operands[1].getValues<int64_t>();
  int64_t rows = count(shape.take_front(axis));
  int64_t rowsPerBatch = count(shape.slice(batchRank, axis - batchRank));
  int64_t picks = count(e.operands[1].getShape().drop_front(batchRank));
  int64_t extent = shape[axis], length = count(shape.drop_front(axis + 1));
  if (extent == 0)
    return;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t i = 0; i < picks; ++i) {
      int64_t index = indices[row / rowsPerBatch * picks + i];
      int64_t clamped = std::clamp<int64_t>(index, 0, extent - 1);
      if (clamp || clamped == index)
        visit((row * extent + clamped) * length, (row * picks + i) * length,
              length);
    }
}

static void copyRun(Tensor &target, int64_t to, const Tensor &source,
                    int64_t from, int64_t length) {
  int64_t size = getByteSize(source.getDType());
  llvm::copy(source.getBytes().slice(from * size, length * size),
             target.getMutableBytes().begin() + to * size);
}

static Tensor gather(GatherOp op, const Evaluation &e) {
  Tensor result(e.type, e.shape);
  forEachIndexedRun(e, op.getAxis(), op.getBatchRank(), /*clamp=*/true,
                    [&](int64_t inputAt, int64_t sliceAt, int64_t length) {
                      copyRun(result, sliceAt, e.operands[0], inputAt, length);
                    });
  return result;
}

static Tensor scatter(ScatterOp op, const Evaluation &e) {
  auto forEachRun = [&](function_ref<void(int64_t, int64_t, int64_t)> visit) {
    forEachIndexedRun(e, op.getAxis(), op.getBatchRank(), /*clamp=*/false,
                      visit);
  };
  std::optional<Combiner> combiner = op.getCombiner();
  if (!combiner) {
    Tensor result =
        Tensor::fromBytes(e.type, e.shape, e.operands[0].getBytes());
    forEachRun([&](int64_t inputAt, int64_t sliceAt, int64_t length) {
      copyRun(result, inputAt, e.operands[2], sliceAt, length);
    });
    return result;
  }
  return withWideType(e.type, [&]<typename W>(W) {
    std::vector<W> values = widen<W>(e.operands[0]);
    std::vector<W> updates = widen<W>(e.operands[2]);
    forEachRun([&](int64_t inputAt, int64_t sliceAt, int64_t length) {
      for (int64_t i = 0; i < length; ++i)
        values[inputAt + i] =
            combine(*combiner, values[inputAt + i], updates[sliceAt + i]);
    });
    return narrow(values, e.type, e.shape);
  });
}

static Tensor argSort(const Tensor &input, bool descending) {
  Tensor result(DType::I64, input.getShape());
  int64_t length = input.getShape().back();
  withWideType(input.getDType(), [&]<typename W>(W) {
    std::vector<W> keys(length);
    for (int64_t first = 0; first < result.getNumElements(); first += length) {
      load<W>(input, first, keys);
      auto row = result.getMutableValues<int64_t>().slice(first, length);
      std::iota(row.begin(), row.end(), 0);
      llvm::sort(row, [&](int64_t i, int64_t j) {
        auto isLess = [](W a, W b) {
          return a < b || (std::isnan(b) && !std::isnan(a));
        };
        if (isLess(keys[i], keys[j]))
          return !descending;
        return isLess(keys[j], keys[i]) ? descending : i < j;
      });
    }
  });
  return result;
}

static float intersectOverUnion(const float *a, const float *b) {
  auto getShared = [&](int axis) {
    return std::max(
        std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.0f);
  };
  auto getArea = [](const float *box) {
    return (box[2] - box[0]) * (box[3] - box[1]);
  };
  float shared = getShared(0) * getShared(1);
  return shared / (getArea(a) + getArea(b) - shared);
}

static Tensor suppress(const Evaluation &e) {
  const Tensor &scores = e.operands[1], &eligible = e.operands[2];
  float overlap = e.operands[3].getValues<float>().front();
  int64_t limit = e.operands[4].getAsInteger(0), length = e.shape[2];
  Tensor result = argSort(scores, /*descending=*/true);
  for (int64_t row : llvm::seq(e.shape[0] * e.shape[1])) {
    const float *boxes =
        &e.operands[0].getValues<float>()[row / e.shape[1] * length * 4];
    auto order = result.getMutableValues<int64_t>().slice(row * length, length);
    Sizes kept;
    for (int64_t box : order)
      if (std::ssize(kept) < limit &&
          eligible.getAsInteger(row * length + box) &&
          llvm::none_of(kept, [&](int64_t other) {
            return intersectOverUnion(boxes + 4 * box, boxes + 4 * other) >
                   overlap;
          }))
        kept.push_back(box);
    kept.resize(length, -1);
    llvm::copy(kept, order.begin());
  }
  return result;
}

/// Copies between the plain and the packed form of a tensor, either way.
static Tensor repack(const Evaluation &e, const Tensor &input,
                     int64_t batchRank, bool isPacking) {
  Tensor result(e.type, e.shape);
  ArrayRef<int64_t> plainShape = (isPacking ? input : result).getShape();
  ArrayRef<int64_t> packedShape = (isPacking ? result : input).getShape();
  int64_t width = packedShape.back();
  for (int64_t panel = 0; panel < packedShape[batchRank]; ++panel) {
    Layout plain(plainShape), packed(packedShape);
    plain.offset = panel * width;
    packed.offset = panel * packed.strides[batchRank];
    packed.strides.erase(packed.strides.begin() + batchRank);
    Sizes box(plainShape);
    box.back() = std::min(width, box.back() - plain.offset);
    copy(result, isPacking ? packed : plain, input, isPacking ? plain : packed,
         box);
  }
  return result;
}

static Tensor unpack(UnpackOp op, const Evaluation &e) {
  const Tensor &input = e.operands[0];
  int64_t width = input.getShape().back(), group = op.getInterleave();
  Tensor groups =
      input.reshape({input.getNumElements() / (width * group), width, group});
  return repack(e, transpose(groups, {0, 2, 1}).reshape(input.getShape()),
                op.getBatchRank(), /*isPacking=*/false);
}

static Tensor dequantize(DequantizeBlocksOp op, const Evaluation &e) {
  Tensor result(e.type, e.shape);
  int64_t columns = e.shape[1], perElement = op.getRowsPerElement();
  int64_t bits = op.getBits(), block = op.getBlock();
  const float *scales = e.operands[1].getValues<float>().data();
  const float *zeros =
      op.getZero() ? e.operands[2].getValues<float>().data() : nullptr;
  auto middle = float(op.getMiddle());
  float *next = result.getMutableValues<float>().data();
  for (int64_t k : llvm::seq(e.shape[0]))
    for (int64_t n : llvm::seq(columns)) {
      int64_t element =
          e.operands[0].getAsInteger(k / perElement * columns + n);
      int64_t q = (element >> (k % perElement * bits)) & ((1 << bits) - 1);
      int64_t at = k / block * columns + n;
      *next++ = (float(q) - (zeros ? zeros[at] : middle)) * scales[at];
    }
  return result;
}

std::optional<Tensor> interpreter::evaluateDataOp(const Evaluation &e) {
  return llvm::TypeSwitch<Operation *, std::optional<Tensor>>(e.op)
      .Case<ConstantOp, WeightOp>([&](Operation *op) {
        if (std::optional<Tensor> scalar = getSplatValue(op->getResult(0)))
          return std::optional(repeat(*scalar, e.shape));
        return getConstantValue(op->getResult(0));
      })
      .Case([&](SizeOp op) {
        return Tensor::fromValues<int64_t>(e.type, {}, e.sizes(op.getValue()));
      })
      .Case([&](IotaOp) {
        Tensor result(e.type, e.shape);
        MutableArrayRef<int64_t> values = result.getMutableValues<int64_t>();
        std::iota(values.begin(), values.end(), int64_t(0));
        return result;
      })
      .Case([&](BroadcastOp op) {
        return broadcast(e.operands[0], op.getAxes(), e.shape);
      })
      .Case([&](ReshapeOp) { return e.operands[0].reshape(e.shape); })
      .Case([&](TransposeOp op) {
        return transpose(e.operands[0], op.getPermutation());
      })
      .Case([&](PadOp op) {
        Tensor result = repeat(e.operands[1], e.shape);
        paste(result, e.operands[0], e.sizes(op.getLow()));
        return result;
      })
      .Case([&](SliceOp op) { return slice(op, e); })
      .Case([&](ConcatOp op) { return concat(op, e); })
      .Case([&](GatherOp op) { return gather(op, e); })
      .Case([&](ScatterOp op) { return scatter(op, e); })
      .Case([&](ArgSortOp op) {
        return argSort(e.operands[0], op.getDescending());
      })
      .Case([&](SuppressOp) { return suppress(e); })
      .Case([&](PackOp op) {
        return repack(e, e.operands[0], op.getBatchRank(), /*isPacking=*/true);
      })
      .Case([&](UnpackOp op) { return unpack(op, e); })
      .Case([&](DequantizeBlocksOp op) { return dequantize(op, e); })
      .Default(std::nullopt);
}
