// Steps of one op, on any dtype and shape.
#include <algorithm>
#include <numeric>

#include "ir/typing.hpp"
#include "reference/generator.hpp"

namespace hotfuse::reference {

using ir::Expr;
using ir::IntVector;

Expr Generator::any_op(Expr x) {
  const std::size_t rank = x.shape().size();
  if (flavour_ == Flavour::Mixed) {
    // Often a constant, a range or a broadcast, on which the simplifier has rules of its own.
    if (chance(4)) x = partner(x.node().dtype, x.shape());
    if (rank > 0 && chance(8)) return index_rows(x, below(rank));
  }
  const std::int64_t kind = between(0, 99);
  if (kind < 42 || rank == 0) return elementwise(x);
  if (kind < 50) return reshape(x);
  if (kind < 57) return transpose(x);
  if (kind < 63) return x.apply(Op::Slice, random_ranges(x.shape()));
  if (kind < 66) return broadcast(x);
  if (kind < 72) return concat(x, below(rank));
  if (kind < 77) return update(x);
  return kind < 91 ? reduce(x) : matmul(x);
}

Expr Generator::elementwise(Expr x) {
  const DType dtype = x.node().dtype;
  const bool is_smooth = flavour_ == Flavour::Smooth;
  if (chance(10)) {
    const bool is_narrowed = flavour_ == Flavour::Mixed && chance(30);
    const DType other = is_narrowed ? pick({DType::Float16, DType::BFloat16}) : random_dtype();
    const bool fits = itemsize(other) == itemsize(dtype) && dtype != other &&
                      dtype != DType::Bool && other != DType::Bool;
    if (!fits || chance(70)) return x.cast(other);
    return {graph_, graph_.add(Op::Bitcast, std::array{x.id()}, {}, other)};
  }
  Op op = Op::Cast;
  while (op <= Op::Bitcast || !accepts(op, dtype)) {
    if (is_smooth || chance(50)) {
      op = pick({Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::Neg, Op::Max, Op::Tanh, Op::Sin,
                 Op::Select});
    } else {
      op = static_cast<Op>(between(static_cast<int>(Op::Neg), static_cast<int>(Op::Select)));
    }
  }
  // Mostly within the op's domain, since a NaN hides all that it later meets.
  const bool has_domain =
      op == Op::Sqrt || (op >= Op::Log && op <= Op::Log10) || (op >= Op::Div && op <= Op::Pow);
  const bool is_guarded = has_domain && is_float(dtype) && chance(85);
  if (is_guarded) x = x.apply(Op::Abs) + 0.5;
  if (info(op).arity == 1) return x.apply(op);
  const Expr y = partner(dtype, x.shape());
  if (op == Op::Select) return select(partner(dtype, x.shape()).apply(Op::Less, x), x, y);
  return (is_guarded ? op == Op::Pow : chance(50)) ? x.apply(op, y) : y.apply(op, x);
}

Expr Generator::reshape(Expr x) {
  IntVector shape;
  std::int64_t rest = x.node().size();
  for (std::int64_t rank = between(1, 4); rank > 1; --rank) {
    const std::int64_t wish = chance(50) ? x.shape()[below(x.shape().size())] : between(1, 12);
    shape.push_back(std::max<std::int64_t>(std::gcd(rest, wish), 1));
    rest /= shape.back();
  }
  shape.push_back(rest);
  if (chance(50)) shuffle(shape);
  return x.apply(Op::Reshape, shape);
}

Expr Generator::transpose(Expr x) {
  IntVector axes(x.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  shuffle(axes);
  return x.apply(Op::Transpose, axes);
}

Expr Generator::broadcast(Expr x) {
  IntVector shape(x.shape().begin(), x.shape().end());
  if (shape.size() < 4 && chance(50)) shape.insert(shape.begin(), 1);
  std::int64_t room = most_elements_ / std::max<std::int64_t>(x.node().size(), 1);
  for (std::int64_t& extent : shape) {
    if (extent != 1 || room < 2) continue;
    extent = random_extent(room);
    room /= std::max<std::int64_t>(extent, 1);
  }
  return x.apply(Op::Broadcast, shape);
}

IntVector Generator::random_ranges(Ints shape) {
  IntVector ranges;
  for (const std::int64_t extent : shape) {
    if (extent == 0 || chance(50)) {
      ranges.insert(ranges.end(), {0, 1, extent});
      continue;
    }
    const std::int64_t step = pick({1, 1, 1, 1, 2, 3, -1, -2});
    const std::int64_t skipped = chance(50) ? 0 : between(0, extent - 1);
    const std::int64_t most = ir::ceil_div(extent - skipped, std::abs(step));
    ranges.insert(ranges.end(), {step > 0 ? skipped : extent - 1 - skipped, step,
                                 chance(50) ? most : between(1, most)});
  }
  return ranges;
}

Expr Generator::concat(Expr x, std::size_t axis) {
  const std::int64_t extent = x.shape()[axis];
  ir::NodeVector parts;
  if (chance(50) && extent > 1) {
    const std::int64_t shift = between(1, extent - 1);
    for (const ir::Range range : {ir::Range{shift, 1, extent - shift}, ir::Range{0, 1, shift}}) {
      parts.push_back(x.apply(Op::Slice, ir::slice_attributes(x.shape(), axis, range)).id());
    }
  } else {
    IntVector shape(x.shape().begin(), x.shape().end());
    for (int count = pick({1, 1, 2, 3, 5}); count > 0; --count) {
      shape[axis] = chance(50) ? extent : between(0, 3);
      parts.push_back(partner(x.node().dtype, shape).id());
    }
    parts.insert(parts.begin() + between(0, std::ssize(parts)), x.id());
  }
  return {graph_, graph_.add(Op::Concat, parts, std::array{static_cast<std::int64_t>(axis)})};
}

Expr Generator::update(Expr x) {
  const IntVector ranges = random_ranges(x.shape());
  Expr patch = x.apply(Op::Slice, ranges);
  if (chance(50)) {
    IntVector from = ranges;
    for (std::size_t axis = 0; axis < x.shape().size(); ++axis) {
      from[3 * axis] = 0;
      from[(3 * axis) + 1] = 1;
    }
    patch = x.apply(Op::Slice, from);
    if (chance(60)) patch = patch.apply(Op::Max, partner(x.node().dtype, patch.shape()));
  } else {
    patch = partner(x.node().dtype, patch.shape());
  }
  return x.apply(Op::Update, patch, ranges);
}

Expr Generator::reduce(Expr x) {
  IntVector axes;
  for (std::int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
    if (chance(50)) axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back(std::ssize(x.shape()) - 1);
  Op op = pick(
      {Op::ReduceSum, Op::ReduceSum, Op::ReduceSum, Op::ReduceMax, Op::ReduceMin, Op::ReduceProd});
  const bool overflows = op == Op::ReduceProd && is_float(x.node().dtype) &&
                         x.shape()[static_cast<std::size_t>(axes[0])] > 70;
  if (x.node().size() == 0 || overflows) op = Op::ReduceSum;
  if (!accepts(op, x.node().dtype)) x = x.cast(DType::Int32);
  const Expr reduced = x.apply(op, axes);
  if (chance(50) || x.node().dtype == DType::Bool) return reduced;
  return x - reduced.apply(Op::Broadcast, x.shape());
}

Expr Generator::matmul(Expr x) {
  if (x.shape().size() < 2 || x.node().dtype == DType::Bool) return reshape(x);
  const bool is_left = chance(50);
  IntVector shape(x.shape().begin(), x.shape().end());
  const auto last = std::span(shape).last(2);
  const std::int64_t other = random_extent(130);
  std::ranges::copy(is_left ? std::array{last[1], other} : std::array{other, last[0]},
                    last.begin());
  if (x.node().size() * other > 40 * most_elements_) return transpose(x);
  const Expr y = partner(x.node().dtype, shape);
  return is_left ? x.apply(Op::Matmul, y) : y.apply(Op::Matmul, x);
}

Expr Generator::integers(Ints shape, std::int64_t low, std::int64_t high) {
  const Expr any = chance(50) ? input(DType::Int64, shape) : partner(DType::Int64, shape);
  const Expr spread = high > 9 ? any * 37 + input(DType::Int64, shape) : any;
  return spread.apply(Op::Remainder, any.filled(static_cast<double>(high - low + 1))) +
         static_cast<double>(low);
}

Expr Generator::index_rows(Expr x, std::size_t axis) {
  IntVector shape(x.shape().begin(), x.shape().end());
  const std::int64_t extent = std::exchange(shape[axis], between(0, 2 * x.shape()[axis]));
  const Expr indices = integers(Ints(shape).first(axis + 1), -1, extent);
  if (chance(50)) return x.apply(Op::Gather, indices);
  const bool adds = x.node().dtype != DType::Bool && chance(60);
  const std::array operands{x.id(), indices.id(), partner(x.node().dtype, shape).id()};
  const std::array<std::int64_t, 1> mode{adds ? ir::kScatterAdd : ir::kScatterSet};
  return {graph_, graph_.add(Op::Scatter, operands, mode)};
}

}  // namespace hotfuse::reference
