#include "reference/reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/loop.hpp"
#include "reference/element.hpp"

namespace hotfuse::reference {
namespace {

using ir::Graph;
using ir::Ints;
using ir::IntVector;
using ir::Node;
using ir::Op;

using Elements = std::vector<Element>;
using Arrays = std::span<const Elements>;

std::vector<Elements> evaluate(const Graph& graph, Arrays inputs);

IntVector strides_of(Ints shape) {
  IntVector strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Calls `visit` with the offset, in an array of `shape`, of each element that `ranges` take.
void each_in_ranges(Ints shape, Ints ranges, const auto& visit) {
  IntVector strides = strides_of(shape);
  IntVector counts;
  std::int64_t base = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    base += ranges[3 * axis] * strides[axis];
    strides[axis] *= ranges[(3 * axis) + 1];
    counts.push_back(ranges[(3 * axis) + 2]);
  }
  each_offset(counts, strides, base, visit);
}

Elements strided(const Elements& source, Ints shape, Ints strides) {
  Elements result;
  result.reserve(static_cast<std::size_t>(ir::element_count(shape)));
  each_offset(shape, strides, 0,
              [&](std::int64_t at) { result.push_back(source.at(static_cast<std::size_t>(at))); });
  return result;
}

/// With `axes` moved after the others.
Elements moved_last(const Elements& source, Ints from, Ints axes) {
  const IntVector dense = strides_of(from);
  IntVector shape;
  IntVector strides;
  for (const bool is_moved : {false, true}) {
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      if ((std::ranges::count(axes, static_cast<std::int64_t>(axis)) > 0) != is_moved) continue;
      shape.push_back(from[axis]);
      strides.push_back(dense[axis]);
    }
  }
  return strided(source, shape, strides);
}

/// Part `which` of `count` equal parts.
template <class T>
std::span<T> part_of(std::span<T> all, std::size_t which, std::size_t count) {
  return all.subspan(which * (all.size() / count), all.size() / count);
}

Elements copy_of_part(const Elements& all, std::int64_t which, std::int64_t count) {
  const auto part =
      part_of(std::span(all), static_cast<std::size_t>(which), static_cast<std::size_t>(count));
  return {part.begin(), part.end()};
}

Elements view(const Node& node, Ints from, const Elements& source) {
  if (node.op == Op::Reshape) return source;
  if (node.op == Op::Slice) {
    Elements result;
    each_in_ranges(from, node.attributes, [&](std::int64_t at) {
      result.push_back(source.at(static_cast<std::size_t>(at)));
    });
    return result;
  }
  const IntVector dense = strides_of(from);
  IntVector strides(node.shape.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (node.op == Op::Transpose) {
      strides[axis] = dense[static_cast<std::size_t>(node.attributes[axis])];
    } else if (from[axis] != 1) {
      strides[strides.size() - from.size() + axis] = dense[axis];
    }
  }
  return strided(source, node.shape, strides);
}

Elements assemble(const Graph& graph, const Node& node, Arrays earlier) {
  Elements result = earlier[index(node.operands[0])];
  const auto put = [&](ir::NodeId part, Ints ranges) {
    auto next = earlier[index(part)].begin();
    each_in_ranges(node.shape, ranges,
                   [&](std::int64_t at) { result.at(static_cast<std::size_t>(at)) = *next++; });
  };
  if (node.op == Op::Update) {
    put(node.operands[1], node.attributes);
    return result;
  }
  result.resize(static_cast<std::size_t>(node.size()));
  std::int64_t start = 0;
  for (const ir::NodeId part : node.operands) {
    IntVector ranges;
    for (const std::int64_t extent : graph[part].shape) {
      const bool is_joined = std::ssize(ranges) == 3 * node.attributes[0];
      ranges.insert(ranges.end(), {is_joined ? start : 0, 1, extent});
      start += is_joined ? extent : 0;
    }
    put(part, ranges);
  }
  return result;
}

Elements reduce(const Node& node, Ints from, const Elements& source) {
  const Elements terms = moved_last(source, from, node.attributes);
  Elements result(static_cast<std::size_t>(node.size()));
  for (std::size_t i = 0; i < result.size(); ++i) {
    result[i] = combine(combiner(node.op), node.dtype, part_of(std::span(terms), i, result.size()));
  }
  return result;
}

Elements product(const Node& node, Ints right, const Elements& a, const Elements& b) {
  const std::size_t batch_rank = right.size() - 2;
  const Elements columns = moved_last(b, right, std::array{std::ssize(right) - 2});
  const auto count = static_cast<std::size_t>(ir::element_count(right.first(batch_rank)));
  Elements result(static_cast<std::size_t>(node.size()));
  for (std::size_t i = 0; i < count; ++i) {
    multiply(node.dtype, static_cast<std::size_t>(right[batch_rank]),
             part_of(std::span(a), i, count), part_of(std::span(columns), i, count),
             part_of(std::span(result), i, count));
  }
  return result;
}

/// Leaves `elements` no better known than an index or a count with this slack, if it has any.
void doubt(std::span<Element> elements, double slack) {
  if (slack == 0) return;
  for (Element& element : elements) element.slack += slack;
}

double total_slack(std::span<const Element> elements) {
  double slack = 0;
  for (const Element element : elements) slack += element.slack;
  return slack;
}

Elements index_rows(const Graph& graph, const Node& node, Arrays earlier) {
  const Ints shape = graph[node.operands[0]].shape;
  const Ints picks = graph[node.operands[1]].shape;
  const Elements& array = earlier[index(node.operands[0])];
  const Elements& indices = earlier[index(node.operands[1])];
  const Elements& rows = earlier[index(node.operands.back())];
  const auto n = static_cast<std::size_t>(shape[picks.size() - 1]);
  const auto width = static_cast<std::size_t>(ir::element_count(shape.subspan(picks.size())));
  Elements result = node.op == Op::Gather ? Elements(indices.size() * width) : array;
  for (std::size_t pick = 0; pick < indices.size(); ++pick) {
    if (indices[pick].bits >= n) continue;
    const std::size_t row =
        (pick / static_cast<std::size_t>(picks.back()) * n) + indices[pick].bits;
    for (std::size_t i = 0; i < width; ++i) {
      if (node.op == Op::Gather) {
        result[(pick * width) + i] = array[(row * width) + i];
        continue;
      }
      const Element given = rows[(pick * width) + i];
      Element& held = result[(row * width) + i];
      held = node.attributes[0] == ir::kScatterSet
                 ? given
                 : apply(Op::Add, node.dtype, node.dtype, held, given);
    }
  }
  // An index in doubt might name any row, an open one too.
  if (node.op == Op::Scatter) {
    if (total_slack(indices) != 0) doubt(result, total_slack(indices) + total_slack(rows));
    return result;
  }
  const double anywhere = total_slack(array);
  for (std::size_t pick = 0; pick < indices.size(); ++pick) {
    if (indices[pick].slack == 0) continue;
    doubt(std::span(result).subspan(pick * width, width), indices[pick].slack + anywhere);
  }
  return result;
}

/// The results of a loop, or of one lane of it. Rows that did not run are NaN, or else large.
std::vector<Elements> run_rounds(const ir::Loop& loop, const std::vector<Elements>& operands) {
  const auto [length, carries, stacks, is_reversed, is_conditional] = loop.form;
  std::int64_t trips = 0;
  for (const Element x : operands[0]) trips = std::max(trips, static_cast<std::int64_t>(x.bits));
  trips = std::min(trips, length);
  double steering = total_slack(operands[0]);
  std::vector<Elements> results;
  for (std::size_t i = 0; i < loop.result_count(); ++i) {
    const Node output = loop.body[loop.body.outputs()[i]];
    const Element junk{is_float(output.dtype) ? bits_from_double(output.dtype, std::nan(""))
                                              : bits_from_int(output.dtype, 123456789),
                       kOpen};
    results.push_back(i < carries
                          ? operands[1 + i]
                          : Elements(static_cast<std::size_t>(length * output.size()), junk));
  }
  std::vector<Elements> inputs = operands;
  for (std::int64_t done = 0; done < trips; ++done) {
    if (is_conditional) {
      steering += total_slack(results[0]);
      if (std::ranges::count(results[0], 1, &Element::bits) == 0) break;
    }
    const std::int64_t round = is_reversed ? trips - 1 - done : done;
    inputs[0] = {{static_cast<Bits>(round)}};
    for (std::size_t i = 1; i <= carries + stacks; ++i) {
      inputs[i] = i <= carries ? results[i - 1] : copy_of_part(operands[i], round, length);
    }
    const std::vector<Elements> outputs = evaluate(loop.body, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::int64_t at = i < carries ? 0 : round * std::ssize(outputs[i]);
      std::ranges::copy(outputs[i], results[i].begin() + at);
    }
  }
  // Any of its rows may then be one that did not run.
  for (Elements& result : results) doubt(result, steering == 0 ? 0 : kOpen);
  return results;
}

/// All the results, one after another.
Elements run_loop(const ir::Loop& loop, Arrays earlier) {
  std::vector<Elements> results(loop.result_count());
  const std::int64_t lanes = loop.lanes ? loop.lanes->count : 1;
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    std::vector<Elements> operands;
    for (const ir::NodeId id : loop.operands()) {
      const bool is_laned = loop.lanes && loop.lanes->is_laned[operands.size()];
      operands.push_back(is_laned ? copy_of_part(earlier[index(id)], lane, lanes)
                                  : earlier[index(id)]);
    }
    const std::vector<Elements> own = run_rounds(loop, operands);
    for (std::size_t i = 0; i < own.size(); ++i) {
      results[i].insert(results[i].end(), own[i].begin(), own[i].end());
    }
  }
  Elements all;
  for (const Elements& result : results) all.insert(all.end(), result.begin(), result.end());
  return all;
}

Elements loop_result(const ir::Loop& loop, const Node& result, const Elements& all) {
  auto first = all.begin();
  for (std::size_t i = 0; std::cmp_less(i, result.attributes[0]); ++i) {
    first += ir::element_count(loop.result_type(i).shape);
  }
  return {first, first + result.size()};
}

Elements source(const Node& node) {
  if (node.op == Op::Constant) return {{static_cast<Bits>(node.attributes[0])}};
  Elements result(static_cast<std::size_t>(node.size()));
  for (std::size_t i = 0; node.op == Op::Iota && i < result.size(); ++i) result[i].bits = i;
  return result;
}

Elements compute(const Graph& graph, const Node& node, Arrays earlier) {
  if (node.operands.empty()) return source(node);
  const Node first = graph[node.operands.front()];
  const Elements& a = earlier[index(node.operands.front())];
  const Elements& b = earlier[index(node.operands.back())];
  switch (info(node.op).op_class) {
    case ir::OpClass::Elementwise: {
      Elements result(a.size());
      for (std::size_t i = 0; i < result.size(); ++i) {
        result[i] = node.op == Op::Select
                        ? choose(node.dtype, a[i], earlier[index(node.operands[1])][i], b[i])
                        : apply(node.op, first.dtype, node.dtype, a[i], b[i]);
      }
      return result;
    }
    case ir::OpClass::View:
      return view(node, first.shape, a);
    case ir::OpClass::Assembly:
      return assemble(graph, node, earlier);
    case ir::OpClass::Reduction:
      return reduce(node, first.shape, a);
    case ir::OpClass::Contraction:
      return product(node, graph[node.operands[1]].shape, a, b);
    case ir::OpClass::Indexing:
      return index_rows(graph, node, earlier);
    case ir::OpClass::Control:
      return run_loop(ir::Loop(graph, node), earlier);
    default:
      if (node.op != Op::Result) return a;
      if (first.op == Op::Loop) return loop_result(ir::Loop(graph, first), node, a);
      return earlier[index(
          first.operands[static_cast<std::size_t>(first.attributes[1] + node.attributes[0])])];
  }
}

std::vector<Elements> evaluate(const Graph& graph, Arrays inputs) {
  // What is left of a draft is dead, and may hold a loop that never ends.
  std::vector<int> users(graph.size());
  for (const ir::NodeId id : graph.outputs()) ++users[index(id)];
  for (std::size_t i = graph.size(); i-- > 0;) {
    if (users[i] == 0) continue;
    for (const ir::NodeId id : graph[static_cast<ir::NodeId>(i)].operands) ++users[index(id)];
  }
  std::vector<Elements> values(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) {
    if (users[i] == 0) continue;
    const Node node = graph[static_cast<ir::NodeId>(i)];
    values[i] = node.op == Op::Input ? inputs[static_cast<std::size_t>(node.attributes[0])]
                                     : compute(graph, node, values);
    // The results of a Custom node read its operands.
    for (const ir::NodeId id : node.op == Op::Custom ? ir::Nodes() : node.operands) {
      if (--users[index(id)] == 0) values[index(id)] = Elements();
    }
  }
  std::vector<Elements> outputs;
  for (const ir::NodeId id : graph.outputs()) outputs.push_back(values[index(id)]);
  return outputs;
}

}  // namespace

std::vector<Expected> expect(const Graph& graph, std::span<const Values> inputs) {
  std::vector<Elements> exact;
  for (const Values& input : inputs) {
    Elements& elements = exact.emplace_back(input.size());
    for (std::size_t i = 0; i < input.size(); ++i) elements[i].bits = input[i];
  }
  std::vector<Expected> outputs;
  for (const Elements& elements : evaluate(graph, exact)) {
    Expected& output = outputs.emplace_back();
    for (const Element element : elements) {
      output.values.push_back(element.bits);
      output.slacks.push_back(element.slack);
    }
  }
  return outputs;
}

std::vector<Values> run(const Graph& graph, std::span<const Values> inputs) {
  std::vector<Values> outputs;
  for (Expected& output : expect(graph, inputs)) outputs.push_back(std::move(output.values));
  return outputs;
}

std::string difference(DType dtype, const Values& actual, const Expected& expected) {
  if (actual.size() != expected.values.size()) return "the number of elements differs";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double slack = expected.slacks.empty() ? expected.tolerance : expected.slacks[i];
    const bool is_free = !expected.slacks.empty() && !std::isfinite(slack);
    if (actual[i] == expected.values[i] || is_free) continue;
    const double got = bits_to_double(dtype, actual[i]);
    const double wanted = bits_to_double(dtype, expected.values[i]);
    if ((std::isnan(got) && std::isnan(wanted)) ||
        (slack > 0 && std::fabs(got - wanted) <= slack)) {
      continue;
    }
    return fmt::format("element {} is {}, not {} within {:.2g}", i, format_bits(dtype, actual[i]),
                       format_bits(dtype, expected.values[i]), slack);
  }
  return {};
}

}  // namespace hotfuse::reference
