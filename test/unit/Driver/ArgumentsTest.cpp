//===- ArgumentsTest.cpp - Fitting tensors to a signature -----------------===//

#include "kiln/Driver/Arguments.h"

#include "../Scratch.h"

using namespace kiln;

static Signature makeSignature() {
  Dim rows = Dim::symbol("rows"), columns = Dim::symbol("columns");
  return {"run",
          {"rows", "columns"},
          {{"x", DType::F32, {rows, 3}}, {"ids", DType::I32, {columns, rows}}},
          {}};
}

static Expected<Arguments> bind(Tensor x, Tensor ids) {
  return bindArguments(makeSignature(),
                       {{"x", std::move(x)}, {"ids", std::move(ids)}});
}

TEST(Arguments, FollowTheSignatureAndAreCoerced) {
  Arguments arguments = llvm::cantFail(
      bind(Tensor(DType::F64, {2, 3}), Tensor(DType::I64, {0, 2})));
  EXPECT_EQ(arguments.dims, (SmallVector<int64_t>{2, 0}));
  EXPECT_EQ(arguments.inputs[0].getDType(), DType::F32);
  EXPECT_EQ(arguments.inputs[1].getDType(), DType::I32);
}

TEST(Arguments, EachMismatchIsNamed) {
  Tensor x(DType::F32, {2, 3}), ids(DType::I32, {5, 2});
  EXPECT_TRUE(failsWith(bind(Tensor(DType::F32, {3}), ids), "of rank 2"));
  EXPECT_TRUE(failsWith(bind(Tensor(DType::F32, {2, 4}), ids), "axis 1"));
  EXPECT_TRUE(failsWith(bind(Tensor(DType::I8, {2, 3}), ids), "type int8"));
  EXPECT_TRUE(failsWith(bind(x, Tensor(DType::I32, {5, 4})),
                        "'rows': axis 0 of input 'x' has size 2, and axis 1 of "
                        "input 'ids' has size 4"));
  EXPECT_TRUE(failsWith(bindArguments(makeSignature(), {{"x", x}}),
                        "'ids', int32[columns, rows], is missing"));
  EXPECT_TRUE(failsWith(bindArguments(makeSignature(), {{"y", x}}),
                        "no input 'y'; its inputs are 'x', 'ids'"));
}

TEST(Arguments, MadeUpIntegersAreValidIndices) {
  Arguments arguments = llvm::cantFail(
      makeUpArguments(makeSignature(), {{"x.0", 8}, {"columns", 9}}));
  EXPECT_EQ(arguments.dims, (SmallVector<int64_t>{8, 9}));
  ArrayRef<int32_t> ids = arguments.inputs[1].getValues<int32_t>();
  EXPECT_EQ(std::set(ids.begin(), ids.end()), (std::set{0, 1}));
  EXPECT_TRUE(failsWith(makeUpArguments(makeSignature(), {{"rows", 8}}),
                        "add --dim columns=N"));
}
