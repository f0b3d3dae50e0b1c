#include "catalogue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <random>

#include "ir/expr.hpp"
#include "ir/loop.hpp"
#include "reference/random_graph.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Expr;
using ir::IntVector;
using ir::Op;
using reference::Values;
using Outputs = std::vector<Expr>;

/// Makes an example's inputs.
struct Inputs {
  ir::Graph& graph;

  Expr operator()(const IntVector& shape, DType dtype = DType::Float32) const {
    return {graph, graph.add_input(dtype, shape)};
  }
};

Expr with(Expr x, Op op, const IntVector& attributes) { return x.apply(op, attributes); }

Expr stretched(Expr x, Expr like) { return x.apply(Op::Broadcast, like.shape()); }

Expr concat(Expr a, Expr b, std::int64_t axis) { return a.apply(Op::Concat, b, IntVector{axis}); }

Outputs broadcasts(const Inputs& input) {
  const Expr x = input({13, 37});
  const Expr scaled = x * stretched(input({37}), x) + stretched(input({13, 1}), x);
  return {scaled.apply(Op::Tanh) * stretched(input({}), x), scaled.cast(DType::BFloat16)};
}

Outputs views(const Inputs& input) {
  Outputs outputs;
  for (const DType dtype : {DType::Int8, DType::Float16, DType::Float32, DType::Int64}) {
    const Expr transposed = with(input({37, 19}, dtype), Op::Transpose, {1, 0});
    outputs.push_back(transposed +
                      with(input({19, 111}, dtype), Op::Slice, {18, -1, 19, 110, -3, 37}));
  }
  return outputs;
}

Outputs guards(const Inputs& input) {
  Outputs outputs;
  for (const DType dtype : {DType::UInt8, DType::Float32, DType::Float64}) {
    const Expr x = input({5, 75}, dtype);
    const Expr rolled =
        concat(with(x, Op::Slice, {0, 1, 5, 70, 1, 5}), with(x, Op::Slice, {0, 1, 5, 0, 1, 70}), 1);
    const Expr patched = x.apply(Op::Update, input({2, 30}, dtype), IntVector{1, 1, 2, 9, 1, 30});
    outputs.push_back(rolled * patched);
  }
  return outputs;
}

Outputs indices(const Inputs& input) {
  const Expr iota(input.graph, input.graph.add(Op::Iota, {}, IntVector{101}));
  return {iota.cast(DType::Float32) * input({101})};
}

Outputs softmax(const Inputs& input, const IntVector& shape) {
  const Expr x = input(shape);
  const Expr raised = (x - stretched(with(x, Op::ReduceMax, {1}), x)).apply(Op::Exp);
  return {raised / stretched(with(raised, Op::ReduceSum, {1}), x)};
}

Outputs reductions(const Inputs& input, const IntVector& shape, const IntVector& axes) {
  const Expr x = input(shape);
  const Expr n = input(shape, DType::Int16);
  return {with(x * x, Op::ReduceSum, axes), with(x, Op::ReduceMax, axes),
          with(n, Op::ReduceMin, axes), with(n.cast(DType::Int64), Op::ReduceProd, axes),
          with(input(shape, DType::Bool), Op::ReduceMax, axes)};
}

Outputs product(const Inputs& input, const IntVector& a, const IntVector& b, DType dtype) {
  const Expr left = input(a, dtype);
  return {left.apply(Op::Matmul, input(b, dtype))};
}

Outputs transposed_products(const Inputs& input) {
  const Expr x = input({300, 10});
  const Expr y = input({300, 7});
  const Expr w = input({9, 70});
  return {with(x, Op::Transpose, {1, 0}).apply(Op::Matmul, y),
          input({20, 70}).apply(Op::Matmul, with(w, Op::Transpose, {1, 0}))};
}

/// Two layers, and a gradient of each weight, in one program with steps.
Outputs fused_products(const Inputs& input, std::int64_t batch) {
  const Expr x = input({batch, 9});
  const Expr w = input({5, 3});
  const Expr hidden = x.apply(Op::Matmul, input({9, 5})).apply(Op::Floor);
  const Expr y = hidden.apply(Op::Min, hidden.filled(2)).apply(Op::Max, hidden.filled(-2));
  const Expr error = y.apply(Op::Matmul, w);
  const Expr back = error.apply(Op::Matmul, with(w, Op::Transpose, {1, 0})).apply(Op::Floor);
  return {with(y, Op::Transpose, {1, 0}).apply(Op::Matmul, error),
          with(x, Op::Transpose, {1, 0}).apply(Op::Matmul, back), back};
}

/// A conditional loop that counts down, with a product in it and a stack that it reads.
Outputs loop(const Inputs& input, std::int64_t batch) {
  constexpr std::int64_t kRounds = 4;
  const auto body = std::make_shared<ir::Graph>();
  const Inputs inner{*body};
  const Expr round = inner({}, DType::Int64);
  inner({}, DType::Bool);
  const Expr state = inner({batch, 6}, DType::Int32);
  const Expr row = inner({batch, 6}, DType::Int32);
  body->add_output(round.filled(1).apply(Op::Less, round).id());
  body->add_output((state.apply(Op::Matmul, inner({6, 6}, DType::Int32)) + row).id());
  ir::Graph& graph = input.graph;
  const std::array operands{
      graph.add_constant(DType::Int64, kRounds), graph.add_constant(DType::Bool, 1),
      input({batch, 6}, DType::Int32).id(), input({kRounds, batch, 6}, DType::Int32).id(),
      input({6, 6}, DType::Int32).id()};
  return {{graph, ir::add_loop(graph, {kRounds, 2, 1, true, true}, body, operands)[1]}};
}

/// Some of the indices are out of range.
Outputs chosen_rows(const Inputs& input) {
  Outputs outputs;
  const Expr at = input({41}, DType::Int64);
  for (const auto& [dtype, rest] : {std::pair(DType::Float32, 19), {DType::Float16, 1}}) {
    const Expr table = input({12, rest}, dtype);
    const Expr rows = table.apply(Op::Gather, at);
    outputs.push_back(rows);
    for (const std::int64_t mode : {ir::kScatterAdd, ir::kScatterSet}) {
      const std::array operands{table.id(), at.id(), input({41, rest}, dtype).id()};
      outputs.emplace_back(input.graph, input.graph.add(Op::Scatter, operands, IntVector{mode}));
    }
  }
  return outputs;
}

/// The same update of several tensors, and beside it another.
Outputs many_tensors(const Inputs& input) {
  Outputs outputs;
  for (const IntVector& shape : {IntVector{10, 10}, {10}, {33, 70}, {1}, {0}}) {
    const Expr weight = input(shape);
    const Expr gradient = input(shape);
    outputs.push_back(weight - gradient / ((gradient * gradient).apply(Op::Sqrt) + 0.5));
  }
  outputs.push_back(-input({41}, DType::Int32));
  return outputs;
}

Outputs every_op(const Inputs& input, DType dtype) {
  const Expr x = input({67}, dtype);
  const Expr y = input({67}, dtype);
  Outputs outputs = {select(input({67}, DType::Bool), x, y)};
  for (int number = static_cast<int>(Op::Neg); number < static_cast<int>(Op::Select); ++number) {
    const auto op = static_cast<Op>(number);
    if (ir::accepts(op, dtype))
      outputs.push_back(ir::info(op).arity == 1 ? x.apply(op) : x.apply(op, y));
  }
  for (int to = 0; to < kDTypeCount; ++to) outputs.push_back(x.cast(static_cast<DType>(to)));
  if (is_float(dtype)) {
    outputs.emplace_back(
        input.graph, input.graph.add(Op::Bitcast, std::array{x.id()}, {}, unsigned_like(dtype)));
  }
  return outputs;
}

std::vector<Example> make_catalogue() {
  std::vector<Example> examples;
  const auto add = [&](std::string name, const std::function<Outputs(const Inputs&)>& build) {
    ir::Graph graph;
    for (const Expr& output : build({graph})) graph.add_output(output.id());
    examples.push_back({std::move(name), std::move(graph)});
  };
  const auto add_reductions = [&](const char* name, const IntVector& shape, const IntVector& axes) {
    add(name, [&](const Inputs& input) { return reductions(input, shape, axes); });
  };
  const auto add_product = [&](const char* name, const IntVector& a, const IntVector& b,
                               DType dtype) {
    add(name, [&](const Inputs& input) { return product(input, a, b, dtype); });
  };

  add("broadcasts", broadcasts);
  add("views", views);
  add("guards", guards);
  add("indices", indices);
  add("many_tensors", many_tensors);
  add("softmax_of_long_rows", [](const Inputs& input) { return softmax(input, {9, 203}); });
  add("softmax_of_short_rows", [](const Inputs& input) { return softmax(input, {203, 10}); });
  add_reductions("row_reductions", {11, 131}, {1});
  add_reductions("column_reductions", {131, 37}, {0});
  add_reductions("tall_column_reductions", {17001, 3}, {0});
  add_reductions("middle_reductions", {3, 21, 35}, {1});
  add_reductions("small_full_reductions", {7, 19}, {0, 1});
  add_reductions("large_full_reductions", {70003}, {0});
  add_product("product", {23, 50}, {50, 37}, DType::Float32);
  add_product("skinny_product", {101, 10}, {10, 1}, DType::Float32);
  add_product("batched_product", {3, 5, 21}, {3, 21, 6}, DType::Float64);
  add_product("integer_product", {9, 21}, {21, 18}, DType::Int32);
  add_product("half_product", {9, 21}, {21, 18}, DType::Float16);
  add("transposed_products", transposed_products);
  add("fused_products", [](const Inputs& input) { return fused_products(input, 45); });
  add("fused_products_of_few_rows", [](const Inputs& input) { return fused_products(input, 3); });
  add("loop_over_a_batch", [](const Inputs& input) { return loop(input, 45); });
  add("loop_over_one_row", [](const Inputs& input) { return loop(input, 1); });
  add("chosen_rows", chosen_rows);
  for (int number = 0; number < kDTypeCount; ++number) {
    const auto dtype = static_cast<DType>(number);
    add(fmt::format("every_op_on_{}", name(dtype)),
        [dtype](const Inputs& input) { return every_op(input, dtype); });
    examples.back().wants_round_inputs = false;
  }
  return examples;
}

/// For each node, whether a math function comes into it, so that its last bits are open.
std::vector<bool> inexact_nodes(const ir::Graph& graph) {
  std::vector<bool> inexact;
  for (std::uint32_t id = 0; id < graph.size(); ++id) {
    const ir::Node node = graph[ir::NodeId{id}];
    inexact.push_back(
        (ir::is_elementwise(node.op) && is_float(node.dtype) && !ir::info(node.op).exact) ||
        std::ranges::any_of(node.operands, [&](ir::NodeId used) { return inexact[index(used)]; }));
  }
  return inexact;
}

}  // namespace

const std::vector<Example>& catalogue() {
  static const std::vector<Example> examples = make_catalogue();
  return examples;
}

std::vector<Values> inputs_for(const Example& example) {
  std::mt19937_64 random(1);
  std::vector<Values> inputs;
  for (const ir::NodeId id : example.graph.inputs()) {
    const ir::Node node = example.graph[id];
    for (Bits& bits : inputs.emplace_back(node.size())) {
      const auto number = static_cast<std::int64_t>(random() % 33) - 16;
      if (node.dtype == DType::Bool) {
        bits = number > 12 ? 1 : 0;
      } else if (!example.wants_round_inputs && random() % 2 == 0) {
        bits = random() >> (64 - (8 * itemsize(node.dtype)));
      } else {
        bits = is_float(node.dtype) ? bits_from_double(node.dtype, static_cast<double>(number) / 4)
                                    : bits_from_int(node.dtype, number);
      }
    }
  }
  return inputs;
}

std::string differences(const Example& example, const std::vector<Values>& actual) {
  constexpr Bits kUlps = 8;
  const ir::Graph& graph = example.graph;
  const std::vector<Values> expected = reference::run(graph, inputs_for(example));
  const std::vector<bool> inexact = inexact_nodes(graph);
  std::string found;
  for (std::size_t output = 0; output < expected.size(); ++output) {
    const ir::NodeId id = graph.outputs()[output];
    Values got = actual[output];
    for (std::size_t i = 0; inexact[index(id)] && i < got.size(); ++i) {
      // Floats of one sign are ordered as their bits are.
      const auto [low, high] = std::minmax(got[i], expected[output][i]);
      if (high - low <= (is_half(graph[id].dtype) ? 1 : kUlps)) got[i] = expected[output][i];
    }
    const std::string text =
        reference::difference(graph[id].dtype, got, {.values = expected[output]});
    if (text.empty()) continue;
    found += fmt::format("output {}, of {}: {}\n", output, ir::info(graph[id].op).name, text);
  }
  return found;
}

}  // namespace hotfuse::codegen
