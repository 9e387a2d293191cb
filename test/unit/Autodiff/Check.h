//===- Check.h - Comparing derivatives with finite differences ------------===//

#ifndef KILN_TEST_UNIT_AUTODIFF_CHECK_H
#define KILN_TEST_UNIT_AUTODIFF_CHECK_H

#include "Kiln/Autodiff/Term.h"

#include <functional>

namespace kiln::autodiff {

using Terms = SmallVector<Term>;
using Function = std::function<Term(Terms)>;
using Shapes = SmallVector<SmallVector<int64_t>>;

struct Trial {
  /// Makes each size above 1 an open dimension.
  bool symbolic = false;
  /// Sets both options of the pass.
  bool optimized = false;
  unsigned seed = 0;
};

/// Checks the gradient and the tangent of `function`, and both of its gradient,
/// against central differences at f64 inputs between -1 and 1.
void checkDerivatives(const Function &function, const Shapes &shapes,
                      Trial trial);

/// The same, with fixed and with open sizes.
void checkDerivatives(const Function &function, const Shapes &shapes);

/// The gradient of the sum of `function` at the vector `point`.
std::vector<double> getGradientAt(const Function &function,
                                  ArrayRef<double> point);

// Ops for the functions under test.

Term integers(Term near, ArrayRef<int64_t> shape, ArrayRef<int64_t> values);
Term total(Term x);
Term ifElse(Term condition, function_ref<Term()> onTrue,
            function_ref<Term()> onFalse);
/// `body` takes and gives what the op's region does.
Terms scan(const Terms &inits, const Terms &inputs, bool reverse,
           function_ref<Terms(Terms)> body);
Terms loop(Term condition, const Terms &inits, function_ref<Terms(Terms)> body);

} // namespace kiln::autodiff

#endif // KILN_TEST_UNIT_AUTODIFF_CHECK_H
