// Each test plants one fault in what the passes made of a sound graph.
#include "ir/verify.hpp"

#include <gmock/gmock.h>

#include "ir/memory_plan.hpp"
#include "ir/simplify.hpp"
#include "reference/sketch.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

using reference::Sketch;

/// What `verify` finds wrong, or nothing.
template <class... Parts>
std::string fault_in(const Parts&... parts) {
  try {
    verify(parts...);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

using testing::HasSubstr;

/// x less its mean, which is too long for one tile and so takes several launches.
class Verifier : public testing::Test {
 protected:
  Verifier() {
    const Expr x = sketch.input({1 << 20});
    sketch.output({x - reference::like(reference::summed(x, {0}) * 0x1p-20, x)});
    graph = simplify(sketch.graph);
    pieces = cut_into_pieces(graph, sketch.layouts, {});
    partition = fuse(pieces, {});
    tasks = make_tasks(pieces, partition, {});
    Plan plan;
    addresses = plan_memory(pieces, sketch.layouts, 0, tasks, plan);
  }

  Piece& last_piece() { return pieces.pieces.back(); }
  Stage& last_stage() { return tasks.back().program.stages.back(); }
  std::string memory_fault() { return fault_in(addresses, pieces, sketch.layouts, tasks); }

  Sketch sketch;
  Graph graph;
  Pieces pieces;
  Partition partition;
  std::vector<Task> tasks;
  std::vector<Address> addresses;
};

TEST_F(Verifier, AcceptsWhatThePassesMake) {
  EXPECT_NO_THROW(verify_simplified(graph));
  EXPECT_EQ(fault_in(pieces, sketch.layouts), "");
  EXPECT_EQ(fault_in(partition, pieces), "");
  for (const Task& task : tasks) EXPECT_EQ(fault_in(task.program), "");
  EXPECT_EQ(memory_fault(), "");
}

TEST_F(Verifier, FindsAnOutputThatIsNoNode) {
  graph.add_output(NodeId{1000});
  EXPECT_THAT(fault_in(graph), HasSubstr("an output is a node"));
}

TEST_F(Verifier, FindsADeadNodeAndAMarker) {
  const auto check = [&] { verify_simplified(graph); };
  const NodeId marker = graph.add_watch(graph.outputs()[0]);
  EXPECT_THAT(check, testing::ThrowsMessage<Error>(HasSubstr("no dead node")));
  graph.add_output(marker);
  EXPECT_THAT(check, testing::ThrowsMessage<Error>(HasSubstr("no marker")));
}

TEST_F(Verifier, FindsAWritePastTheEnd) {
  ++last_piece().write.base;
  EXPECT_THAT(fault_in(pieces, sketch.layouts), HasSubstr("writes inside its buffer"));
}

TEST_F(Verifier, FindsAReadBeforeTheStart) {
  for (Read& read : last_piece().reads) --read.at.base;
  EXPECT_THAT(fault_in(pieces, sketch.layouts), HasSubstr("reads inside its buffers"));
}

TEST_F(Verifier, FindsAReaderBeforeItsWriter) {
  std::swap(pieces.pieces.front(), last_piece());
  EXPECT_THAT(fault_in(pieces, sketch.layouts), HasSubstr("written before it is read"));
}

TEST_F(Verifier, FindsAPieceInTwoClustersOrInNone) {
  partition.clusters.push_back(partition.clusters.back());
  EXPECT_THAT(fault_in(partition, pieces), HasSubstr("in one cluster"));
  partition.clusters.resize(partition.clusters.size() - 2);
  EXPECT_THAT(fault_in(partition, pieces), HasSubstr("every piece is in a cluster"));
}

TEST_F(Verifier, FindsAClusterThatDoesNotWait) {
  partition.clusters.back().level = 0;
  EXPECT_THAT(fault_in(partition, pieces), HasSubstr("in memory by its level"));
}

TEST_F(Verifier, FindsACutWithoutAReason) {
  partition.clusters.back().cuts.clear();
  EXPECT_THAT(fault_in(partition, pieces), HasSubstr("every cut has its reason"));
}

TEST_F(Verifier, FindsAnArgumentThatAStageLacks) {
  last_stage().argument_count = 0;
  EXPECT_THAT(fault_in(tasks.back().program), HasSubstr("among the arguments"));
}

TEST_F(Verifier, FindsAnInstructionBeforeItsOperand) {
  std::ranges::reverse(last_stage().body.instructions);
  EXPECT_THAT(fault_in(tasks.back().program), HasSubstr("follows its operands"));
}

TEST_F(Verifier, FindsAResultWithoutASink) {
  last_stage().sinks.clear();
  EXPECT_THAT(fault_in(tasks.back().program), HasSubstr("each result has a sink"));
}

TEST_F(Verifier, FindsAWriteOverAnInputThatWasNotDonated) {
  addresses[index(pieces.outputs[0])] = addresses[0];
  EXPECT_THAT(memory_fault(), HasSubstr("only a donated input"));
}

TEST_F(Verifier, FindsAWriteOverWhatIsStillNeeded) {
  sketch.layouts[0].donated = true;
  addresses[index(tasks.front().writes.at(0))] = addresses[0];
  EXPECT_THAT(memory_fault(), HasSubstr("while another access needs it"));
}

TEST(Graph, PastTheLimitOfNodesComesAnErrorThatSaysSo) {
  Graph graph;
  for (Bits i = 0; i < kMaxNodes; ++i) graph.add_constant(DType::Int64, i);
  EXPECT_EQ(graph.add_constant(DType::Int64, 7), NodeId{7});
  EXPECT_THAT([&] { graph.add_constant(DType::Int32, 0); },
              testing::ThrowsMessage<Error>(HasSubstr("past the limit of 10000000 nodes")));
}

}  // namespace
}  // namespace hotfuse::ir
