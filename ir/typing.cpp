#include "ir/typing.hpp"

#include <algorithm>

#include "ir/loop.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

IntVector copy(Ints values) { return {values.begin(), values.end()}; }
std::string describe(const Node& node) { return format_type(node.dtype, node.shape); }

[[noreturn]] void mismatch(Op op, const Node& a, const Node& b, std::string_view why) {
  fail(a.dtype == b.dtype ? ErrorKind::Value : ErrorKind::Type, "{}: {} and {} do not match: {}",
       info(op).name, describe(a), describe(b), why);
}

void require_same_dtype(Op op, const Node& a, const Node& b) {
  if (a.dtype != b.dtype) mismatch(op, a, b, "the dtypes differ");
}

void require(bool holds, Op op, const Node& operand, std::string_view what, Ints attributes) {
  if (holds) return;
  fail(ErrorKind::Value, "{}: {} does not fit the {} {}", info(op).name, describe(operand), what,
       format_shape(attributes));
}

Typing elementwise(const Graph& graph, Op op, Nodes operands, std::optional<DType> dtype) {
  const Node last = graph[operands.back()];
  for (std::size_t i = 0; i + 1 < operands.size(); ++i) {
    const Node operand = graph[operands[i]];
    if (op != Op::Select || i > 0) {
      require_same_dtype(op, operand, last);
    } else if (operand.dtype != DType::Bool) {
      fail(ErrorKind::Type, "where: the condition is {}, not bool", describe(operand));
    }
    if (!same(operand.shape, last.shape)) mismatch(op, operand, last, "the shapes differ");
  }
  DType result = info(op).yields == Yields::Bool ? DType::Bool : last.dtype;
  if (info(op).yields == Yields::Stated) result = dtype.value_or(result);
  if (op == Op::Bitcast && (itemsize(result) != itemsize(last.dtype) || result == DType::Bool)) {
    fail(ErrorKind::Type, "bitcast: {} cannot be read as {}", describe(last), name(result));
  }
  return {result, copy(last.shape)};
}

IntVector sliced_shape(Op op, const Node& operand, Ints attributes) {
  require(attributes.size() == 3 * operand.shape.size(), op, operand, "ranges", attributes);
  IntVector shape;
  for (std::size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const auto [start, step, count] = range_of(attributes, axis);
    const std::int64_t extent = operand.shape[axis];
    const auto inside = [&](std::int64_t at) { return at >= 0 && at < extent; };
    std::int64_t span = 0;
    const bool fits = count > 0 && inside(start) &&
                      !__builtin_mul_overflow(step, count - 1, &span) && span < extent &&
                      inside(start + span);
    require(step != 0 && (count == 0 || fits), op, operand, "ranges", attributes);
    shape.push_back(count);
  }
  return shape;
}

IntVector view_shape(Op op, const Node& operand, Ints attributes) {
  const std::size_t rank = operand.shape.size();
  if (op == Op::Slice) return sliced_shape(op, operand, attributes);
  if (op == Op::Transpose) {
    IntVector shape;
    require(attributes.size() == rank, op, operand, "axes", attributes);
    for (const std::int64_t axis : attributes) {
      require(
          axis >= 0 && axis < std::ssize(attributes) && std::ranges::count(attributes, axis) == 1,
          op, operand, "axes", attributes);
      shape.push_back(operand.shape[static_cast<std::size_t>(axis)]);
    }
    return shape;
  }
  check_shape(info(op).name, attributes);
  const auto stretches = [](std::int64_t from, std::int64_t to) { return from == to || from == 1; };
  require(op == Op::Reshape
              ? element_count(attributes) == operand.size()
              : rank <= attributes.size() &&
                    std::ranges::equal(operand.shape, attributes.last(rank), stretches),
          op, operand, "shape", attributes);
  return copy(attributes);
}

IntVector concat_shape(const Graph& graph, Nodes operands, Ints attributes) {
  const Node first = graph[operands[0]];
  require(attributes.size() == 1 && attributes[0] >= 0 && attributes[0] < std::ssize(first.shape),
          Op::Concat, first, "axis", attributes);
  const auto axis = static_cast<std::size_t>(attributes[0]);
  IntVector shape = copy(first.shape);
  for (const NodeId id : operands.subspan(1)) {
    const Node next = graph[id];
    require_same_dtype(Op::Concat, first, next);
    bool fits = next.shape.size() == shape.size();
    for (std::size_t i = 0; fits && i < shape.size(); ++i) {
      fits = i == axis || next.shape[i] == shape[i];
    }
    if (!fits) mismatch(Op::Concat, first, next, fmt::format("only axis {} may differ", axis));
    shape[axis] += next.shape[axis];
    check_shape("concat", shape);
  }
  return shape;
}

IntVector reduced_shape(Op op, const Node& operand, Ints axes) {
  IntVector shape = copy(operand.shape);
  std::int64_t previous = -1;
  for (const std::int64_t axis : axes) {
    require(axis > previous && axis < std::ssize(shape), op, operand, "axes", axes);
    std::int64_t& extent = shape[static_cast<std::size_t>(axis)];
    if (extent == 0 && (op == Op::ReduceMax || op == Op::ReduceMin)) {
      fail(ErrorKind::Value, "{}: axis {} of {} is empty, so there is no such value", info(op).name,
           axis, describe(operand));
    }
    extent = 1;
    previous = axis;
  }
  return shape;
}

IntVector matmul_shape(const Node& a, const Node& b) {
  require_same_dtype(Op::Matmul, a, b);
  const std::size_t rank = a.shape.size();
  if (rank < 2 || b.shape.size() != rank ||
      !same(a.shape.first(rank - 2), b.shape.first(rank - 2))) {
    mismatch(Op::Matmul, a, b, "they must be matrices with the same batch axes");
  }
  if (a.shape[rank - 1] != b.shape[rank - 2]) {
    fail(ErrorKind::Value, "matmul: {} and {} do not match: {} != {}", format_shape(a.shape),
         format_shape(b.shape), a.shape[rank - 1], b.shape[rank - 2]);
  }
  IntVector shape = copy(a.shape);
  shape.back() = b.shape.back();
  check_shape("matmul", shape);
  return shape;
}

Typing indexing(const Graph& graph, Op op, Nodes operands, Ints attributes) {
  const Node array = graph[operands[0]];
  const Node indices = graph[operands[1]];
  const std::size_t rank = indices.shape.size();
  if (indices.dtype != DType::Int64 || rank == 0 || rank > array.shape.size() ||
      !same(indices.shape.first(rank - 1), array.shape.first(rank - 1))) {
    mismatch(op, array, indices, "the indices must be int64, with the array's batch axes");
  }
  IntVector rows = copy(array.shape);
  rows[rank - 1] = indices.shape.back();
  check_shape(info(op).name, rows);
  if (op == Op::Gather) return {array.dtype, rows};
  const Node given = graph[operands[2]];
  require_same_dtype(op, array, given);
  if (attributes[0] == kScatterAdd && !accepts(Op::Add, array.dtype)) {
    fail(ErrorKind::Type, "scatter_add: not defined for {}", describe(array));
  }
  require(same(given.shape, rows), op, given, "shape", rows);
  return {array.dtype, copy(array.shape)};
}

Typing marker(const Graph& graph, Op op, Nodes operands, Ints attributes) {
  if (op == Op::Custom || op == Op::Loop) return {DType::Bool, {}};
  Node source = graph[operands[0]];
  if (op == Op::Result && source.op == Op::Loop) {
    return Loop(graph, source).result_type(static_cast<std::size_t>(attributes[0]));
  }
  if (op == Op::Result) {
    ensure(source.op == Op::Custom, "Result reads a node with several results");
    source = graph[values_of(source)[static_cast<std::size_t>(attributes[0])]];
  }
  return {source.dtype, copy(source.shape)};
}

}  // namespace

Typing infer_type(const Graph& graph, Op op, Nodes operands, Ints attributes,
                  std::optional<DType> dtype) {
  const OpInfo& row = info(op);
  ensure(row.arity == kVariadic ? !operands.empty() : std::ssize(operands) == row.arity,
         "a node has its op's arity");
  if (op == Op::Iota) {
    ensure(attributes.size() == 1, "Iota has a length");
    check_shape("arange", attributes);
    return {DType::Int64, copy(attributes)};
  }
  if (op == Op::Parameter) {
    check_shape("parameter", attributes.subspan(1));
    return {dtype.value_or(DType::Bool), copy(attributes.subspan(1))};
  }
  ensure(row.op_class != OpClass::Source && (op < Op::Fma || op > Op::Rare),
         "Graph::add takes neither sources nor scalar-only ops");
  const Node first = graph[operands.front()];
  const Node last = graph[operands.back()];
  if (!accepts(op, last.dtype)) {
    fail(ErrorKind::Type, "{}: not defined for {}", row.name,
         operands.size() == 2 ? describe(first) + " and " + describe(last) : describe(last));
  }
  switch (row.op_class) {
    case OpClass::Elementwise:
      return elementwise(graph, op, operands, dtype);
    case OpClass::View:
      return {first.dtype, view_shape(op, first, attributes)};
    case OpClass::Assembly:
      if (op == Op::Concat) return {first.dtype, concat_shape(graph, operands, attributes)};
      require_same_dtype(op, first, last);
      require(same(sliced_shape(op, first, attributes), last.shape), op, last, "ranges",
              attributes);
      return {first.dtype, copy(first.shape)};
    case OpClass::Reduction:
      return {first.dtype, reduced_shape(op, first, attributes)};
    case OpClass::Contraction:
      return {first.dtype, matmul_shape(first, last)};
    case OpClass::Indexing:
      return indexing(graph, op, operands, attributes);
    default:
      return marker(graph, op, operands, attributes);
  }
}

IntVector slice_attributes(Ints shape, std::size_t axis, Range range) {
  IntVector attributes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const Range taken = i == axis ? range : Range{0, 1, shape[i]};
    attributes.insert(attributes.end(), {taken.start, taken.step, taken.count});
  }
  return attributes;
}

}  // namespace hotfuse::ir
