// The steps of a network. They work along the last axis and keep the others as rows, which is what
// lets the planner take a tile of rows through a whole step.
#include <algorithm>
#include <cmath>

#include "ir/autodiff.hpp"
#include "ir/loops/draft.hpp"
#include "ir/typing.hpp"
#include "reference/generator.hpp"

namespace hotfuse::reference {

using ir::Expr;

Expr Generator::batch() {
  // One row, a small batch, one tile, several, and partial sums of a long axis.
  const std::int64_t most_rows =
      has_control_ && chance(40)
          ? pick({1, 1, 2, 4, 7})
          : pick({1, 4, 16, 16, 17, 40, 40, 70, 70, 140, 140, 300, 300, 600, 2100, 20'000});
  IntVector shape{chance(1) ? 0 : between(most_rows - (most_rows / 4), most_rows)};
  most_elements_ = std::max<std::int64_t>(has_control_ ? 6000 : 20'000, 3 * shape[0]);
  shape.push_back(std::min(random_width(), most_elements_ / (shape[0] + 1) + 1));
  if (chance(10) && shape[0] * shape[1] < most_elements_ / 4) {
    const auto place = shape.begin() + between(0, 1);
    shape.insert(place, between(2, 5));
  }
  if (shape[0] == 1 && chance(50)) shape.erase(shape.begin());
  const DType dtype = chance(8) ? pick({DType::Float16, DType::BFloat16})
                                : pick({DType::Float32, DType::Float32, DType::Float64});
  return input(dtype, shape, 1);
}

std::int64_t Generator::random_width() {
  if (chance(40)) return between(1, chance(60) ? 12 : 70);
  return pick({1, 2, 3, 4, 8, 10, 16, 17, 24, 32, 33, 48, 64, 130, 260});
}

Expr Generator::layer(Expr x) {
  const auto last = std::ssize(x.shape()) - 1;
  const std::int64_t kind = between(0, 99);
  if (kind < 42) {
    const std::int64_t width = x.shape().back();
    const std::int64_t rows = x.node().size() / std::max<std::int64_t>(width, 1);
    const std::int64_t wish = chance(20) ? width : random_width();
    const Expr y = dense(
        x, std::min({wish, (most_elements_ / (rows + 1)) + 1, (kLargestWeight / (width + 1)) + 1}));
    return chance(60) ? activation(y) : y;
  }
  if (kind < 52) return activation(x);
  if (kind < 64) return elementwise(x);
  if (kind < 70) return x + partner(x.node().dtype, x.shape());
  if (kind < 82) return normalised(x, last);
  if (kind < 87) return normalised(x, 0);
  if (kind < 92) return concat(x, static_cast<std::size_t>(last));
  if (kind < 96) return index_rows(x, 0);
  const IntVector ranges = random_ranges(x.shape().last(1));
  return x.apply(Op::Slice, ir::slice_attributes(x.shape(), static_cast<std::size_t>(last),
                                                 ir::range_of(ranges, 0)));
}

/// Often one that is used already, or its transpose.
Expr Generator::weight(DType dtype, std::int64_t rows, std::int64_t columns) {
  for (const ir::NodeId id : pool_) {
    const Expr other(graph_, id);
    if (other.node().dtype != dtype || other.shape().size() != 2 || chance(50)) continue;
    if (ir::same(other.shape(), std::array{rows, columns})) return other;
    if (ir::same(other.shape(), std::array{columns, rows})) return matrix_transpose(other);
  }
  const double scale = std::ldexp(2.0, -std::ilogb(static_cast<double>(rows + 1)) / 2 - 1);
  const bool is_transposed = chance(25);
  const Expr stored =
      input(dtype, is_transposed ? std::array{columns, rows} : std::array{rows, columns}, scale);
  pool_.insert(pool_.begin(), stored.id());
  const Expr used = is_transposed ? matrix_transpose(stored) : stored;
  if (chance(85)) return used;
  return chance(50) ? used * 0.5 : normalised(used, 0);
}

Expr Generator::dense(Expr x, std::int64_t width) {
  const DType dtype = x.node().dtype;
  const std::int64_t features = x.shape().back();
  IntVector shape(x.shape().begin(), x.shape().end() - 1);
  const Expr rows = x.apply(Op::Reshape, std::array{ir::element_count(shape), features});
  shape.push_back(width);
  const Expr y = rows.apply(Op::Matmul, weight(dtype, features, width)).apply(Op::Reshape, shape);
  return chance(30) ? y : y + input(dtype, std::array{width}, 1).apply(Op::Broadcast, shape);
}

Expr Generator::activation(Expr x) {
  switch (between(0, is_coarse_ && chance(70) ? 2 : 6)) {
    case 0:
      return select(x.filled(0).apply(Op::Less, x), x, x.filled(0));
    case 1:
      return select(x.apply(Op::Less, x.filled(0.3)), x * 0.25, x);
    case 2:
      return chance(50) ? x * x * 0.25 : x.apply(Op::Max, x.filled(-0.7));
    case 3:
      return x.apply(Op::Sin);
    case 4:
      return x / ((-x).apply(Op::Exp) + 1);
    default:
      return x.apply(Op::Tanh);
  }
}

Expr Generator::normalised(Expr x, std::int64_t axis) {
  const std::int64_t extent = x.shape()[static_cast<std::size_t>(axis)];
  if (extent == 0) return x;
  const auto along = [&](Op op, Expr terms) {
    return terms.apply(op, std::array{axis}).apply(Op::Broadcast, x.shape());
  };
  const double share = std::ldexp(1.0, -std::ilogb(static_cast<double>(extent)));
  if (chance(is_coarse_ ? 70 : 35)) return x - along(Op::ReduceSum, x) * share;
  if (chance(50)) return x / (along(Op::ReduceSum, x * x) * share + 0.25).apply(Op::Sqrt);
  const Expr powers = (x - along(Op::ReduceMax, x).apply(Op::StopGradient)).apply(Op::Exp);
  return powers / along(Op::ReduceSum, powers);
}

/// A loop that trains a weight on all the rows of `x`, so that its rounds need several launches.
Expr Generator::epoch(Expr x) {
  const std::int64_t length = between(2, 3);
  const std::int64_t width = std::min<std::int64_t>(random_width(), 20);
  const Expr first = weight(x.node().dtype, x.shape()[1], width);
  const ir::Graph::Scope scope(graph_);
  ir::LoopDraft draft(graph_, {.length = length},
                      graph_.add_constant(DType::Int64, static_cast<Bits>(length)));
  const Expr current(graph_, draft.add_carry(first.id()));
  {
    const Inside inside(*this, 3 * length, {});
    const std::array outputs{activation(x.apply(Op::Matmul, current)).id()};
    const Expr slope(graph_, ir::vjp(graph_, std::array{current.id()}, outputs, outputs)[0]);
    const double rate = std::ldexp(1.0, -2 - std::ilogb(static_cast<double>(x.shape()[0] + 1)));
    draft.carries[0].next = (current - slope * rate).id();
  }
  return x.apply(Op::Matmul, {graph_, draft.close()[0]});
}

}  // namespace hotfuse::reference
