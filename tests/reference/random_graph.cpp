// The generator computes each node as it adds it, and keeps a bound on how far a right answer may
// be from the reference's. Most nodes have a bound of 0. One that has not is only given to ops that
// carry an error along smoothly, so no case depends on how a comparison near a tie comes out.
#include "reference/random_graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "ir/batching.hpp"
#include "ir/expr.hpp"
#include "ir/loops/draft.hpp"
#include "ir/typing.hpp"

namespace hotfuse::reference {
namespace {

using ir::Expr;
using ir::Ints;
using ir::IntVector;
using ir::Node;
using ir::NodeId;
using ir::Op;

double epsilon(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? 0x1p-10 : 0x1p-7;
  return dtype == DType::Float32 ? 0x1p-23 : 0x1p-52;
}

struct Known {
  double error = 0;
  double largest = 0;  ///< Infinite if some element is not finite.
  bool any_zero = false;
  bool is_usable = true;
};

class Generator {
 public:
  Generator(std::uint64_t seed, Flavour flavour)
      : random_(seed),
        is_smooth_(flavour == Flavour::Smooth),
        has_loops_(flavour == Flavour::Loops) {}

  Case run() && {
    most_elements_ = is_smooth_ ? 60 : pick({100, 100, 3000, 3000, 60000});
    if (has_loops_) most_elements_ = pick({20, 100, 100, 1000});
    pool_.push_back(input(random_dtype(), random_shape()).id());
    for (std::int64_t steps = between(2, is_smooth_ || has_loops_ ? 10 : 24); steps > 0; --steps) {
      const Expr x = operand();
      const Expr next = step(x);
      if (learn(next).is_usable && next.node().size() <= 4 * most_elements_)
        pool_.push_back(next.id());
    }
    add_output(pool_.back());
    for (std::int64_t more = between(0, 3); more > 0; --more) add_output(pick(pool_));
    return std::move(case_);
  }

 private:
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool chance(int percent) { return between(1, 100) <= percent; }
  std::size_t below(std::size_t count) { return random_() % count; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return pick(std::vector(items));
  }
  void shuffle(IntVector& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

  DType random_dtype() {
    if (is_smooth_) return DType::Float64;
    if (chance(60)) return pick({DType::Float32, DType::Float32, DType::Int32});
    return static_cast<DType>(below(kDTypeCount));
  }

  std::int64_t random_extent(std::int64_t most) {
    if (!is_smooth_ && chance(1)) return 0;
    const std::int64_t extent =
        chance(25) ? between(1, most) : pick({1, 2, 2, 3, 4, 4, 6, 8, 12, 16, 17, 32, 33, 70, 130});
    return std::min(extent, most);
  }

  IntVector random_shape() {
    IntVector shape;
    std::int64_t room = most_elements_;
    for (int rank = pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}); rank > 0; --rank) {
      shape.push_back(rank == 1 && chance(50) ? between((room + 1) / 2, room)
                                              : random_extent(room));
      room /= std::max<std::int64_t>(shape.back(), 1);
    }
    shuffle(shape);
    return shape;
  }

  Bits random_value(DType dtype, bool is_wild) {
    const double fraction = static_cast<double>(random_() >> 11) * 0x1p-53;
    if (is_smooth_) return bits_from_double(dtype, (3 * fraction) - 1.5);
    if (dtype == DType::Bool) return random_() % 2;
    if (!is_float(dtype)) {
      return bits_from_int(dtype, is_wild ? static_cast<std::int64_t>(random_()) : between(-9, 9));
    }
    if (is_wild && chance(20)) {
      return bits_from_double(dtype,
                              pick({0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan(""), 1e-40, 3e9}));
    }
    return bits_from_double(dtype,
                            chance(30) ? static_cast<double>(between(-3, 3)) : (4 * fraction) - 2);
  }

  ir::InputLayout random_layout(Ints shape) {
    if (chance(70)) return {.donated = chance(60)};
    IntVector order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (chance(50)) shuffle(order);
    ir::InputLayout layout{.strides = IntVector(shape.size())};
    std::int64_t stride = pick({1, 1, 1, 2});
    for (const std::int64_t number : order) {
      const auto axis = static_cast<std::size_t>(number);
      layout.strides[axis] = chance(20) ? -stride : stride;
      stride *= shape[axis] + pick({0, 0, 1, 3});
    }
    return layout;
  }

  Expr input(DType dtype, Ints shape) {
    const bool is_wild = chance(10);
    Values& values = case_.inputs.emplace_back(static_cast<std::size_t>(ir::element_count(shape)));
    for (Bits& value : values) value = random_value(dtype, is_wild);
    case_.layouts.push_back(random_layout(shape));
    return {case_.graph, case_.graph.add_input(dtype, shape)};
  }

  Expr operand() {
    const std::size_t reach = chance(70) ? std::min<std::size_t>(pool_.size(), 2) : pool_.size();
    return {case_.graph, pool_[pool_.size() - 1 - below(reach)]};
  }

  /// Something of this dtype and shape: if it can be, an earlier value, through a view.
  Expr partner(DType dtype, Ints shape) {
    for (int tries = 0; tries < 6 && !chance(10); ++tries) {
      const Expr other = operand();
      const Ints own = other.shape();
      const auto stretches = [](std::int64_t from, std::int64_t to) {
        return from == to || from == 1;
      };
      if (own.size() <= shape.size() &&
          std::ranges::equal(own, shape.last(own.size()), stretches)) {
        return other.cast(dtype).apply(Op::Broadcast, shape);
      }
      if (other.node().size() == ir::element_count(shape)) {
        return other.cast(dtype).apply(Op::Reshape, shape);
      }
    }
    if (chance(25)) {
      const Bits bits =
          chance(40) ? bits_from_int(dtype, between(-1, 1)) : random_value(dtype, chance(20));
      return Expr(case_.graph, case_.graph.add_constant(dtype, bits)).apply(Op::Broadcast, shape);
    }
    if (chance(10) && !is_smooth_) {
      const NodeId iota = case_.graph.add(Op::Iota, {}, std::array{ir::element_count(shape)});
      return Expr(case_.graph, iota).apply(Op::Reshape, shape).cast(dtype);
    }
    IntVector own(shape.begin(), shape.end());
    for (std::int64_t& extent : own) extent = chance(25) ? 1 : extent;
    const Expr fresh = input(dtype, own);
    pool_.insert(pool_.begin(), fresh.id());
    return fresh.apply(Op::Broadcast, shape);
  }

  Expr step(Expr x) {
    if (has_loops_ && depth_ < 3 && chance(depth_ == 0 ? 30 : 15)) {
      return chance(30) ? mapped(x) : loop(x);
    }
    if (has_loops_ && !x.shape().empty() && chance(15)) return index_rows(x);
    const std::int64_t kind = between(0, 99);
    if (kind < 45 || x.shape().empty()) return elementwise(x);
    if (kind < 53) return reshape(x);
    if (kind < 59) return transpose(x);
    if (kind < 65) return x.apply(Op::Slice, random_ranges(x.shape()));
    if (kind < 68) return broadcast(x);
    if (kind < 74) return concat(x);
    if (kind < 79) return update(x);
    return kind < 94 ? reduce(x) : matmul(x);
  }

  Expr elementwise(Expr x) {
    const DType dtype = x.node().dtype;
    if (chance(8)) return x.cast(random_dtype());
    Op op = Op::Cast;
    while (op <= Op::Bitcast || !accepts(op, dtype)) {
      if (is_smooth_ || chance(50)) {
        op = pick({Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::Neg, Op::Max, Op::Tanh, Op::Sin,
                   Op::Select});
      } else {
        op = static_cast<Op>(between(static_cast<int>(Op::Neg), static_cast<int>(Op::Select)));
      }
    }
    if (info(op).arity == 1) return x.apply(op);
    const Expr y = partner(dtype, x.shape());
    if (op == Op::Select) return select(partner(dtype, x.shape()).apply(Op::Less, x), x, y);
    return chance(50) ? x.apply(op, y) : y.apply(op, x);
  }

  Expr reshape(Expr x) {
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

  Expr transpose(Expr x) {
    IntVector axes(x.shape().size());
    std::iota(axes.begin(), axes.end(), 0);
    shuffle(axes);
    return x.apply(Op::Transpose, axes);
  }

  Expr broadcast(Expr x) {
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

  IntVector random_ranges(Ints shape) {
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

  Expr concat(Expr x) {
    const std::size_t axis = below(x.shape().size());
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
    return {case_.graph,
            case_.graph.add(Op::Concat, parts, std::array{static_cast<std::int64_t>(axis)})};
  }

  Expr update(Expr x) {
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

  Expr reduce(Expr x) {
    IntVector axes;
    for (std::int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
      if (chance(50)) axes.push_back(axis);
    }
    if (axes.empty()) axes.push_back(std::ssize(x.shape()) - 1);
    Op op = pick({Op::ReduceSum, Op::ReduceSum, Op::ReduceSum, Op::ReduceMax, Op::ReduceMin,
                  Op::ReduceProd});
    if (x.node().size() == 0) op = Op::ReduceSum;
    if (!accepts(op, x.node().dtype)) x = x.cast(DType::Int32);
    const Expr reduced = x.apply(op, axes);
    if (chance(50) || x.node().dtype == DType::Bool) return reduced;
    return x - reduced.apply(Op::Broadcast, x.shape());
  }

  Expr matmul(Expr x) {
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

  /// Values from `low` to `high`, which are computed if they can be.
  Expr integers(Ints shape, std::int64_t low, std::int64_t high) {
    const Expr any = partner(DType::Int64, shape);
    return any.apply(Op::Remainder, any.filled(static_cast<double>(high - low + 1))) +
           static_cast<double>(low);
  }

  Expr index_rows(Expr x) {
    const std::size_t axis = below(x.shape().size());
    IntVector shape(x.shape().begin(), x.shape().end());
    const std::int64_t extent = std::exchange(shape[axis], between(0, 2 * x.shape()[axis]));
    const Expr indices = integers(Ints(shape).first(axis + 1), -1, extent);
    if (chance(50)) return x.apply(Op::Gather, indices);
    const bool adds = x.node().dtype != DType::Bool && chance(60);
    const std::array operands{x.id(), indices.id(), partner(x.node().dtype, shape).id()};
    const std::array<std::int64_t, 1> mode{adds ? ir::kScatterAdd : ir::kScatterSet};
    return {case_.graph, case_.graph.add(Op::Scatter, operands, mode)};
  }

  /// Some steps in a body, which may use `given` and all before it. Each is exact for any values.
  Expr body(ir::Nodes given) {
    ++depth_;
    pool_.insert(pool_.end(), given.begin(), given.end());
    for (std::int64_t steps = between(1, 5); steps > 0; --steps) {
      const Expr next = step(operand());
      if (learn(next).is_usable && next.node().size() <= 4 * most_elements_) {
        pool_.push_back(next.id());
      }
    }
    --depth_;
    return {case_.graph, pool_.back()};
  }

  /// Something of the type of `like` that depends on `x`.
  Expr fitted(Expr x, Expr like) {
    x = x.cast(like.node().dtype);
    if (x.node().size() == 0) return like;
    const std::int64_t size = like.node().size();
    x = ir::repeated(x, ir::ceil_div(size, x.node().size()));
    x = x.apply(Op::Reshape, std::array{x.node().size()});
    return x.apply(Op::Slice, IntVector{0, 1, size}).apply(Op::Reshape, like.shape());
  }

  /// `x` itself if it is exact, and else a new array of its type.
  Expr exact(Expr x) {
    const Known& known = learn(x);
    const bool is_exact = known.is_usable && known.error == 0 && !known.any_zero;
    return is_exact ? x : input(x.node().dtype, x.shape());
  }

  Expr loop(Expr x) {
    ir::Graph& graph = case_.graph;
    const bool scans = !x.shape().empty() && x.shape()[0] <= 12 && chance(50);
    const ir::Loop::Form form{.length = scans ? x.shape()[0] : pick({0, 1, 1, 2, 3, 5, 9}),
                              .is_reversed = chance(30)};
    const bool is_conditional = !form.is_reversed && chance(35);
    const Expr trips =
        chance(60) ? Expr(graph, graph.add_constant(DType::Int64, static_cast<Bits>(form.length)))
                   : exact(integers({}, 0, form.length));
    std::vector<Expr> firsts;
    if (is_conditional) firsts.push_back(exact(integers({}, 0, 5).cast(DType::Bool)));
    firsts.push_back(trips.filled(0));
    firsts.push_back(exact(scans ? partner(x.node().dtype, x.shape().subspan(1)) : x));
    if (chance(40)) firsts.push_back(exact(operand()));
    x = exact(x);

    const ir::NodeVector outer = pool_;
    ir::NodeVector results;
    {
      const ir::Graph::Scope scope(graph);
      ir::LoopDraft draft(graph, form, trips.id());
      draft.form.is_conditional = is_conditional;
      ir::NodeVector given{draft.round};
      for (const Expr first : firsts) given.push_back(draft.add_carry(first.id()));
      if (scans) given.push_back(draft.add_stack(x.id()));
      const Expr last = body(given);
      for (ir::LoopDraft::Carry& carry : draft.carries) {
        const Expr current(graph, carry.current);
        const Expr next = fitted(chance(70) ? last : exact(operand()), current);
        carry.next = (next.node().dtype == DType::Bool || chance(40) ? next : next + current).id();
      }
      if (is_conditional) draft.carries[0].next = exact(integers({}, 0, 4).cast(DType::Bool)).id();
      ir::LoopDraft::Carry& count = draft.carries[is_conditional ? 1 : 0];
      count.next = (Expr(graph, count.current) + 1).id();
      if (chance(60)) draft.rows.push_back(exact(operand()).id());
      results = draft.close();
    }
    pool_ = outer;
    const Expr count(graph, results[is_conditional ? 1 : 0]);
    pool_.insert(pool_.end(), results.begin(), results.begin() + std::ssize(firsts));
    const Expr last(graph, results.back());
    if (results.size() == firsts.size()) return last;
    const Expr rounds(graph, graph.add(Op::Iota, {}, std::array{form.length}));
    return select_lanes(rounds.apply(Op::Less, repeated(count, form.length)), last, last.filled(0));
  }

  Expr mapped(Expr x) {
    if (x.shape().empty() || x.shape()[0] > 70) return loop(x);
    ir::Batcher batcher(case_.graph, x.shape()[0]);
    const ir::NodeVector outer = pool_;
    const Expr lane(case_.graph, batcher.enter(exact(x).id()));
    pool_.push_back(lane.id());
    ++depth_;
    const Expr result = loop(chance(50) ? lane : body({}));
    --depth_;
    pool_ = outer;
    return batcher.stacked(result.id());
  }

  /// The bound for a node that rounds, or whose operands are not exact; negative if it has none.
  [[nodiscard]] double error_of(const Node& node, const Known& result) const {
    const Node first = case_.graph[node.operands.front()];
    const Known& a = known_[index(node.operands.front())];
    const Known& b = known_[index(node.operands.back())];
    const double rounding = epsilon(node.dtype) * std::max(result.largest, 1e-4);
    const double wide = epsilon(is_half(node.dtype) ? DType::Float32 : node.dtype);
    const double terms =
        static_cast<double>(first.size()) / std::max<double>(1, static_cast<double>(node.size()));
    const auto product_error = (a.error * (b.largest + b.error)) + (b.error * a.largest);
    // Rounding errors of many terms mostly cancel. The worst case would hide a missing term.
    const auto sum_error = [&](double count, double each, double largest) {
      return (count * each) + (4 * count * wide * largest * std::log2(count + 1)) + rounding;
    };
    switch (node.op) {
      case Op::Add:
      case Op::Sub:
        return a.error + b.error + rounding;
      case Op::Mul:
        return product_error + rounding;
      case Op::Cast:
        return a.error + rounding;
      case Op::Tanh:
      case Op::Sin:
      case Op::Cos:
        return a.error + (5 * rounding);
      case Op::ReduceSum:
        return sum_error(terms, a.error, a.largest);
      case Op::Matmul:
        return sum_error(static_cast<double>(first.shape.back()), product_error,
                         a.largest * b.largest);
      case Op::ReduceProd:
        if (terms > 8) return -1;
        return (terms * std::pow(std::max(a.largest + a.error, 1.0), terms) * (a.error + wide)) +
               rounding;
      default:
        return info(node.op).exact || a.error + b.error > 0 ? -1 : 5 * rounding;
    }
  }

  void bound(const Node& node, Known& result) const {
    for (const NodeId id : node.operands) {
      result.error = std::max(result.error, known_[index(id)].error);
      result.any_zero |= known_[index(id)].any_zero;
      result.is_usable &= known_[index(id)].is_usable;
    }
    const ir::OpClass op_class = info(node.op).op_class;
    if (op_class == ir::OpClass::Indexing || op_class == ir::OpClass::Control ||
        node.op == Op::Result) {
      result.is_usable &= result.error == 0 && !result.any_zero;
      return;
    }
    const bool is_extreme = node.op == Op::ReduceMax || node.op == Op::ReduceMin;
    const bool chooses = is_extreme || op_class == ir::OpClass::View ||
                         op_class == ir::OpClass::Assembly || node.op == Op::Select ||
                         node.op == Op::Max || node.op == Op::Min || node.op == Op::Neg;
    // Which of 0 and -0 is the largest depends on the order, and the sign of a NaN is open.
    result.any_zero = is_float(node.dtype) && (result.any_zero || is_extreme);
    const bool sees_signs = node.op == Op::CopySign || node.op == Op::Atan2 || node.op == Op::Pow ||
                            node.op == Op::Div || node.op == Op::FloorDiv;
    if (sees_signs && is_float(node.dtype)) {
      result.is_usable &=
          !result.any_zero && std::isfinite(known_[index(node.operands[1])].largest);
    }
    const bool rounds = is_float(node.dtype) && (!info(node.op).exact || !is_elementwise(node.op));
    if (!chooses && (result.error > 0 || rounds)) {
      result.error = is_float(node.dtype) ? error_of(node, result) : -1;
    }
    if (is_smooth_) result.error = 0;
    if (depth_ > 0)
      result.is_usable &=
          result.error == 0 && !result.any_zero && !sees_signs && (chooses || !rounds);
    const double room = node.dtype == DType::Float16 ? 1e4 : 1e20;
    result.is_usable &= result.error == 0 || (result.error > 0 && result.largest < room &&
                                              result.error < 0.1 * std::max(result.largest, 1.0));
  }

  /// Computes the nodes that are new.
  const Known& learn(Expr x) {
    while (values_.size() < case_.graph.size()) {
      const auto id = static_cast<NodeId>(values_.size());
      const Node node = case_.graph[id];
      values_.push_back(node.op == Op::Input
                            ? case_.inputs[static_cast<std::size_t>(node.attributes[0])]
                            : compute(case_.graph, id, values_));
      Known known;
      for (const Bits bits : values_.back()) {
        const double value = std::fabs(bits_to_double(node.dtype, bits));
        known.largest = std::isnan(value) ? HUGE_VAL : std::max(known.largest, value);
      }
      if (!node.operands.empty()) bound(node, known);
      known_.push_back(known);
    }
    return known_[index(x.id())];
  }

  void add_output(NodeId id) {
    const Known& known = learn({case_.graph, id});
    case_.graph.add_output(id);
    case_.outputs.push_back({values_[index(id)], known.error, known.any_zero});
  }

  std::mt19937_64 random_;
  bool is_smooth_;
  bool has_loops_;
  int depth_ = 0;  ///< Of bodies, whose nodes have no known values.
  std::int64_t most_elements_ = 0;
  Case case_;
  ir::NodeVector pool_;  ///< What later steps may use.
  std::vector<Values> values_;
  std::vector<Known> known_;
};

}  // namespace

Case random_case(std::uint64_t seed, Flavour flavour) { return Generator(seed, flavour).run(); }

std::string difference(DType dtype, const Values& actual, const Expected& expected) {
  if (actual.size() != expected.values.size()) return "the number of elements differs";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected.values[i]) continue;
    const double got = bits_to_double(dtype, actual[i]);
    const double wanted = bits_to_double(dtype, expected.values[i]);
    const bool may_differ = expected.tolerance > 0 || expected.any_zero;
    if ((std::isnan(got) && std::isnan(wanted)) ||
        (may_differ && std::fabs(got - wanted) <= expected.tolerance)) {
      continue;
    }
    return fmt::format("element {} is {}, not {} within {}", i, format_bits(dtype, actual[i]),
                       format_bits(dtype, expected.values[i]), expected.tolerance);
  }
  return {};
}

std::string describe(const Case& test) {
  const ir::Graph& graph = test.graph;
  std::vector<bool> live(graph.size());
  for (const NodeId id : graph.outputs()) live[index(id)] = true;
  std::string text;
  for (std::size_t i = graph.size(); i-- > 0;) {
    if (!live[i]) continue;
    const Node node = graph[static_cast<NodeId>(i)];
    std::string line =
        fmt::format("n{}: {} = {}", i, ir::format_type(node.dtype, node.shape), info(node.op).name);
    for (const NodeId id : node.operands) {
      live[index(id)] = true;
      line += fmt::format(" n{}", index(id));
    }
    line += fmt::format(" [{}]", fmt::join(node.attributes, " "));
    if (node.op == Op::Input) {
      const ir::InputLayout& layout = test.layouts[static_cast<std::size_t>(node.attributes[0])];
      line += layout.donated ? " donated" : " strides " + ir::format_shape(layout.strides);
    }
    text.insert(0, line + "\n");
  }
  for (const NodeId id : graph.outputs()) text += fmt::format("output n{}\n", index(id));
  return text;
}

}  // namespace hotfuse::reference
