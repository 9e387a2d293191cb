//===- StridedViewTest.cpp - Tests of views as strides --------------------===//

#include "Kiln/Fusion/StridedView.h"

#include <gtest/gtest.h>

using namespace kiln;

namespace {

const Dim batch = Dim::symbol("batch"), seq = Dim::symbol("seq");

TEST(StridedView, SplitsAnAxisOfAnyView) {
  StridedView view = StridedView::getDense({seq, 32}).transpose({1, 0});
  EXPECT_EQ(toString(view.reshape({4, 8, seq})->strides), "[8, 1, 32]");
}

TEST(StridedView, MergesOnlyAxesThatAreAdjacentInMemory) {
  StridedView heads = StridedView::getDense({batch, 4, seq, 8});
  EXPECT_EQ(toString(heads.reshape({batch * 4, seq * 8})->strides),
            "[8*seq, 1]");
  EXPECT_FALSE(heads.transpose({0, 2, 1, 3}).reshape({batch, seq, 32}));
  EXPECT_FALSE(heads.slice(3, 0, 4).reshape({batch, 4, seq * 4}));
}

TEST(StridedView, MergesRepeatedAxesOnlyWithEachOther) {
  StridedView bias =
      StridedView::getDense({8}).broadcast({batch, seq, 8}, {0, 1});
  EXPECT_EQ(toString(bias.reshape({batch * seq, 8})->strides), "[0, 1]");
  EXPECT_FALSE(bias.reshape({batch, seq * 8}));
}

TEST(StridedView, SlicesBackwards) {
  StridedView view = StridedView::getDense({seq, 8}).slice(0, seq - 1, seq, -1);
  EXPECT_EQ(view.offset.str(), "8*seq - 8");
  EXPECT_EQ(toString(view.strides), "[-8, 1]");
}

} // namespace
