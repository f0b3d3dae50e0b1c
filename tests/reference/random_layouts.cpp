#include "reference/random_layouts.hpp"

#include <numeric>

#include "ir/copy.hpp"

namespace hotfuse::reference {
namespace {

ir::IntVector random_strides(Dice& dice, ir::Ints shape) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (dice.chance(60)) dice.shuffle(order);
  ir::IntVector strides(shape.size());
  std::int64_t stride = dice.pick({1, 1, 1, 2});
  for (const std::size_t axis : order) {
    strides[axis] = dice.chance(15) ? -stride : stride;
    stride *= shape[axis] + dice.pick({0, 0, 1, 3});
  }
  return strides;
}

}  // namespace

ir::InputLayout random_layout(Dice& dice, ir::Ints shape) {
  if (dice.chance(70)) return {.donated = dice.chance(60)};
  return {.strides = random_strides(dice, shape)};
}

Case with_destinations(Dice& dice, const Case& test) {
  Case changed{.outputs = test.outputs};
  std::vector<std::optional<ir::NodeId>> places(test.inputs.size());
  const auto input = [&](std::size_t i) { return test.graph[test.graph.inputs()[i]]; };
  for (const ir::NodeId id : test.graph.outputs()) {
    const ir::Node output = test.graph[id];
    const ir::NodeId place = changed.graph.add_input(output.dtype, output.shape);
    const bool is_dense = output.size() <= 1 || dice.chance(40);
    changed.inputs.emplace_back(output.size());
    changed.layouts.push_back(
        {.strides = is_dense ? ir::IntVector() : random_strides(dice, output.shape),
         .donated = true,
         .destination = dice.chance(12) ? ir::Destination::Last : ir::Destination::Direct});
    for (std::size_t i = 0; i < places.size(); ++i) {
      const bool fits = input(i).dtype == output.dtype && ir::same(input(i).shape, output.shape);
      if (places[i] || !fits || dice.chance(25)) continue;
      places[i] = place;
      changed.inputs.back() = test.inputs[i];
      break;
    }
  }
  ir::NodeVector inputs;
  for (std::size_t i = 0; i < places.size(); ++i) {
    inputs.push_back(places[i] ? *places[i]
                               : changed.graph.add_input(input(i).dtype, input(i).shape));
    if (places[i]) continue;
    changed.inputs.push_back(test.inputs[i]);
    changed.layouts.push_back(test.layouts[i]);
    changed.layouts.back().donated = false;
  }
  for (const ir::NodeId output : ir::inline_graph(test.graph, inputs, changed.graph)) {
    changed.graph.add_output(output);
  }
  return changed;
}

}  // namespace hotfuse::reference
