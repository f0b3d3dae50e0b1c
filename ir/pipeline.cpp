#include "ir/pipeline.hpp"

#include <algorithm>

#include "ir/fusion/destinations.hpp"
#include "ir/fusion/library_products.hpp"
#include "ir/launches.hpp"
#include "ir/memory_plan.hpp"
#include "ir/origin.hpp"
#include "ir/simplify.hpp"
#include "ir/verify.hpp"
#include "support/error.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::ir {
namespace {

using timeline::during;
using timeline::Phase;

#ifdef HOTFUSE_VERIFY
constexpr bool kVerify = true;
#else
constexpr bool kVerify = false;
#endif

}  // namespace

Plan make_plan(const Graph& graph, std::span<const InputLayout> inputs, const Machine& machine,
               bool keeps_graph) {
  ensure(inputs.size() == graph.inputs().size(), "each input has a layout");
  if (kVerify) verify(graph);

  const auto simplified =
      std::make_shared<const Graph>(during(Phase::Simplify, [&] { return simplify(graph); }));
  if (kVerify) verify_simplified(*simplified);

  const auto others = std::ranges::count(inputs, Destination::None, &InputLayout::destination);
  Plan plan =
      plan_round(*simplified, inputs, machine, inputs.size() - static_cast<std::size_t>(others));
  const timeline::Span span(Phase::LaunchTable);
  describe_origins(plan, simplified);
  attribute_origins(plan, graph.label);
  if (!keeps_graph) forget_graphs(plan);
  return plan;
}

Plan plan_round(const Graph& round, std::span<const InputLayout> inputs, const Machine& machine,
                std::size_t carried) {
  Pieces pieces =
      during(Phase::Cut, [&] { return cut_into_pieces(round, inputs, machine, carried); });
  if (kVerify) verify(pieces, inputs);

  lay_out_for_destinations(pieces, round, inputs);
  const std::vector<BufferId> results = pieces.outputs;
  Partition partition = during(Phase::Fuse, [&] { return fuse(pieces, machine); });
  add_returns(pieces, partition, round, inputs.first(carried));
  if (kVerify) verify(partition, pieces);

  std::vector<Task> tasks =
      during(Phase::Schedule, [&] { return make_tasks(pieces, std::move(partition), machine); });
  if (kVerify) {
    for (const Task& task : tasks) verify(task.program);
  }

  Plan plan;
  const std::vector<Address> addresses =
      during(Phase::MemoryPlan, [&] { return plan_memory(pieces, inputs, carried, tasks, plan); });
  if (const auto later = postpone_destinations(inputs, results, addresses)) {
    return plan_round(round, *later, machine, carried);
  }
  if (kVerify) verify(addresses, pieces, inputs, tasks);

  const timeline::Span span(Phase::LaunchTable);
  add_launches(pieces, std::move(tasks), addresses, plan);
  return plan;
}

bool wants_library(const Graph& graph) {
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const Node node = graph[static_cast<NodeId>(i)];
    if (node.op == Op::Matmul && suits_library(node.dtype, product_shape(graph, node))) return true;
    if (node.op == Op::Loop && wants_library(graph.subgraph(node.attributes[0]))) return true;
  }
  return false;
}

}  // namespace hotfuse::ir
