// A Loop becomes pieces of one tile program where it can:
//
//   the carries' first values; Trips; { Test; the body; its rows; its carries }; the last carries
//
// Otherwise its body is planned by itself, and the host repeats that plan's launches.
#include <algorithm>

#include "ir/copy.hpp"
#include "ir/expr.hpp"
#include "ir/fusion/cutter.hpp"
#include "ir/fusion/loop_rows.hpp"
#include "ir/loop.hpp"
#include "ir/origin.hpp"
#include "ir/pipeline.hpp"

namespace hotfuse::ir {
namespace {

/// How many rounds a loop is taken to run when that is not known.
constexpr std::int64_t kAssumedRounds = 64;
constexpr std::int64_t kMostCountedRounds = std::int64_t{1} << 20;

std::optional<std::int64_t> fixed_trips(const Graph& graph, const Loop& loop) {
  const std::optional<std::int64_t> trips = known_trips(graph, loop.trips());
  if (!trips) return std::nullopt;
  return std::clamp<std::int64_t>(*trips, 0, loop.form.length);
}

Expr number(Graph& graph, std::int64_t value, Ints shape = {}) {
  const Expr constant(graph, graph.add_constant(DType::Int64, static_cast<Bits>(value)));
  return shape.empty() ? constant : constant.apply(Op::Broadcast, shape);
}

Expr input_like(Graph& graph, const Node& node) {
  return {graph, graph.add_input(node.dtype, node.shape)};
}

Expr reshaped(Expr x, Ints shape) {
  return same(x.shape(), shape) ? x : x.apply(Op::Reshape, shape);
}

/// The most of any lane.
Expr most(Expr lanes) {
  return reshaped(lanes.node().size() > 1 ? lanes.apply(Op::ReduceMax, IntVector{0}) : lanes, {});
}

Expr round_count(Expr trips, std::int64_t length) {
  Graph& graph = trips.graph();
  return most(trips.apply(Op::Max, number(graph, 0, trips.shape()))
                  .apply(Op::Min, number(graph, length, trips.shape())));
}

/// One round as a graph of its own. It updates its first inputs: the count of rounds done, whether
/// to go on, the carries, and the wanted stacks of rows. The loop's trips, stacks and constants
/// follow them.
Graph whole_round(const Graph& outer, const Loop& loop, std::span<const std::size_t> stacked,
                  Location location) {
  Graph graph;
  graph.set_location(location);
  const Expr done(graph, graph.add_input(DType::Int64, {}));
  graph.add_input(DType::Bool, {});
  NodeVector inputs(1);
  for (const NodeId carry : loop.carries()) inputs.push_back(input_like(graph, outer[carry]).id());
  NodeVector stacks;
  for (const std::size_t which : stacked) {
    const Typing type = loop.result_type(which);
    stacks.push_back(graph.add_input(type.dtype, type.shape));
  }
  const Expr rounds = round_count(input_like(graph, outer[loop.trips()]), loop.form.length);
  const Expr next = done + number(graph, 1);
  const Expr round = loop.form.is_reversed ? rounds - next : done;
  const Expr row = round.apply(Op::Broadcast, IntVector{1});
  inputs[0] = round.id();
  for (const NodeId stack : loop.stacks()) {
    const Expr rows = input_like(graph, outer[stack]).apply(Op::Gather, row);
    inputs.push_back(reshaped(rows, outer[stack].shape.subspan(1)).id());
  }
  for (const NodeId constant : loop.constants()) {
    inputs.push_back(input_like(graph, outer[constant]).id());
  }

  const NodeVector outputs = inline_graph(loop.body, inputs, graph);
  Expr goes_on = next.apply(Op::Less, rounds);
  if (loop.form.is_conditional) goes_on = goes_on.apply(Op::And, most({graph, outputs[0]}));
  graph.add_output(next.id());
  graph.add_output(goes_on.id());
  for (std::size_t i = 0; i < loop.form.carries; ++i) graph.add_output(outputs[i]);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    IntVector shape = loop.result_type(stacked[i]).shape;
    shape[0] = 1;
    const Expr rows = reshaped({graph, outputs[stacked[i]]}, shape);
    graph.add_output(
        graph.add(Op::Scatter, std::array{stacks[i], row.id(), rows.id()}, IntVector{kScatterSet}));
  }
  return graph;
}

/// What moves by `stride` in each round of the loop at this depth.
void add_round(IntVector& rounds, std::uint32_t depth, std::int64_t stride) {
  if (stride == 0) return;
  rounds.resize(depth + 1);
  rounds[depth] = stride;
}

/// Each tile may reduce for itself, so a piece that steers has no axis that cannot be parted.
void make_steering(Piece& piece, Piece::Role role) {
  piece.role = role;
  piece.parallel.assign(piece.parallel.size(), true);
}

}  // namespace

std::vector<BufferId> Cutter::cut_inside(const Graph& graph, std::vector<Leaf> inputs,
                                         std::uint32_t depth, std::vector<Piece>& pieces) {
  Cutting cutting =
      Cutter(all_, graph, std::move(inputs), machine_, depth).run(graph.outputs().size());
  for (Piece& piece : cutting.pieces) piece.computed.clear();
  std::ranges::move(cutting.pieces, std::back_inserter(pieces));
  return cutting.outputs;
}

BufferId Cutter::start_carry(NodeId id, NodeId value, std::optional<BufferId> buffer,
                             std::vector<Piece>& pieces) {
  if (!buffer) buffer = add_buffer(value, reason::kLoopOperand);
  all_[*buffer].is_reassigned = true;
  if (graph_[value].size() > 0) pieces.push_back(write(id, *buffer, value));
  return *buffer;
}

std::vector<Piece> Cutter::loop_in_kernel(NodeId id, const Loop& loop) {
  std::vector<Piece> pieces;
  std::vector<Leaf> inputs{{.kind = Port::Kind::Index}};
  add_round(inputs[0].rounds, depth_, 1);
  std::vector<BufferId> carries;
  for (const NodeId carry : loop.carries()) {
    inputs.push_back({.buffer = carries.emplace_back(start_carry(id, carry, {}, pieces))});
  }
  for (const NodeId stack : loop.stacks()) {
    Leaf& rows = inputs.emplace_back(require_leaf(stack, reason::kLoopOperand));
    if (rows.strides.empty()) rows.strides = dense_strides(graph_[stack].shape);
    if (loop.form.length > 1) add_round(rows.rounds, depth_, rows.strides[0]);
    rows.strides.erase(rows.strides.begin());
  }
  for (const NodeId constant : loop.constants()) {
    inputs.push_back(require_leaf(constant, reason::kLoopOperand));
  }

  const std::optional<std::int64_t> fixed = fixed_trips(graph_, loop);
  Graph trips;
  trips.add_output((fixed ? number(trips, *fixed)
                          : round_count(input_like(trips, graph_[loop.trips()]), loop.form.length))
                       .id());
  cut_inside(
      trips,
      fixed ? std::vector<Leaf>{} : std::vector{require_leaf(loop.trips(), reason::kLoopOperand)},
      depth_, pieces);
  make_steering(pieces.back(), Piece::Role::Trips);
  pieces.back().is_reversed = loop.form.is_reversed;
  const std::size_t first_inside = pieces.size();
  if (loop.form.is_conditional) {
    Graph test;
    test.add_output(most(input_like(test, graph_[loop.carries()[0]])).id());
    cut_inside(test, {inputs[1]}, depth_ + 1, pieces);
    make_steering(pieces.back(), Piece::Role::Test);
  }

  const std::vector<BufferId> next = cut_inside(loop.body, std::move(inputs), depth_ + 1, pieces);
  const auto copy = [&](BufferId from, BufferId to, std::size_t which, std::uint32_t depth) {
    if (all_[from].size == 0) return;
    pieces.push_back(copying_piece(all_, from, to, loop.body[loop.body.outputs()[which]].shape));
    pieces.back().depth = depth;
  };
  for (const auto& [which, stack] : results_[id]) {
    if (which < carries.size()) continue;
    copy(next[which], stack, which, depth_ + 1);
    if (loop.form.length > 1) add_round(pieces.back().write.rounds, depth_, all_[next[which]].size);
  }
  for (std::size_t i = 0; i < carries.size(); ++i) copy(next[i], carries[i], i, depth_ + 1);
  const std::int64_t rounds =
      fixed && !loop.form.is_conditional ? *fixed : std::min(loop.form.length, kAssumedRounds);
  for (Piece& piece : std::span(pieces).subspan(first_inside)) {
    piece.rounds =
        std::min(piece.rounds * std::min(rounds, kMostCountedRounds), kMostCountedRounds);
  }
  for (const auto& [which, result] : results_[id]) {
    if (which < carries.size()) copy(carries[which], result, which, depth_);
  }
  return pieces;
}

std::vector<Piece> Cutter::loop_of_launches(NodeId id, const Loop& loop) {
  std::vector<Piece> pieces;
  const std::map<std::size_t, BufferId>& results = results_[id];
  std::vector<BufferId> carries;
  for (std::size_t i = 0; i < loop.form.carries; ++i) {
    const auto result = results.find(i);
    carries.push_back(start_carry(
        id, loop.carries()[i],
        result == results.end() ? std::nullopt : std::optional(result->second), pieces));
  }
  std::vector<Leaf> fixed{require_leaf(loop.trips(), reason::kLoopOperand)};

  Graph start;
  std::vector<Leaf> start_inputs = fixed;
  const Expr none = number(start, 0);
  Expr begins =
      none.apply(Op::Less, round_count(input_like(start, graph_[loop.trips()]), loop.form.length));
  if (loop.form.is_conditional) {
    begins = begins.apply(Op::And, most(input_like(start, graph_[loop.carries()[0]])));
    start_inputs.push_back({.buffer = carries[0]});
  }
  start.add_output(none.id());
  start.add_output(begins.id());
  std::vector<BufferId> carried = cut_inside(start, std::move(start_inputs), depth_, pieces);
  carried.insert(carried.end(), carries.begin(), carries.end());

  Piece whole{.after = carried};
  std::vector<std::size_t> stacked;
  for (const auto& [which, stack] : results) {
    if (which < loop.form.carries) continue;
    stacked.push_back(which);
    carried.push_back(stack);
  }
  NestedPlan nested{.carried = carried.size(), .rounds = loop.form.length, .condition = carried[1]};
  if (const auto trips = fixed_trips(graph_, loop); trips && !loop.form.is_conditional) {
    nested.rounds = *trips;
    nested.condition.reset();
  }
  std::vector<InputLayout> layouts(carried.size(), {.donated = true});
  for (const BufferId buffer : carried) nested.blocks.push_back({buffer});
  for (const NodeId operand : graph_[id].operands.subspan(1 + loop.form.carries)) {
    fixed.push_back(require_leaf(operand, reason::kLoopOperand));
  }
  for (const Leaf& leaf : fixed) {
    layouts.push_back({.strides = leaf.strides, .by_value = leaf.kind == Port::Kind::Passed});
    nested.blocks.push_back({leaf.buffer, leaf.base * all_[leaf.buffer].item_bytes()});
    whole.reads.push_back(
        {.kind = leaf.kind, .dtype = all_[leaf.buffer].dtype, .buffer = leaf.buffer});
  }
  const auto round =
      std::make_shared<const Graph>(whole_round(graph_, loop, stacked, graph_.location(id)));
  nested.body = plan_round(*round, layouts, machine_, carried.size());
  describe_origins(nested.body, round);

  whole.target = all_.add({id, DType::UInt8, std::max(nested.body.arena_bytes, kAlignment)});
  nested.blocks.push_back({whole.target});
  whole.nested = std::make_shared<const NestedPlan>(std::move(nested));
  pieces.push_back(std::move(whole));
  return pieces;
}

void Cutter::cut_loop(NodeId id) {
  const Loop loop(graph_, graph_[id]);
  std::vector<Piece> pieces = loop_in_kernel(id, loop);
  // The outermost loop decides for those inside it.
  if (depth_ > 0 || (machine_.fuses && fits_one_program(all_, pieces))) {
    for (Piece& piece : pieces) {
      piece.unit = static_cast<std::uint32_t>(index(id)) + 1;
      if (piece.role == Piece::Role::Part) piece.role = Piece::Role::Plain;
    }
  } else {
    pieces = loop_of_launches(id, loop);
  }
  pieces.back().computed.push_back(id);
  // Only the nodes of the function's own graph have names.
  const NodeId name = all_[results_[id].begin()->second].node;
  for (Piece& piece : pieces) {
    piece.node = name;
    const auto is_target = [&](const auto& result) { return result.second == piece.target; };
    if (std::ranges::none_of(results_[id], is_target)) all_[piece.target].node = name;
  }
  std::move(pieces.rbegin(), pieces.rend(), std::back_inserter(pieces_));
}

}  // namespace hotfuse::ir
