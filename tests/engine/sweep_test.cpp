// That a sweep can fail, and that what it leaves is small and true.
#include "engine/sweep.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "../support/harness.hpp"
#include "engine/fuse_file.hpp"
#include "frontend/elements.hpp"
#include "hotfuse/hotfuse.hpp"
#include "ir/copy.hpp"
#include "ir/fusion/library_products.hpp"
#include "ir/loop.hpp"
#include "ir/simplify.hpp"
#include "reference/random_graph.hpp"
#include "reference/shrink.hpp"

namespace hotfuse::testing {
namespace {

using ir::Op;
using reference::Case;
using reference::Flavour;
using ::testing::StartsWith;

/// Calls `visit` with each node that an output needs, and whether it is in a loop.
void each_node(const ir::Graph& graph, const std::function<void(const ir::Node&, bool)>& visit,
               bool is_inside = false) {
  const auto operands = [&](ir::NodeId id) { return graph[id].operands; };
  for (const ir::NodeId id : ir::post_order(graph.outputs(), operands)) {
    visit(graph[id], is_inside);
    if (graph[id].op == Op::Loop) each_node(ir::Loop(graph, graph[id]).body, visit, true);
  }
}

bool has_product_in_a_loop(const Case& test) {
  bool found = false;
  each_node(test.graph, [&](const ir::Node& node, bool is_inside) {
    found |= is_inside && node.op == Op::Matmul;
  });
  return found;
}

int computed_nodes(const Case& test) {
  int count = 0;
  each_node(test.graph, [&](const ir::Node& node, bool) {
    count += node.operands.empty() || node.op == Op::Broadcast ? 0 : 1;
  });
  return count;
}

TEST(Sweep, NamesTheSeedOfAWrongValueOrACrash) {
  const auto make = [](std::uint64_t seed) {
    if (seed == 4) std::abort();
    Case test{.inputs = {{7}}, .layouts = {{}}, .outputs = {{{seed == 2 ? Bits{48} : Bits{49}}}}};
    const ir::NodeId x = test.graph.add_input(DType::Int32, {});
    test.graph.add_output(test.graph.add(Op::Mul, std::array{x, x}));
    return test;
  };
  EXPECT_FALSE(first_failure(make, 0, 2));
  const Failure wrong = first_failure(make, 0, 9).value();
  EXPECT_EQ(wrong.seed, 2);
  EXPECT_THAT(wrong.fault, StartsWith("wrong value: output 0, element 0 is 49, not 48"));
  const Failure crash = first_failure(make, 3, 9).value();
  EXPECT_EQ(crash.seed, 4);
  EXPECT_THAT(crash.fault, StartsWith("ended with status 134"));
}

TEST(Sweep, ShrinksALargeProgramToAFileThatGivesItsValues) {
  for (std::uint64_t seed = 0, shrunk = 0; shrunk < 3; ++seed) {
    const Case large = reference::random_program(seed, Flavour::Mixed);
    if (!has_product_in_a_loop(large) || computed_nodes(large) < 60) continue;
    ++shrunk;
    const Case small = reference::shrink(large, has_product_in_a_loop);
    const harness::TemporaryFolder folder;
    SCOPED_TRACE(save_as_fuse(small, "Two lines\nof notes", folder.path()));
    EXPECT_TRUE(has_product_in_a_loop(small));
    EXPECT_LE(computed_nodes(small), 8);

    NamedArrays inputs;
    for (const ir::NodeId id : small.graph.inputs()) {
      const std::string name = fmt::format("x{}", inputs.size());
      inputs.emplace(name, astype(load_npy(folder / (name + ".npy")), small.graph[id].dtype));
    }
    const Array y = jit(Program::load(folder / "program.fuse"))(inputs).at("y0");
    const std::vector<std::byte> elements = frontend::elements_of(y);
    reference::Values values;
    while (std::ssize(values) < y.size()) {
      values.push_back(frontend::load_element(elements, y.dtype(), values.size()));
    }
    EXPECT_EQ(reference::difference(y.dtype(), values, small.outputs.at(0)), "");
  }
}

// Slack grows with each op that it passes, and an element with too much would pass any test.
TEST(Sweep, HasProgramsOfEachKindAndJudgesMostElementsClosely) {
  constexpr int kPrograms = 300;
  std::map<std::string_view, int> kinds;
  double judged = 0;
  for (std::uint64_t seed = 0; seed < kPrograms; ++seed) {
    const Case test = reference::random_case(seed, Flavour::Mixed);
    std::set<std::string_view> own;
    const auto note = [&](bool is_so, std::string_view kind) {
      if (is_so) own.insert(kind);
    };
    bool has_few_rows = false;
    bool is_reversed = false;
    const ir::Graph simplified = ir::simplify(test.graph);
    each_node(simplified, [&](const ir::Node& node, bool is_inside) {
      note(node.op == Op::Matmul && !is_inside &&
               ir::suits_library(node.dtype, ir::product_shape(simplified, node)),
           "product for the library");
      note(info(node.op).op_class == ir::OpClass::View, "view");
      note(info(node.op).op_class == ir::OpClass::Reduction, "reduction");
      note(info(node.op).op_class == ir::OpClass::Indexing, "indexing");
      note(node.op == Op::Cast && is_half(node.dtype), "half");
      note(node.op == Op::Loop && is_inside, "nested loop");
      has_few_rows |= is_inside && node.op == Op::Matmul && node.shape[0] <= 4;
      is_reversed |= node.op == Op::Loop && node.attributes[4] != 0;
    });
    note(has_few_rows && is_reversed, "products of few rows, and a loop that runs backwards");
    for (const ir::InputLayout& layout : test.layouts) {
      note(layout.donated && layout.destination == ir::Destination::None, "donation");
      note(layout.destination != ir::Destination::None, "destination");
      note(layout.by_value, "by value");
    }
    for (const std::string_view kind : own) ++kinds[kind];

    for (std::size_t i = 0; i < test.outputs.size(); ++i) {
      const reference::Expected& output = test.outputs[i];
      const DType dtype = test.graph[test.graph.outputs()[i]].dtype;
      double close = 0;
      for (std::size_t j = 0; j < output.values.size(); ++j) {
        const double size = std::fabs(bits_to_double(dtype, output.values[j]));
        close += output.slacks[j] == 0 || output.slacks[j] <= 1e-30 + (size / 100) ? 1 : 0;
      }
      judged += (output.values.empty() ? 1 : close / static_cast<double>(output.values.size())) /
                static_cast<double>(test.outputs.size());
    }
  }
  EXPECT_EQ(kinds.size(), 10);
  for (const auto& [kind, count] : kinds) EXPECT_GE(count, 5) << kind;
  EXPECT_GT(judged / kPrograms, 0.85);
}

}  // namespace
}  // namespace hotfuse::testing
