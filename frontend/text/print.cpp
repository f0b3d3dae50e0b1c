#include "frontend/text/print.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "frontend/elements.hpp"
#include "frontend/text/builtins.hpp"
#include "frontend/text/lexer.hpp"
#include "frontend/text/syntax.hpp"
#include "ir/loops/draft.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

using ir::Op;

constexpr std::size_t kElementsPerLine = 8;

DType signed_like(DType dtype) {
  return static_cast<DType>(static_cast<int>(int8) + std::countr_zero(itemsize(dtype)));
}

/// A plain number that `dtype(...)` turns into these bits, if there is one.
std::optional<std::string> literal(DType dtype, Bits bits) {
  if (dtype == bool_) return bits != 0 ? "True" : "False";
  if (dtype == uint64 && bits >> 63 != 0) return std::nullopt;
  if (!is_float(dtype)) return format_bits(dtype, bits);
  const double value = bits_to_double(dtype, bits);
  // A literal is read as a float64 first, so the shortest digits may round twice and miss.
  for (std::string text : {format_bits(dtype, bits), fmt::format("{}", value)}) {
    double read = 0;
    std::from_chars(text.data(), text.data() + text.size(), read);
    if (bits_from_double(dtype, read) != bits) continue;
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  return std::nullopt;
}

std::string format_constant(DType dtype, Bits bits) {
  if (const auto text = literal(dtype, bits)) return fmt::format("{}({})", name(dtype), *text);
  return fmt::format("bitcast({}, {})", format_constant(signed_like(dtype), bits), name(dtype));
}

std::string format_elements(DType dtype, std::span<const std::byte> elements) {
  const std::size_t count = elements.size() / itemsize(dtype);
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    const std::optional<std::string> element =
        literal(dtype, frontend::load_element(elements, dtype, i));
    if (!element) {
      return fmt::format("bitcast({}, {})", format_elements(signed_like(dtype), elements),
                         name(dtype));
    }
    if (i > 0) text += i % kElementsPerLine == 0 ? ",\n    " : ", ";
    text += *element;
  }
  return fmt::format("{}([{}])", name(dtype), text);
}

std::string format_list(ir::Ints values) {
  std::string text;
  for (const std::int64_t value : values)
    text += fmt::format("{}{}", text.empty() ? "" : ", ", value);
  return "[" + text + "]";
}

std::string format_array(const Array& x) {
  const std::vector<std::byte> elements = frontend::elements_of(x);
  if (x.ndim() == 0)
    return format_constant(x.dtype(), frontend::load_element(elements, x.dtype(), 0));
  const std::string flat = format_elements(x.dtype(), elements);
  return x.ndim() == 1 ? flat : fmt::format("reshape({}, {})", flat, format_list(x.shape()));
}

std::string format_declared_type(const ir::Node& node) {
  return std::string(name(node.dtype)) + (node.shape.empty() ? "" : format_list(node.shape));
}

/// From the start, step and count of each axis.
std::string format_slices(ir::Ints attributes) {
  std::string text;
  for (std::size_t i = 0; i < attributes.size(); i += 3) {
    const std::int64_t start = attributes[i];
    const std::int64_t count = attributes[i + 2];
    const std::int64_t step = count > 1 ? attributes[i + 1] : 1;
    const std::int64_t stop = start + ((count - 1) * step) + (step > 0 ? 1 : -1);
    if (i > 0) text += ", ";
    if (count == 0) {
      text += "0:0";
      continue;
    }
    // A stop of -1 would count from the end.
    text += stop < 0 ? fmt::format("{}:", start) : fmt::format("{}:{}", start, stop);
    if (step != 1) text += fmt::format(":{}", step);
  }
  return fmt::format("[{}]", text.empty() ? "..." : text);
}

bool names_a_node(std::string_view name) {
  return name.size() > 1 && name[0] == 't' && name.back() != '_' &&
         name.find_first_not_of("0123456789_", 1) == std::string_view::npos;
}

}  // namespace

GraphPrinter::GraphPrinter(const ir::Graph& graph, const PrintOptions& options)
    : graph_(graph), options_(options) {
  const std::size_t declared = graph.inputs().size() - options.captured.size();
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const std::string fallback =
        i < declared ? fmt::format("x{}", i) : fmt::format("c{}", i - declared);
    input_names_.push_back(
        claim(i < options.input_names.size() ? options.input_names[i] : fallback));
  }
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    output_names_.push_back(
        claim(i < options.output_names.size() ? options.output_names[i] : fmt::format("y{}", i)));
  }
}

GraphPrinter::GraphPrinter(const GraphPrinter& outer, ir::NodeId id)
    : graph_(outer.graph_.subgraph(outer.graph_[id].attributes[0])),
      options_{.annotate = outer.options_.annotate},
      prefix_(outer.name(id) + "_"),
      indent_(outer.indent_ + "    ") {
  const ir::Loop loop(outer.graph_, outer.graph_[id]);
  for (const ir::NodeId input : graph_.inputs().first(1 + loop.form.carries + loop.form.stacks)) {
    input_names_.push_back(prefix_ + std::to_string(ir::index(input)));
  }
  for (const ir::NodeId constant : loop.constants()) input_names_.push_back(outer.name(constant));
}

std::string GraphPrinter::claim(std::string name) {
  std::ranges::replace(name, '.', '_');
  while (find_builtin(name) != nullptr || is_reserved(name) || names_a_node(name) ||
         !taken_.insert(name).second) {
    name += '_';
  }
  return name;
}

std::string GraphPrinter::name(ir::NodeId id) const {
  const ir::Node node = graph_[id];
  if (node.op == Op::Input) return input_names_[static_cast<std::size_t>(node.attributes[0])];
  if (node.op == Op::Constant)
    return format_constant(node.dtype, static_cast<Bits>(node.attributes[0]));
  return prefix_ + std::to_string(ir::index(id));
}

std::string GraphPrinter::names(ir::Nodes ids) const {
  std::string text;
  for (const ir::NodeId id : ids) text += (text.empty() ? "" : ", ") + name(id);
  return text;
}

std::string GraphPrinter::loop_body(ir::NodeId id) const {
  const GraphPrinter body(*this, id);
  const ir::Loop::Form form = ir::Loop(graph_, graph_[id]).form;
  return fmt::format("{0}def {1}({2}):\n{3}{4}return [{5}]\n{0}end\n", indent_, name(id),
                     body.names(body.graph_.inputs().first(1 + form.carries + form.stacks)),
                     body.statements(), body.indent_, body.names(body.graph_.outputs()));
}

std::string GraphPrinter::loop_call(ir::NodeId id) const {
  const ir::Loop loop(graph_, graph_[id]);
  std::string text = fmt::format("graph.loop({}, [{}], [{}]", name(id), names(loop.carries()),
                                 names(loop.stacks()));
  if (loop.form.length != ir::kUnbounded) text += fmt::format(", length={}", loop.form.length);
  if (ir::known_trips(graph_, loop.trips()) != loop.form.length) {
    text += ", trips=" + name(loop.trips());
  }
  if (loop.form.is_reversed) text += ", reverse=True";
  return text + (loop.form.is_conditional ? ", conditional=True)" : ")");
}

std::string GraphPrinter::definition(ir::NodeId id) const {
  const ir::Node node = graph_[id];
  const ir::OpInfo& op = ir::info(node.op);
  switch (node.op) {
    case Op::Iota:
      return fmt::format("arange({})", node.attributes[0]);
    case Op::Cast:
    case Op::Bitcast:
      return fmt::format("{}({}, {})", op.name, names(node.operands), hotfuse::name(node.dtype));
    case Op::Reshape:
    case Op::Broadcast:
    case Op::Transpose:
      return fmt::format("{}({}, {})", op.name, names(node.operands), format_list(node.attributes));
    case Op::Slice:
      return names(node.operands) + format_slices(node.attributes);
    case Op::Concat:
      return fmt::format("concat([{}], axis={})", names(node.operands), node.attributes[0]);
    case Op::Update:
      return fmt::format("{}\n{}{}{} = {}", name(node.operands[0]), indent_, name(id),
                         format_slices(node.attributes), name(node.operands[1]));
    case Op::Gather:
      return fmt::format("graph.gather({})", names(node.operands));
    case Op::Scatter:
      return fmt::format("graph.scatter({}, \"{}\")", names(node.operands),
                         node.attributes[0] == ir::kScatterAdd ? "add" : "set");
    case Op::Loop:
      return loop_call(id);
    case Op::Result:
      return fmt::format("{}[{}]", names(node.operands), node.attributes[0]);
    default:
      break;
  }
  if (op.op_class == ir::OpClass::Reduction) {
    // The API would widen a sum or a product of integers.
    const bool widens =
        is_integer(node.dtype) && (node.op == Op::ReduceSum || node.op == Op::ReduceProd);
    return fmt::format("{}({}, axis={}, keepdims=True{}{})", op.name, names(node.operands),
                       format_list(node.attributes), widens ? ", dtype=" : "",
                       widens ? hotfuse::name(node.dtype) : "");
  }
  ensure(op.op_class != ir::OpClass::Marker && find_builtin(op.name) != nullptr,
         "every op of a simplified graph has a spelling");
  return fmt::format("{}({})", op.name, names(node.operands));
}

std::string GraphPrinter::statements() const {
  std::string text;
  for (std::size_t i = 0; i < graph_.size(); ++i) {
    const auto id = static_cast<ir::NodeId>(i);
    if (graph_[id].op == Op::Input || graph_[id].op == Op::Constant) continue;
    if (graph_[id].op == Op::Loop) text += loop_body(id);
    const std::string line = fmt::format("{}{} = {}", indent_, name(id), definition(id));
    if (!options_.annotate || graph_[id].op == Op::Loop) {
      text += line + '\n';
      continue;
    }
    const std::uint32_t source_line = graph_.location(id).line;
    text += fmt::format("{:<52}  # {}{}\n", line, format_declared_type(graph_[id]),
                        source_line == 0 ? "" : fmt::format(", line {}", source_line));
  }
  return text;
}

std::string GraphPrinter::program() const {
  std::string text = fmt::format("fuse {}\n\n", kFormatVersion);
  const std::size_t declared = input_names_.size() - options_.captured.size();
  for (std::size_t i = 0; i < input_names_.size(); ++i) {
    text += i < declared ? fmt::format("input {}: {}\n", input_names_[i],
                                       format_declared_type(graph_[graph_.inputs()[i]]))
                         : fmt::format("{} = {}\n", input_names_[i],
                                       format_array(options_.captured[i - declared]));
  }
  text += statements();
  for (std::size_t i = 0; i < output_names_.size(); ++i) {
    text += fmt::format("output {} = {}\n", output_names_[i], name(graph_.outputs()[i]));
  }
  return text;
}

}  // namespace hotfuse::text
