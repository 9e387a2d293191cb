//===- Branch.cpp - Branches over any values ------------------------------===//

#include "Regions.h"

using namespace kiln;
using namespace kiln::tf;

Expr tf::toCondition(const Binding &value) {
  Expr x = value.tensor;
  if (!x)
    fail("a condition must be a tensor, but is ", describeKind(value));
  if (x.getRank() > 0)
    return x.getBuilder().size(product(x.getShape())) > 0;
  return x.getDType() == DType::Bool ? x : compare(Predicate::NE, x, 0);
}

namespace {
/// What one side of a branch leaves: its results, by numbers below zero, and
/// its cells.
struct Side {
  bool isBuilt = false;
  std::map<int, Binding> values;
  std::map<int, Form> forms;
};
} // namespace

/// The forms of the values that differ between the sides.
static std::map<int, Form> mergeSides(ArrayRef<Side> sides) {
  std::map<int, Form> merged;
  for (const Side &side : sides)
    for (const auto &[key, form] : side.forms) {
      auto [it, isNew] = merged.try_emplace(key, form);
      if (isNew)
        continue;
      if (isSame(sides[0].values.at(key), sides[1].values.at(key)))
        merged.erase(it);
      else
        it->second = Form::merge(it->second, form);
    }
  return merged;
}

Bindings tf::importBranch(Walk &walk, const Binding &condition,
                          function_ref<Bindings(bool)> side) {
  Builder &builder = walk.builder;
  Expr isTrue = toCondition(condition);
  if (std::optional<Tensor> known = builder.tryGetConstant(isTrue))
    return side(known->getAsInteger(0) != 0);

  Boundary boundary(builder);
  std::map<int, Binding> cells = walk.cells;
  std::array<Side, 2> sides;
  int numResults = 0;
  auto build = [&](bool which) {
    boundary.enter();
    walk.cells = cells;
    Bindings results = side(which);
    Side &own = sides[which];
    own.values = walk.cells;
    numResults = int(results.size());
    for (int i : llvm::seq(numResults))
      own.values[i - numResults] = results[i];
    for (const auto &[key, value] : own.values)
      own.forms[key] = Form::describe(value, boundary);
    own.isBuilt = true;
  };
  std::map<int, Form> forms;
  auto finish = [&](bool which) {
    forms = mergeSides(sides);
    std::map<int, Binding> values = sides[which].values;
    Exprs leaves;
    for (const auto &[key, form] : forms)
      form.flatten(builder, values[key], leaves);
    return leaves;
  };
  Exprs leaves = branchInTwoSteps(isTrue, build, finish);

  std::map<int, Binding> values = sides[sides[1].isBuilt].values;
  ArrayRef<Expr> rest = leaves;
  for (const auto &[key, form] : forms)
    values[key] = form.rebuild(builder, rest);
  Bindings results;
  for (int i : llvm::seq(numResults))
    results.push_back(values.extract(i - numResults).mapped());
  walk.cells = std::move(values);
  return results;
}
