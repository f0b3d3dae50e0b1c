// Rows and columns are picked by masks, so every round of the elimination is the same few maps and
// small sums. The cost to compile then does not depend on the size, and a batch of matrices goes
// through side by side, each with its own pivots.
#include "hotfuse/linalg.hpp"

#include "frontend/ops/promotion.hpp"
#include "hotfuse/control.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

/// The one slice along `axis` where `mask` holds.
Array pick(const Array& mask, const Array& x, std::int64_t axis) {
  return sum(where(mask, x, 0), axis, true);
}

/// One row of the triangular system, each part with the leading axes and then two.
struct Equation {
  Array pivot;
  Array left;
  Array right;
};

/// `a` and `b` have the same leading axes. No row moves: the pivot's row is handed out and leaves
/// zeros behind, so it is not chosen again.
Array eliminate(const Array& a, const Array& b) {
  const std::int64_t n = a.shape(-1);
  const Array places = arange(n, int32);
  const auto reduce = [n](const std::pair<Array, Array>& system, const Array& k) {
    const auto& [left, right] = system;
    const Array across = arange(n, int32);
    const Array down = expand_dims(across, 1);
    const Array column = pick(across == k, left, -1);
    const Array chosen = down == astype(argmax(abs(column), -2, true), int32);
    const Equation row{pick(chosen, column, -2), pick(chosen, left, -2), pick(chosen, right, -2)};
    const Array factors = column / row.pivot;
    return std::pair(std::pair(where(chosen, 0, left - (factors * row.left)),
                               where(chosen, 0, right - (factors * row.right))),
                     row);
  };
  const auto substitute = [n](const Array& x, const std::pair<Array, Equation>& next) {
    const auto& [k, row] = next;
    const Array down = expand_dims(arange(n, int32), 1);
    const Array known = pick(down > k, row.left.mT() * x, -2);
    return std::pair(where(down == k, (row.right - known) / row.pivot, x), Nothing());
  };
  const Equation rows = scan(reduce, std::pair(a, b), places).second;
  return scan(substitute, zeros_like(b), std::pair(places, rows), {}, true).first;
}

/// The derivative multiplies by the inverse, so that no loop has to be differentiated or taped.
Array solve_alike(const Array& a, const Array& b) {
  const auto rule = [](const Array& m, const Array& r, const Array& dm, const Array& dr) {
    const Array identity = broadcast_to(eye(m.shape(-1), {}, 0, m.dtype()), m.shape());
    return matmul(solve_alike(m, identity), dr - matmul(dm, solve_alike(m, r)));
  };
  return custom_jvp(eliminate, rule)(a, b);
}

}  // namespace

Array solve(const Array& a, const Array& b) {
  const DType dtype = frontend::settled(frontend::floating(frontend::promote("solve", {a, b})));
  if (a.ndim() < 2 || a.shape(-1) != a.shape(-2)) {
    fail(ErrorKind::Value, "solve: {} is not a square matrix", frontend::describe(a));
  }
  const std::int64_t n = a.shape(-1);
  const bool is_vector = b.ndim() == 1;
  if (b.ndim() == 0 || b.shape(is_vector ? 0 : -2) != n) {
    fail(ErrorKind::Value,
         "solve: {} and {} do not match: the second must be ({},) or (..., {}, k)",
         frontend::describe(a), frontend::describe(b), n, n);
  }
  return fused([&] {
    const Array columns = is_vector ? expand_dims(b, 1) : b;
    const auto leading = [](const Array& x) {
      const Shape shape = x.shape();
      return Shape(std::span(shape.data(), shape.size() - 2));
    };
    const Shape batch = frontend::broadcast_shapes("solve", a, leading(a), b, leading(columns));
    const auto prepared = [&](const Array& x) {
      Shape shape = batch;
      shape.push_back(n);
      shape.push_back(x.shape(-1));
      return broadcast_to(astype(x, frontend::working(dtype)), shape);
    };
    Array x = prepared(columns);
    if (x.size() > 0) x = solve_alike(prepared(a), x);
    return astype(is_vector ? squeeze(x, -1) : x, dtype);
  });
}

}  // namespace hotfuse
