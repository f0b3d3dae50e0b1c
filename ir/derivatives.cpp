#include "ir/derivatives.hpp"

#include <algorithm>
#include <numbers>

#include "ir/typing.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

/// What a rule for an elementwise op y = f(a, b) sees. It returns t times a partial derivative.
/// The Jacobian is diagonal, so one rule serves both modes.
struct At {
  Expr t;
  Expr y;
  Expr a;
  Expr b;
};

using Partial = Expr (*)(const At&);

struct ElementwiseRule {
  Op op;
  std::array<Partial, 3> partials;  ///< For each operand; null where it is zero.
};

Expr unchanged(const At& at) { return at.t; }
Expr negated(const At& at) { return -at.t; }
Expr is_zero(Expr x) { return equal(x, x.filled(0)); }
Expr sign_of(Expr x) { return x.filled(1).apply(Op::CopySign, x); }
Expr gaussian(Expr x) { return (-(x * x)).apply(Op::Exp) * (2 * std::numbers::inv_sqrtpi); }

/// Operands that tie for a maximum or a minimum share its derivative.
Expr chosen(const At& at, Expr self, Expr other) {
  return select(equal(self, at.y), select(equal(other, at.y), at.t * 0.5, at.t), at.t.filled(0));
}

Expr pow_by_base(const At& at) {
  // Without the guard, the derivative of x^0 at 0 would be 0 * infinity.
  const Expr exponent = select(is_zero(at.b), at.b.filled(1), at.b - 1);
  const Expr at_origin = is_zero(at.a);
  return at.t * (at.b * at.a.apply(Op::Pow, select(at_origin, exponent, at.b - 1)));
}

Expr pow_by_exponent(const At& at) {
  return at.t * (select(is_zero(at.a), at.a.filled(1), at.a).apply(Op::Log) * at.y);
}

constexpr std::array kElementwiseRules = std::to_array<ElementwiseRule>({
    {Op::Cast, {unchanged}},
    {Op::Neg, {negated}},
    {Op::Abs,
     {[](const At& at) { return select(at.a.filled(0).apply(Op::LessEqual, at.a), at.t, -at.t); }}},
    {Op::Sqrt, {[](const At& at) { return at.t * (0.5 / at.y); }}},
    {Op::Exp, {[](const At& at) { return at.t * at.y; }}},
    {Op::Expm1, {[](const At& at) { return at.t * (at.y + 1); }}},
    {Op::Log, {[](const At& at) { return at.t / at.a; }}},
    {Op::Log1p, {[](const At& at) { return at.t / (at.a + 1); }}},
    {Op::Log2, {[](const At& at) { return at.t / (at.a * std::numbers::ln2); }}},
    {Op::Log10, {[](const At& at) { return at.t / (at.a * std::numbers::ln10); }}},
    {Op::Sin, {[](const At& at) { return at.t * at.a.apply(Op::Cos); }}},
    {Op::Cos, {[](const At& at) { return -(at.t * at.a.apply(Op::Sin)); }}},
    {Op::Tan, {[](const At& at) { return at.t * (at.y * at.y + 1); }}},
    {Op::Tanh, {[](const At& at) { return at.t * (1 - at.y * at.y); }}},
    {Op::Erf, {[](const At& at) { return at.t * gaussian(at.a); }}},
    {Op::Erfc, {[](const At& at) { return -(at.t * gaussian(at.a)); }}},
    {Op::Add, {unchanged, unchanged}},
    {Op::Sub, {unchanged, negated}},
    {Op::Mul, {[](const At& at) { return at.t * at.b; }, [](const At& at) { return at.t * at.a; }}},
    {Op::Div,
     {[](const At& at) { return at.t / at.b; },
      [](const At& at) { return -(at.t / at.b * at.y); }}},
    {Op::Remainder,
     {unchanged, [](const At& at) { return -(at.t * at.a.apply(Op::FloorDiv, at.b)); }}},
    {Op::Pow, {pow_by_base, pow_by_exponent}},
    {Op::Atan2,
     {[](const At& at) { return at.t * (at.b / (at.a * at.a + at.b * at.b)); },
      [](const At& at) { return -(at.t * (at.a / (at.a * at.a + at.b * at.b))); }}},
    {Op::Max,
     {[](const At& at) { return chosen(at, at.a, at.b); },
      [](const At& at) { return chosen(at, at.b, at.a); }}},
    {Op::Min,
     {[](const At& at) { return chosen(at, at.a, at.b); },
      [](const At& at) { return chosen(at, at.b, at.a); }}},
    {Op::CopySign,
     {[](const At& at) { return select(equal(sign_of(at.a), sign_of(at.b)), at.t, -at.t); }}},
    {Op::Select,
     {nullptr, [](const At& at) { return select(at.a, at.t, at.t.filled(0)); },
      [](const At& at) { return select(at.a, at.t.filled(0), at.t); }}},
});

const ElementwiseRule* find_rule(Op op) {
  const auto* rule = std::ranges::find(kElementwiseRules, op, &ElementwiseRule::op);
  return rule == kElementwiseRules.end() ? nullptr : rule;
}

std::optional<Expr> times_partial(Expr result, std::size_t operand, Expr t) {
  const Node node = result.node();
  const Partial partial = find_rule(node.op)->partials.at(operand);
  if (partial == nullptr) return std::nullopt;
  return partial({t, result, result.operand(0), result.operand(node.operands.size() > 1 ? 1 : 0)});
}

Expr take(Expr x, std::size_t axis, std::int64_t start, std::int64_t count) {
  return x.apply(Op::Slice, slice_attributes(x.shape(), axis, {start, 1, count}));
}

Expr join(Expr a, Expr b, std::size_t axis) {
  return a.apply(Op::Concat, b, std::array{static_cast<std::int64_t>(axis)});
}

/// For each element, the product of the others that it is reduced with. It multiplies halves and
/// never divides, so that it and its own derivatives are right where there are zeros.
Expr product_of_others(Expr x, Ints axes) {
  struct Halving {
    std::size_t axis;
    std::int64_t extent;
    Expr low;
    Expr high;
  };
  std::vector<Halving> halvings;
  for (const std::int64_t number : axes) {
    const auto axis = static_cast<std::size_t>(number);
    while (x.shape()[axis] > 1) {
      const std::int64_t extent = x.shape()[axis];
      const std::int64_t half = ceil_div(extent, 2);
      const Expr low = take(x, axis, 0, half);
      Expr high = take(x, axis, half, extent - half);
      if (extent % 2 == 1) high = join(high, take(x, axis, 0, 1).filled(1), axis);
      halvings.push_back({axis, extent, low, high});
      x = low * high;
    }
  }
  Expr others = x.filled(1);
  for (auto step = halvings.rbegin(); step != halvings.rend(); ++step) {
    const Expr for_low = others * step->high;
    others = take(join(for_low, others * step->low, step->axis), step->axis, 0, step->extent);
  }
  return others;
}

/// `t`, of the operand's shape, times each element's effect on a reduction's result.
Expr times_weights(Expr result, Expr t) {
  const Node node = result.node();
  const Expr x = result.operand(0);
  if (node.op == Op::ReduceSum) return t;
  if (node.op == Op::ReduceProd) return t * product_of_others(x, node.attributes);
  const Expr is_chosen = equal(x, result.apply(Op::Broadcast, x.shape()));
  const Expr ties = is_chosen.cast(node.dtype).apply(Op::ReduceSum, node.attributes);
  return select(is_chosen, t, t.filled(0)) * (1 / ties).apply(Op::Broadcast, x.shape());
}

Expr undo_view(const Node& view, Expr operand, Expr t) {
  if (view.op == Op::Slice) return operand.filled(0).apply(Op::Update, t, view.attributes);
  const Ints shape = operand.shape();
  IntVector axes;
  if (view.op == Op::Transpose) {
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      axes.push_back(std::ranges::find(view.attributes, axis) - view.attributes.begin());
    }
    return t.apply(Op::Transpose, axes);
  }
  if (view.op == Op::Broadcast) {
    const std::size_t added = view.shape.size() - shape.size();
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.shape[axis] != (axis < added ? 1 : shape[axis - added])) {
        axes.push_back(static_cast<std::int64_t>(axis));
      }
    }
    if (!axes.empty()) t = t.apply(Op::ReduceSum, axes);
  }
  return t.apply(Op::Reshape, shape);
}

Expr scatter(Expr array, Expr indices, Expr rows, std::int64_t mode) {
  Graph& graph = array.graph();
  return {graph, graph.add(Op::Scatter, std::array{array.id(), indices.id(), rows.id()},
                           std::array{mode})};
}

/// For each row that `scattered` sets, whether no later one is set at its index.
Expr stays(Expr scattered) {
  Graph& graph = scattered.graph();
  const Expr indices = scattered.operand(1);
  const std::size_t rank = indices.shape().size();
  const Expr places = Expr(graph, graph.add(Op::Iota, {}, indices.shape().last(1)))
                          .apply(Op::Broadcast, indices.shape());
  const Expr none = Expr(graph, graph.add_constant(DType::Int64, 0))
                        .apply(Op::Broadcast, scattered.shape().first(rank));
  const Expr last = scatter(none, indices, places, kScatterSet).apply(Op::Gather, indices);
  IntVector shape(indices.shape().begin(), indices.shape().end());
  shape.resize(scattered.shape().size(), 1);
  return equal(last, places)
      .apply(Op::Reshape, shape)
      .apply(Op::Broadcast, scattered.operand(2).shape());
}

Expr undo_indexing(Expr result, std::size_t i, Expr t) {
  const Expr indices = result.operand(1);
  if (result.node().op == Op::Gather) {
    return scatter(result.operand(0).filled(0), indices, t, kScatterAdd);
  }
  if (result.node().attributes[0] == kScatterAdd) return i == 0 ? t : t.apply(Op::Gather, indices);
  const Expr zeros = result.operand(2).filled(0);
  return i == 0 ? scatter(t, indices, zeros, kScatterSet)
                : select(stays(result), t.apply(Op::Gather, indices), zeros);
}

std::optional<Expr> pull_one(Expr result, std::size_t i, Expr t) {
  const Node node = result.node();
  const Expr operand = result.operand(i);
  switch (info(node.op).op_class) {
    case OpClass::Elementwise: {
      const std::optional<Expr> share = times_partial(result, i, t);
      return share ? std::optional(share->cast(operand.node().dtype)) : std::nullopt;
    }
    case OpClass::View:
      return undo_view(node, operand, t);
    case OpClass::Assembly:
      return i == 0 ? t.apply(Op::Update, result.operand(1).filled(0), node.attributes)
                    : t.apply(Op::Slice, node.attributes);
    case OpClass::Reduction:
      return times_weights(result, t.apply(Op::Broadcast, operand.shape()));
    case OpClass::Contraction:
      return i == 0 ? t.apply(Op::Matmul, matrix_transpose(result.operand(1)))
                    : matrix_transpose(result.operand(0)).apply(Op::Matmul, t);
    case OpClass::Indexing:
      return undo_indexing(result, i, t);
    default:
      return t;
  }
}

/// The part of the result's tangent that comes from operand `i`.
std::optional<Expr> push_one(Expr result, std::size_t i, Expr t) {
  const Node node = result.node();
  switch (info(node.op).op_class) {
    case OpClass::Elementwise:
      return times_partial(result, i, node.op == Op::Cast ? t.cast(node.dtype) : t);
    case OpClass::View:
      return t.apply(node.op, node.attributes);
    case OpClass::Reduction:
      return times_weights(result, t).apply(Op::ReduceSum, node.attributes);
    case OpClass::Contraction:
      return i == 0 ? t.apply(Op::Matmul, result.operand(1))
                    : result.operand(0).apply(Op::Matmul, t);
    default:
      return t;
  }
}

}  // namespace

bool is_differentiable(Op op) {
  return is_elementwise(op) ? find_rule(op) != nullptr : op != Op::StopGradient;
}

std::optional<Expr> push_tangent(Expr result, std::span<const std::optional<Expr>> tangents) {
  const Node node = result.node();
  // These only place their float operands, so they place the tangents in the same way.
  const OpClass op_class = info(node.op).op_class;
  if (op_class == OpClass::Assembly || op_class == OpClass::Indexing || node.op == Op::Select) {
    NodeVector operands;
    for (std::size_t i = 0; i < tangents.size(); ++i) {
      const Expr operand = result.operand(i);
      const bool chooses = !is_float(operand.node().dtype);
      operands.push_back((chooses ? operand : tangents[i].value_or(operand.filled(0))).id());
    }
    return Expr(result.graph(), result.graph().add(node.op, operands, node.attributes));
  }
  std::optional<Expr> total;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    const std::optional<Expr>& tangent = tangents[i];
    if (const auto part = tangent ? push_one(result, i, *tangent) : std::nullopt) {
      total = total ? *total + *part : *part;
    }
  }
  return total;
}

Derivatives pull_cotangent(Expr result, Expr cotangent, const Flags& wanted) {
  const Node node = result.node();
  Derivatives shares(wanted.size());
  std::int64_t start = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (node.op == Op::Concat) {
      const auto axis = static_cast<std::size_t>(node.attributes[0]);
      const std::int64_t count = result.operand(i).shape()[axis];
      if (wanted[i]) shares[i] = take(cotangent, axis, start, count);
      start += count;
    } else if (wanted[i]) {
      shares[i] = pull_one(result, i, cotangent);
    }
  }
  return shares;
}

}  // namespace hotfuse::ir
