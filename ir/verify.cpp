#include "ir/verify.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/loop.hpp"
#include "ir/typing.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

bool stays_inside(const Linear& at, Ints extents, std::int64_t size) {
  const Interval range = bounds(at, extents);
  return range.low >= 0 && range.high < size;
}

void verify_body(const ScalarProgram& body, const auto& inputs) {
  for (std::size_t i = 0; i < body.instructions.size(); ++i) {
    const Instruction& instruction = body.instructions[i];
    for (const ValueId operand : instruction.used()) {
      ensure(index(operand) < i, "an instruction follows its operands");
    }
    ensure(
        instruction.op != Op::Input || (instruction.immediate < inputs.size() &&
                                        inputs[instruction.immediate].dtype == instruction.dtype),
        "a scalar program's inputs are its ports");
  }
}

void verify_stage(const Stage& stage, std::size_t parallel_axes) {
  if (stage.steers()) return;
  const auto check_word = [&](Word word) {
    ensure(!word.is_argument || word.value < stage.argument_count, "a word is among the arguments");
  };
  const auto check_affine = [&](const Affine& affine) {
    ensure(affine.strides.size() == stage.axes.size(), "an access has a stride for each axis");
    check_word(affine.base);
    std::ranges::for_each(affine.strides, check_word);
    std::ranges::for_each(affine.rounds, check_word);
  };
  ensure(stage.lane_axis + 1 >= parallel_axes && stage.lane_axis < stage.axes.size(),
         "the lanes lie along the tiled axis or an inner one");
  ensure(
      stage.jam == 1 || (stage.jam_axis != stage.lane_axis && !stage.axes[stage.jam_axis].reduced),
      "a jammed axis is another kept one");
  verify_body(stage.body, stage.ports);
  for (const Guard& guard : stage.guards) check_affine(guard.index);
  for (const Port& port : stage.ports) {
    if (port.kind != Port::Kind::Inside) check_affine(port.access.address);
  }
  std::size_t results = 0;
  for (const Sink& sink : stage.sinks) {
    check_affine(sink.access.address);
    results += sink.results();
    ensure(!sink.accumulates() || sink.access.space == Space::Scratch ||
               stage.axes[parallel_axes - 1].reduced == sink.group_stride.has_value(),
           "a reduction has partials if and only if it crosses tiles");
  }
  ensure(results > 0 && results == stage.body.results.size(), "each result has a sink");
}

void verify_loop(const Graph& graph, const Loop& loop) {
  const Graph& body = loop.body;
  const auto [length, carries, stacks, is_reversed, is_conditional] = loop.form;
  verify(body);
  ensure(body.inputs().size() == loop.operands().size() && carries <= loop.result_count(),
         "a body has an input for each operand and an output for each carry");
  for (std::size_t i = 0; i < loop.operands().size(); ++i) {
    const Node operand = graph[loop.operands()[i]];
    const Node input = body[body.inputs()[i]];
    IntVector shape(input.shape.begin(), input.shape.end());
    if (i > carries && i <= carries + stacks) shape.insert(shape.begin(), length);
    if (loop.lanes && loop.lanes->is_laned[i]) shape.insert(shape.begin(), loop.lanes->count);
    ensure(operand.dtype == input.dtype &&
               (same(operand.shape, shape) || (i == 0 && operand.shape.size() == 1)),
           "a loop's operands fit its body");
    if (i == 0 || i > carries) continue;
    const Node next = body[body.outputs()[i - 1]];
    ensure(next.dtype == input.dtype && same(next.shape, input.shape), "a carry keeps its type");
  }
  const Node trips = graph[loop.trips()];
  ensure(trips.dtype == DType::Int64, "trips are int64");
  ensure(!is_conditional || (carries > 0 && graph[loop.carries()[0]].dtype == DType::Bool),
         "a loop's condition is its first carry");
  if (loop.lanes) return;
  const Ints lanes =
      is_conditional && trips.shape.empty() ? graph[loop.carries()[0]].shape : trips.shape;
  for (const NodeId id : body.outputs()) {
    ensure(body[id].shape.size() >= lanes.size() && same(body[id].shape.first(lanes.size()), lanes),
           "where lanes end at different rounds, they are the first axis of every output");
  }
}

void verify_simplified_loop(const Graph& graph, std::size_t at) {
  const Loop loop(graph, graph[static_cast<NodeId>(at)]);
  ensure(!loop.lanes && loop.form.length > 0, "a simplified loop has rounds and no mark of lanes");
  verify_simplified(loop.body);
  for (std::size_t i = 0; i < loop.result_count(); ++i) {
    ensure(at + 1 + i < graph.size(), "a loop's results follow it");
    const Node result = graph[static_cast<NodeId>(at + 1 + i)];
    ensure(result.op == Op::Result && index(result.operands[0]) == at &&
               std::cmp_equal(result.attributes[0], i) && result.size() > 0,
           "a loop's results follow it, and are not empty");
  }
}

/// Which buffer each part of memory holds, as the levels are run.
class Contents {
 public:
  Contents(std::span<const Address> addresses, const Pieces& pieces)
      : addresses_(addresses), pieces_(pieces) {}

  [[nodiscard]] bool holds(BufferId id) const {
    const auto found = held_.find(start(id));
    return found != held_.end() && found->second == id;
  }

  /// Returns the buffers that are lost.
  std::vector<BufferId> write(BufferId id) {
    std::vector<BufferId> lost;
    auto other = held_.lower_bound(start(id));
    if (other != held_.begin() && end(std::prev(other)->second) > start(id)) --other;
    while (other != held_.end() && other->first < end(id)) {
      if (other->second != id) lost.push_back(other->second);
      other = held_.erase(other);
    }
    held_[start(id)] = id;
    return lost;
  }

 private:
  using Place = std::pair<std::uint32_t, std::int64_t>;

  [[nodiscard]] Place start(BufferId id) const {
    return {addresses_[index(id)].block, addresses_[index(id)].offset};
  }
  [[nodiscard]] Place end(BufferId id) const {
    return {start(id).first, start(id).second + pieces_[id].bytes()};
  }

  std::span<const Address> addresses_;
  const Pieces& pieces_;
  std::map<Place, BufferId> held_;
};

void verify_level(std::span<const Task> tasks, std::span<const InputLayout> inputs,
                  Contents& contents) {
  std::map<BufferId, int> users;
  for (const Task& task : tasks) {
    for (const BufferId id : task.reads) {
      ensure(contents.holds(id), "a buffer is intact when it is read");
      ++users[id];
    }
  }
  for (const Task& task : tasks) {
    for (const BufferId id : task.writes) {
      for (const BufferId lost : contents.write(id)) {
        ensure(index(lost) >= inputs.size() || inputs[index(lost)].donated,
               "only a donated input is overwritten");
        const bool is_allowed = std::ranges::any_of(task.overwrites, [&](const Overwrite& pair) {
          return pair.written == id && pair.read == lost;
        });
        ensure(users[lost] == 0 || (users[lost] == 1 && is_allowed),
               "nothing is overwritten while another access needs it");
      }
      users[id] = 2;
    }
  }
}

}  // namespace

void verify(const Graph& graph) {
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const Node node = graph[static_cast<NodeId>(i)];
    for (const NodeId operand : node.operands) {
      ensure(index(operand) < i, "a node follows its operands");
    }
    if (node.op == Op::Input || node.op == Op::Constant) continue;
    const Typing type = infer_type(graph, node.op, node.operands, node.attributes, node.dtype);
    ensure(type.dtype == node.dtype && same(type.shape, node.shape), "a node has its op's type");
    if (node.op == Op::Loop) verify_loop(graph, Loop(graph, node));
  }
  for (const NodeId id : graph.outputs()) ensure(index(id) < graph.size(), "an output is a node");
}

void verify_simplified(const Graph& graph) {
  verify(graph);
  std::vector<bool> used(graph.size());
  for (const NodeId id : graph.outputs()) used[index(id)] = true;
  for (std::size_t i = graph.size(); i-- > 0;) {
    const Node node = graph[static_cast<NodeId>(i)];
    if (node.op == Op::Result && graph[node.operands[0]].op == Op::Loop) {
      if (used[i]) used[index(node.operands[0])] = true;
      continue;
    }
    if (node.op == Op::Loop) verify_simplified_loop(graph, i);
    ensure(used[i] || node.op == Op::Input, "a simplified graph has no dead node");
    ensure(info(node.op).op_class != OpClass::Marker, "a simplified graph has no marker");
    for (const NodeId operand : node.operands) {
      used[index(operand)] = true;
      ensure(graph[operand].size() > 0, "no node of a simplified graph reads an empty array");
    }
  }
}

bool is_simplified(const Graph& graph) {
  try {
    verify_simplified(graph);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void verify(const Pieces& pieces, std::span<const InputLayout> inputs) {
  for (std::uint32_t i = 0; i < pieces.pieces.size(); ++i) {
    const Piece& piece = pieces.pieces[i];
    verify_body(piece.body, piece.reads);
    if (piece.nested) continue;
    ensure(stays_inside(piece.write, piece.extents, pieces[piece.target].size),
           "a piece writes inside its buffer");
    for (const Read& read : piece.reads) {
      if (!read.is_load()) continue;
      const Buffer& buffer = pieces[read.buffer];
      const bool is_input = index(read.buffer) < inputs.size();
      ensure(is_input || (!buffer.writers.empty() &&
                          (piece.unit == 0 && !buffer.is_reassigned ? buffer.writers.back()
                                                                    : buffer.writers.front()) < i),
             "a buffer is written before it is read");
      const bool is_known = read.guards.empty() && piece.role != Piece::Role::Finish &&
                            (!is_input || inputs[index(read.buffer)].strides.empty());
      ensure(!is_known || stays_inside(read.at, piece.extents, buffer.size),
             "a piece reads inside its buffers");
    }
  }
}

void verify(const Partition& partition, const Pieces& pieces) {
  std::vector<const Cluster*> home(pieces.pieces.size());
  for (const Cluster& cluster : partition.clusters) {
    for (const std::uint32_t member : cluster.tiling.members) {
      ensure(std::exchange(home[member], &cluster) == nullptr, "a piece is in one cluster");
    }
  }
  ensure(std::ranges::count(home, nullptr) == 0, "every piece is in a cluster");
  for (std::size_t i = 0; i < pieces.pieces.size(); ++i) {
    for (const Read& read : pieces.pieces[i].reads) {
      if (!read.is_load() || pieces[read.buffer].writers.empty()) continue;
      const Buffer& buffer = pieces[read.buffer];
      for (const std::uint32_t writer : {buffer.writers.front(), buffer.writers.back()}) {
        // A loop of launches overwrites its carries, whose first values may be read before it.
        if (home[writer] == home[i] || writer > i) continue;
        if (home[writer] != home[buffer.writers.back()] && buffer.is_reassigned) continue;
        ensure(home[writer]->level < home[i]->level && partition.escapes[index(read.buffer)],
               "what a cluster reads is in memory by its level");
        ensure(std::ranges::find(home[i]->cuts, buffer.node, &Cut::node) != home[i]->cuts.end(),
               "every cut has its reason");
      }
    }
  }
}

void verify(const TileProgram& program) {
  for (const Stage& stage : program.stages) verify_stage(stage, program.parallel_axes);
}

void verify(std::span<const Address> addresses, const Pieces& pieces,
            std::span<const InputLayout> inputs, std::span<const Task> tasks) {
  Contents contents(addresses, pieces);
  for (std::size_t i = 0; i < inputs.size(); ++i) contents.write(static_cast<BufferId>(i));
  while (!tasks.empty()) {
    const auto count = static_cast<std::size_t>(
        std::ranges::upper_bound(tasks, tasks[0].level, {}, &Task::level) - tasks.begin());
    verify_level(tasks.first(count), inputs, contents);
    tasks = tasks.subspan(count);
  }
  for (const BufferId id : pieces.outputs) {
    ensure(pieces[id].size == 0 || contents.holds(id), "the outputs are intact at the end");
  }
}

}  // namespace hotfuse::ir
