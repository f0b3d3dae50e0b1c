// Steps that hold other steps: loops, vmaps and derivatives.
#include <algorithm>

#include "ir/autodiff.hpp"
#include "ir/batching.hpp"
#include "ir/loops/draft.hpp"
#include "reference/generator.hpp"

namespace hotfuse::reference {

using ir::Expr;

namespace {

Expr with_number(Expr x, Expr number) {
  const DType dtype = x.node().dtype;
  return x.apply(dtype == DType::Bool ? ir::Op::Xor : ir::Op::Add,
                 number.cast(dtype).apply(ir::Op::Broadcast, x.shape()));
}

}  // namespace

Generator::Inside::Inside(Generator& generator, std::int64_t rounds, ir::Nodes given)
    : generator_(generator), outer_pool_(generator.pool_), outer_rounds_(generator.rounds_) {
  generator_.count_work();
  generator_.rounds_ *= std::max<std::int64_t>(rounds, 1);
  generator_.pool_.insert(generator_.pool_.end(), given.begin(), given.end());
  ++generator_.depth_;
}

Generator::Inside::~Inside() {
  generator_.count_work();
  generator_.rounds_ = outer_rounds_;
  generator_.pool_ = std::move(outer_pool_);
  --generator_.depth_;
}

Expr Generator::control(Expr x) {
  const std::int64_t kind = between(0, 99);
  if (kind < 25 && !x.shape().empty() && x.shape()[0] * rounds_ <= 700) return mapped(x);
  if (kind >= 80 && is_float(x.node().dtype)) {
    const bool is_batch = has_layers_ && x.shape().size() == 2 && affordable_rounds(x) > 8;
    return is_batch && chance(40) ? epoch(x) : derivative(x);
  }
  return loop(x);
}

std::int64_t Generator::affordable_rounds(Expr x) const {
  return std::max<std::int64_t>(kMostWork / (8 * rounds_ * (x.node().size() + 16)), 2);
}

Expr Generator::fitted(Expr x, Expr like) {
  x = x.cast(like.node().dtype);
  const Ints from = x.shape();
  const Ints to = like.shape();
  if (ir::same(from, to)) return x;
  if (x.node().size() == 0) return like;
  if (has_layers_ && is_float(x.node().dtype) && !to.empty() && from.size() == to.size() &&
      ir::same(from.first(to.size() - 1), to.first(to.size() - 1)) &&
      from.back() * to.back() <= kLargestWeight) {
    return dense(x, to.back());
  }
  const std::int64_t size = like.node().size();
  x = ir::repeated(x, ir::ceil_div(size, x.node().size()));
  x = x.apply(Op::Reshape, std::array{x.node().size()});
  return x.apply(Op::Slice, IntVector{0, 1, size}).apply(Op::Reshape, to);
}

Expr Generator::looked_up(Expr table, Expr number) {
  const std::array count{between(1, table.shape()[0] + 1)};
  return table.apply(Op::Gather, with_number(integers(count, -2, table.shape()[0]), number));
}

Expr Generator::loop(Expr x) {
  std::int64_t length =
      std::min<std::int64_t>(pick({0, 1, 2, 2, 3, 3, 5, 9, 18}), affordable_rounds(x));
  std::optional<Expr> stack;
  if (!has_layers_ && !x.shape().empty() && x.shape()[0] <= 20 && chance(50)) {
    length = x.shape()[0];
    stack = std::exchange(x, partner(x.node().dtype, x.shape().subspan(1)));
  } else if (chance(30)) {
    const Ints shape = ir::repeated(x, length).shape();
    stack = chance(60) ? input(x.node().dtype, shape) : partner(x.node().dtype, shape);
  }
  const bool is_reversed = chance(30);
  const bool is_conditional = !is_reversed && chance(35);
  const Expr all(graph_, graph_.add_constant(DType::Int64, static_cast<Bits>(length)));
  const Expr rounds(graph_, graph_.add(Op::Iota, {}, std::array{length}));
  const Expr trips = chance(65) ? all : integers({}, 0, length);
  std::vector<Expr> firsts;
  if (is_conditional) firsts.push_back(integers({}, -1, 6).cast(DType::Bool));
  firsts.push_back(trips.filled(0));
  if (chance(40)) firsts.push_back(operand());
  firsts.push_back(x);

  const std::size_t counter = is_conditional ? 1 : 0;
  ir::NodeVector results;
  {
    const ir::Graph::Scope scope(graph_);
    ir::LoopDraft draft(
        graph_, {.length = length, .is_reversed = is_reversed, .is_conditional = is_conditional},
        trips.id());
    ir::NodeVector given{draft.round};
    if (chance(15)) given[0] = draft.add_stack(rounds.id());
    for (const Expr first : firsts) given.push_back(draft.add_carry(first.id()));
    if (stack) {
      const Expr row(graph_, draft.add_stack(stack->id()));
      given.push_back(row.id());
      given.push_back(row.apply(accepts(Op::Add, x.node().dtype) ? Op::Add : Op::Xor,
                                {graph_, draft.carries.back().current})
                          .id());
    }
    const Inside inside(*this, length, given);
    const Expr start(graph_, given.back());
    if (has_layers_ && has_rows(start) && chance(60)) {
      pool_.push_back(activation(dense(start, std::min<std::int64_t>(random_width(), 40))).id());
    }
    if (!x.shape().empty() && chance(8)) {
      const Expr rows = fitted(looked_up(x, {graph_, given[0]}), start);
      pool_.push_back(rows.apply(has_rows(rows) ? Op::Mul : Op::Max, start).id());
    }
    const Expr last = steps(between(1, 4));
    for (ir::LoopDraft::Carry& carry : std::span(draft.carries).subspan(counter + 1)) {
      const Expr current(graph_, carry.current);
      Expr next = fitted(chance(75) ? last : operand(), current);
      if (has_layers_ && is_float(next.node().dtype)) next = next * 0.25;
      if (chance(15)) next = with_number(next, {graph_, given[0]});
      carry.next = (next.node().dtype == DType::Bool || chance(40) ? next : next + current).id();
    }
    const Expr count = Expr(graph_, draft.carries[counter].current) + 1;
    draft.carries[counter].next = count.id();
    if (is_conditional) draft.carries[0].next = count.apply(Op::Less, integers({}, 1, 9)).id();
    if (chance(50)) draft.rows.push_back(operand().id());
    results = draft.close();
  }
  pool_.insert(pool_.end() - 1, results.begin(), results.begin() + std::ssize(firsts) - 1);
  const Expr state(graph_, results[firsts.size() - 1]);
  if (results.size() == firsts.size()) return state;
  pool_.push_back(state.id());
  const Expr rows(graph_, results.back());
  if (trips.id() == all.id() && !is_conditional) return rows;
  const Expr has_run = rounds.apply(Op::Less, ir::repeated({graph_, results[counter]}, length));
  return select_lanes(has_run, rows, rows.filled(0));
}

Expr Generator::mapped(Expr x) {
  const std::int64_t lanes = x.shape()[0];
  ir::Batcher batcher(graph_, lanes);
  ir::NodeVector given;
  // So that lanes can differ in their trips and their indices.
  if (chance(60)) given.push_back(batcher.enter(input(DType::Int64, std::array{lanes}).id()));
  given.push_back(batcher.enter(x.id()));
  Expr result(graph_, given.back());
  {
    const Inside inside(*this, lanes, given);
    const std::int64_t outer_most = std::exchange(
        most_elements_,
        std::max(most_elements_ / std::max<std::int64_t>(lanes, 1), result.node().size() + 1));
    if (given.size() > 1 && chance(15)) {
      result = fitted(looked_up(x, {graph_, given[0]}), result);
      pool_.push_back(result.id());
    }
    if (chance(50)) result = steps(between(1, 3));
    if (chance(80))
      result = chance(25) && is_float(result.node().dtype) ? derivative(result) : loop(result);
    most_elements_ = outer_most;
  }
  return batcher.stacked(result.id());
}

Expr Generator::derivative(Expr x) {
  const std::array variables{graph_.add_watch(x.id())};
  Expr result = x;
  {
    const Inside inside(*this, 3, variables);
    result = steps(between(1, 4)).cast(x.node().dtype);
  }
  const std::array results{result.id()};
  const bool is_forward = chance(35);
  const std::array seeds{partner(x.node().dtype, (is_forward ? x : result).shape()).id()};
  return {graph_, is_forward ? ir::jvp(graph_, variables, seeds, results)[0]
                             : ir::vjp(graph_, variables, results, seeds)[0]};
}

ir::NodeVector Generator::train(Expr result) {
  ir::NodeVector variables;
  for (const ir::NodeId id : graph_.inputs()) {
    const bool is_data = has_layers_ && id == graph_.inputs()[0];
    if (is_float(graph_[id].dtype) && chance(is_data ? 20 : 85)) variables.push_back(id);
  }
  const auto like = [&](ir::NodeId id) { return input(graph_[id].dtype, graph_[id].shape, 1); };
  const auto forward = [&](ir::Nodes results) {
    ir::NodeVector tangents;
    for (const ir::NodeId id : variables) tangents.push_back(like(id).id());
    return ir::jvp(graph_, variables, tangents, results);
  };
  if (chance(15)) return forward(std::array{result.id()});

  IntVector axes(result.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  const Expr target = like(result.id());
  const Expr terms = chance(50) ? result * target : (result - target) * (result - target);
  const Expr loss = axes.empty() ? terms : terms.apply(Op::ReduceSum, axes);
  ir::NodeVector outputs =
      ir::vjp(graph_, variables, std::array{loss.id()}, std::array{loss.filled(1).id()});
  if (work_ < kMostWork / 8 && chance(8)) return forward(outputs);
  const std::int64_t moments = between(-1, 1);
  for (std::size_t i = 0; moments >= 0 && i < variables.size(); ++i) {
    Expr change(graph_, outputs[i]);
    if (moments > 0) {
      change = like(variables[i]) * 0.5 + change;
      outputs.push_back(change.id());
    }
    outputs[i] = (Expr(graph_, variables[i]) - change * 0.125).id();
  }
  if (chance(70)) outputs.push_back(loss.id());
  return outputs;
}

}  // namespace hotfuse::reference
