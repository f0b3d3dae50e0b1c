// A printed graph must read back as the same graph. Graphs are compared by what each output
// computes, so these tests do not trust the printer to compare them.
#include "frontend/text/print.hpp"

#include <gmock/gmock.h>

#include <random>

#include "frontend/elements.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/hotfuse.hpp"
#include "ir/simplify.hpp"
#include "support/hash.hpp"

namespace hotfuse::text {
namespace {

using ir::NodeId;
using ir::Op;

std::vector<std::uint64_t> fingerprints(const ir::Graph& graph) {
  std::vector<std::uint64_t> hashes;
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const ir::Node node = graph[static_cast<NodeId>(i)];
    std::vector<std::uint64_t> words{static_cast<std::uint64_t>(node.op),
                                     static_cast<std::uint64_t>(node.dtype)};
    words.insert(words.end(), node.shape.begin(), node.shape.end());
    words.insert(words.end(), node.attributes.begin(), node.attributes.end());
    for (const NodeId operand : node.operands) words.push_back(hashes[index(operand)]);
    hashes.push_back(hash_bytes(std::as_bytes(std::span(words))));
  }
  std::vector<std::uint64_t> outputs;
  for (const NodeId output : graph.outputs()) outputs.push_back(hashes[index(output)]);
  return outputs;
}

ir::Graph read_back(const ir::Graph& graph, const std::string& text) {
  std::vector<frontend::ArrayType> types;
  for (const NodeId id : graph.inputs()) {
    types.push_back({graph[id].dtype, {graph[id].shape.begin(), graph[id].shape.end()}});
  }
  const auto call = [&](detail::Leaves leaves) {
    NamedArrays inputs;
    for (const Array& leaf : leaves) inputs.emplace("x" + std::to_string(inputs.size()), leaf);
    const NamedArrays named = Program::parse(text)(inputs);
    detail::Arrays outputs;
    while (outputs.size() < named.size())
      outputs.push_back(named.at("y" + std::to_string(outputs.size())));
    return outputs;
  };
  return frontend::trace(types, call).graph;
}

void expect_round_trip(const ir::Graph& traced) {
  const ir::Graph graph = ir::simplify(traced);
  const std::string text = GraphPrinter(graph, {}).program();
  EXPECT_EQ(fingerprints(ir::simplify(read_back(graph, text))), fingerprints(ir::simplify(graph)))
      << text.substr(0, 4000);
}

TEST(Print, EveryElementwiseOpKeepsItsMeaningInEveryDType) {
  for (int number = 0; number < ir::kOpCount; ++number) {
    const auto op = static_cast<Op>(number);
    const bool is_scalar_only = op >= Op::Fma && op <= Op::Rare;
    if (!ir::is_elementwise(op) || is_scalar_only) continue;
    for (int i = 0; i < kDTypeCount; ++i) {
      const auto dtype = static_cast<DType>(i);
      // The abs of an unsigned array is that array, so no trace holds such a node.
      if (!ir::accepts(op, dtype) || (op == Op::Abs && is_unsigned(dtype))) continue;
      ir::Graph graph;
      ir::NodeVector operands;
      if (op == Op::Select) operands.push_back(graph.add_input(bool_, {}));
      while (std::ssize(operands) < ir::info(op).arity)
        operands.push_back(graph.add_input(dtype, {}));
      if (ir::info(op).yields != ir::Yields::Stated) {
        graph.add_output(graph.add(op, operands));
        operands.back() = graph.add_constant(dtype, bits_from_int(dtype, 3));
        graph.add_output(graph.add(op, operands));
      }
      for (int j = 0; j < kDTypeCount && ir::info(op).yields == ir::Yields::Stated; ++j) {
        const auto to = static_cast<DType>(j);
        if (op == Op::Bitcast && (itemsize(to) != itemsize(dtype) || to == bool_)) continue;
        graph.add_output(graph.add(op, operands, {}, to));
      }
      expect_round_trip(graph);
    }
  }
}

TEST(Print, ViewsReductionsAndProductsKeepTheirMeaningInEveryDType) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    const frontend::ArrayType types[] = {{dtype, {2, 5, 4}}, {dtype, {0, 3}}, {dtype, {}}};
    const auto function = [&](detail::Leaves in) {
      const Array& x = in[0];
      const DType total = dtype == bool_ ? int8 : dtype;
      return detail::Arrays{x,
                            x,
                            in[1],
                            in[2],
                            sum(in[1], 0),
                            zeros({0, 2}, dtype),
                            astype(arange(7), dtype),
                            sum(x, {0, 2}),
                            sum(x, 1, false, total),
                            prod(x, 1, false, total),
                            max(x, 2),
                            min(x),
                            argmax(x, 1),
                            var(x),
                            matmul(x, x.mT()),
                            permute_dims(x, {1, 2, 0}),
                            reshape(x, {8, 5}),
                            broadcast_to(in[2], {3, 1}),
                            x[{1, Slice({}, {}, -1), Slice(3, 0, -2)}],
                            x[{ellipsis, Slice(1, {}, 2)}],
                            concat({x, flip(x)}, 1),
                            pad(x, {{1, 2}}),
                            roll(x, 3),
                            slice_update(x, {Slice(), Slice(4, {}, -2)}, in[2]),
                            slice_update(in[2], ellipsis, max(x))};
    };
    expect_round_trip(frontend::trace(types, function).graph);
  }
}

TEST(Print, ConstantsKeepTheirBits) {
  std::mt19937_64 random(1);
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    const Bits mask = dtype == bool_ ? 1 : ~Bits{0} >> (64 - (8 * itemsize(dtype)));
    // The shortest digits of the float32 0x15ae43fd, read as a float64, round to its neighbour.
    std::vector<Bits> patterns{0, 1, mask, mask / 2, (mask / 2) + 1, 0x15ae43fd};
    for (const double special : {INFINITY, -INFINITY, NAN, -NAN}) {
      patterns.push_back(bits_from_double(dtype, special));
      patterns.push_back(patterns.back() + 1);
    }
    for (int k = 0; k < 2000; ++k) patterns.push_back(random());
    ir::Graph graph;
    for (const Bits bits : patterns) graph.add_output(graph.add_constant(dtype, bits & mask));
    expect_round_trip(graph);
  }
}

TEST(Print, AChainOf100000NodesReadsBack) {
  const frontend::ArrayType type{float32, {3}};
  const auto chain = [](detail::Leaves in) {
    Array x = in[0];
    for (int i = 0; i < 50000; ++i) x = sin(x) + in[0];
    return detail::Arrays{x};
  };
  expect_round_trip(frontend::trace({&type, 1}, chain).graph);
}

TEST(Print, CapturedArraysKeepTheirBits) {
  const std::vector<std::uint32_t> odd{0x7fc00123, 0x80000000, 0xff800000, 1, 0x3f800001, 0};
  const std::vector<Array> captured{asarray(std::as_bytes(std::span(odd)), float32, {2, 3}),
                                    asarray({0.1, -0.0, 1e300}),
                                    asarray({UINT64_MAX, std::uint64_t{1}}),
                                    asarray({INT64_MIN}),
                                    asarray({true, false}),
                                    asarray(std::vector<std::int16_t>(), {0, 2}),
                                    asarray({1, 2, 3, 4}, {2, 2}).T()};
  const NamedArrays found = Program::parse(to_fuse([&] { return std::vector(captured); }))({});
  for (std::size_t i = 0; i < captured.size(); ++i) {
    const Array& array = found.at("y" + std::to_string(i));
    EXPECT_EQ(array.dtype(), captured[i].dtype());
    EXPECT_EQ(array.shape(), captured[i].shape());
    EXPECT_EQ(frontend::elements_of(array), frontend::elements_of(captured[i]));
  }
}

TEST(Print, AGradientRunsToTheSameBits) {
  const auto loss = [](const nn::Dense& layer, const Array& x, const Array& scale) {
    return mean(nn::log_softmax(nn::gelu(layer(x))) * scale);
  };
  const nn::Dense layer = nn::dense(3, 4, 1);
  const Array x = nn::dense(33, 3, 2).weight;
  const std::vector<Array> expected = tree_leaves(jit(value_and_grad(loss))(layer, x, 0.3));
  const NamedArrays found = Program::parse(to_fuse(value_and_grad(loss), layer, x, 0.3))(
      {{"x0", layer.weight}, {"x1", layer.bias}, {"x2", x}, {"x3", 0.3}});
  ASSERT_EQ(found.size(), 3);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(frontend::elements_of(found.at("y" + std::to_string(i))),
              frontend::elements_of(expected[i]));
  }
}

TEST(Print, LoopsLanesAndIndicesRunToTheSameBits) {
  const auto one = [](const Array& table, const Array& x) {
    const auto step = [&](const Array& y) {
      const Array at = astype(y * 3, int32);
      const auto add = [](const Array& total, const Array& row) {
        return std::pair{sin(total) + row, total};
      };
      const Array rows = scan(add, y, scatter_set(table, at, y), {}, true).second;
      return cond(y > 1, [&] { return y / 2; }, [&] { return y - 0.3 - square(rows[at - 5]); });
    };
    return while_loop([](const Array& y) { return y > 0; }, step, x, 5);
  };
  const auto function = value_and_grad([&](const Array& table, const Array& xs) {
    return sum(vmap(one, {unmapped, 0})(table, xs));
  });
  const Array table = asarray({0.1, 0.2, -0.3, 0.4});
  const Array xs = asarray({3.0, -1.0, 0.7, 0.2});
  const std::vector<Array> expected = tree_leaves(jit(function)(table, xs));
  const NamedArrays found =
      Program::parse(to_fuse(function, table, xs))({{"x0", table}, {"x1", xs}});
  EXPECT_EQ(frontend::elements_of(found.at("y0")), frontend::elements_of(expected[0]));
  EXPECT_EQ(frontend::elements_of(found.at("y1")), frontend::elements_of(expected[1]));
}

TEST(Print, ChosenNamesHideNothing) {
  ir::Graph graph;
  const ir::NodeVector inputs{graph.add_input(float32, {}), graph.add_input(float32, {})};
  graph.add_output(graph.add(Op::Exp, std::array{graph.add(Op::Sub, inputs)}));
  const std::vector<std::string> names{"exp", "t2", "exp."};
  const GraphPrinter printer(graph, {std::span(names).first(2), std::span(names).last(1)});
  EXPECT_EQ(Program::parse(printer.program())({{"exp_", 2}, {"t2_", 2}}).at("exp__").item(), 1);
}

}  // namespace
}  // namespace hotfuse::text
