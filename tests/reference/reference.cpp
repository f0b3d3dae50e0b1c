#include "reference/reference.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "ir/loop.hpp"

namespace hotfuse::reference {
namespace {

using ir::Graph;
using ir::Ints;
using ir::IntVector;
using ir::Node;
using ir::Op;

/// NumPy's divmod for floats.
template <class T>
std::pair<T, T> divmod(T a, T b) {
  T rest = std::fmod(a, b);
  if (b == 0) return {a / b, rest};
  T quotient = (a - rest) / b;
  if (rest == 0) {
    rest = std::copysign(T{0}, b);
  } else if ((rest < 0) != (b < 0)) {
    rest += b;
    quotient -= 1;
  }
  if (quotient == 0) return {std::copysign(T{0}, a / b), rest};
  const T whole = std::floor(quotient);
  return {quotient - whole > T{0.5} ? whole + 1 : whole, rest};
}

/// Double has more than twice float32's bits, so rounding its result again changes nothing for
/// the basic operations.
double float_op(Op op, DType dtype, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Log2: return std::log2(a);
    case Op::Log10: return std::log10(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    case Op::Max: return std::isnan(a) || a > b ? a : b;
    case Op::Min: return std::isnan(a) || a < b ? a : b;
    case Op::CopySign: return std::copysign(a, b);
    default: break;
  }
  // clang-format on
  const std::pair<double, double> parts =
      dtype == DType::Float64
          ? divmod(a, b)
          : std::pair<double, double>(divmod(static_cast<float>(a), static_cast<float>(b)));
  return op == Op::FloorDiv ? parts.first : parts.second;
}

__extension__ using Wide = __int128;

Wide wide(DType dtype, Bits bits) {
  return is_signed(dtype) ? Wide{bits_to_int(dtype, bits)} : Wide{bits};
}

Wide power(Wide base, Wide exponent) {
  if (exponent < 0) {
    if (base == -1) return exponent % 2 == 0 ? 1 : -1;
    return base == 1 ? 1 : 0;
  }
  Bits result = 1;
  for (auto square = static_cast<Bits>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return result;
}

Wide integer_op(Op op, DType dtype, Wide a, Wide b) {
  const bool shifts_out = b < 0 || b >= 8 * static_cast<Wide>(itemsize(dtype));
  const auto floor_quotient = [&] { return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return a < 0 ? -a : a;
    case Op::Not: return dtype == DType::Bool ? 1 - a : ~a;
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return Wide{static_cast<Bits>(a) * static_cast<Bits>(b)};
    case Op::FloorDiv: return b == 0 ? 0 : floor_quotient();
    case Op::Remainder: return b == 0 ? 0 : a - (floor_quotient() * b);
    case Op::Pow: return power(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Min: return std::min(a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return shifts_out ? 0 : Wide{static_cast<Bits>(a) << static_cast<int>(b)};
    case Op::ShiftRight: return a >> (shifts_out ? 127 : static_cast<int>(b));
    default: throw std::logic_error("the reference lacks an integer op");
  }
  // clang-format on
}

Bits cast(DType from, DType to, Bits bits) {
  if (is_float(from)) return bits_from_double(to, bits_to_double(from, bits));
  if (from == DType::UInt64 && is_float(to) && static_cast<std::int64_t>(bits) < 0) {
    const auto half = static_cast<std::int64_t>((bits >> 1) | (bits & 1));
    return bits_from_double(to, 2 * bits_to_double(to, bits_from_int(to, half)));
  }
  return bits_from_int(to, bits_to_int(from, bits));
}

template <class T>
Bits compare(Op op, T a, T b) {
  if (op == Op::Equal || op == Op::NotEqual) return (a == b) == (op == Op::Equal) ? 1 : 0;
  return (op == Op::Less ? a < b : a <= b) ? 1 : 0;
}

Bits element(Op op, DType operand, DType result, Bits a, Bits b) {
  if (op == Op::Cast) return cast(operand, result, a);
  if (op == Op::Bitcast) return a;
  const bool compares = info(op).yields == ir::Yields::Bool;
  if (is_float(operand)) {
    const double x = bits_to_double(operand, a);
    const double y = bits_to_double(operand, b);
    return compares ? compare(op, x, y) : bits_from_double(result, float_op(op, operand, x, y));
  }
  if (compares) return compare(op, wide(operand, a), wide(operand, b));
  const Wide value = integer_op(op, operand, wide(operand, a), wide(operand, b));
  return bits_from_int(result, static_cast<std::int64_t>(value));
}

/// One element of a reduction or a product.
class Total {
 public:
  Total(Op op, DType dtype) : op_(op), dtype_(dtype), real_(op == Op::Mul ? 1 : 0) {}

  void add(Bits term) {
    const long double value = bits_to_double(dtype_, term);
    real_ = op_ == Op::Mul ? real_ * value : real_ + value;
    bits_ = is_empty_ ? term : element(op_, dtype_, dtype_, term, bits_);
    is_empty_ = false;
  }
  void add_product(Bits a, Bits b) {
    if (is_float(dtype_)) {
      real_ += static_cast<long double>(bits_to_double(dtype_, a)) * bits_to_double(dtype_, b);
    } else {
      add(element(Op::Mul, dtype_, dtype_, a, b));
    }
  }
  [[nodiscard]] Bits result() const {
    const bool is_real = is_float(dtype_) && (op_ == Op::Add || op_ == Op::Mul);
    return is_real || is_empty_ ? bits_from_double(dtype_, static_cast<double>(real_)) : bits_;
  }

 private:
  Op op_;
  DType dtype_;
  long double real_;
  Bits bits_ = 0;
  bool is_empty_ = true;
};

IntVector strides_of(Ints shape) {
  IntVector strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Calls `visit` with the offset, in an array of `shape`, of each element that `ranges` take.
void each_in_ranges(Ints shape, Ints ranges, const std::function<void(std::int64_t)>& visit) {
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

Values view(const Node& node, Ints from, const Values& source) {
  if (node.op == Op::Reshape) return source;
  Values result;
  const auto take = [&](std::int64_t at) {
    result.push_back(source.at(static_cast<std::size_t>(at)));
  };
  if (node.op == Op::Slice) {
    each_in_ranges(from, node.attributes, take);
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
  each_offset(node.shape, strides, 0, take);
  return result;
}

Values assemble(const Graph& graph, const Node& node, std::span<const Values> earlier) {
  Values result = earlier[index(node.operands[0])];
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

Values reduce(const Node& node, Ints from, const Values& source) {
  std::vector totals(static_cast<std::size_t>(node.size()), Total(combiner(node.op), node.dtype));
  IntVector strides = strides_of(node.shape);
  for (const std::int64_t axis : node.attributes) strides[static_cast<std::size_t>(axis)] = 0;
  auto next = source.begin();
  each_offset(from, strides, 0,
              [&](std::int64_t at) { totals.at(static_cast<std::size_t>(at)).add(*next++); });
  Values result;
  for (const Total& total : totals) result.push_back(total.result());
  return result;
}

Values multiply(const Node& node, std::size_t k, const Values& a, const Values& b) {
  const auto n = static_cast<std::size_t>(node.shape.back());
  const auto m = static_cast<std::size_t>(node.shape[node.shape.size() - 2]);
  Values result(static_cast<std::size_t>(node.size()));
  for (std::size_t at = 0; at < result.size(); ++at) {
    Total total(Op::Add, node.dtype);
    const std::size_t row = at / n;
    for (std::size_t i = 0; i < k; ++i) {
      total.add_product(a[(row * k) + i], b[(((row / m * k) + i) * n) + (at % n)]);
    }
    result[at] = total.result();
  }
  return result;
}

Values index_rows(const Graph& graph, const Node& node, std::span<const Values> earlier) {
  const Ints shape = graph[node.operands[0]].shape;
  const Ints picks = graph[node.operands[1]].shape;
  const Values& array = earlier[index(node.operands[0])];
  const Values& indices = earlier[index(node.operands[1])];
  const auto n = static_cast<std::size_t>(shape[picks.size() - 1]);
  const auto width = static_cast<std::size_t>(ir::element_count(shape.subspan(picks.size())));
  Values result = node.op == Op::Gather ? Values(indices.size() * width) : array;
  for (std::size_t pick = 0; pick < indices.size(); ++pick) {
    if (indices[pick] >= n) continue;
    const std::size_t row = (pick / static_cast<std::size_t>(picks.back()) * n) + indices[pick];
    for (std::size_t i = 0; i < width; ++i) {
      if (node.op == Op::Gather) {
        result[(pick * width) + i] = array[(row * width) + i];
        continue;
      }
      const Bits given = earlier[index(node.operands[2])][(pick * width) + i];
      Bits& held = result[(row * width) + i];
      held = node.attributes[0] == ir::kScatterSet
                 ? given
                 : element(Op::Add, node.dtype, node.dtype, held, given);
    }
  }
  return result;
}

/// Part `which` of `count` equal parts.
Values part_of(const Values& all, std::int64_t which, std::int64_t count) {
  const std::int64_t size = std::ssize(all) / count;
  return {all.begin() + (which * size), all.begin() + ((which + 1) * size)};
}

/// The results of a loop, or of one lane of it. Rows that did not run are NaN, or else large.
std::vector<Values> run_rounds(const ir::Loop& loop, const std::vector<Values>& operands) {
  const auto [length, carries, stacks, is_reversed, is_conditional] = loop.form;
  std::int64_t trips = 0;
  for (const Bits bits : operands[0]) trips = std::max(trips, static_cast<std::int64_t>(bits));
  trips = std::min(trips, length);
  std::vector<Values> results;
  for (std::size_t i = 0; i < loop.result_count(); ++i) {
    const Node output = loop.body[loop.body.outputs()[i]];
    const Bits junk = is_float(output.dtype) ? bits_from_double(output.dtype, std::nan(""))
                                             : bits_from_int(output.dtype, 123456789);
    results.push_back(i < carries ? operands[1 + i]
                                  : Values(static_cast<std::size_t>(length * output.size()), junk));
  }
  std::vector<Values> inputs = operands;
  for (std::int64_t done = 0; done < trips; ++done) {
    if (is_conditional && std::ranges::count(results[0], 1) == 0) break;
    const std::int64_t round = is_reversed ? trips - 1 - done : done;
    inputs[0] = {static_cast<Bits>(round)};
    for (std::size_t i = 1; i <= carries + stacks; ++i) {
      inputs[i] = i <= carries ? results[i - 1] : part_of(operands[i], round, length);
    }
    const std::vector<Values> outputs = run(loop.body, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::int64_t at = i < carries ? 0 : round * std::ssize(outputs[i]);
      std::ranges::copy(outputs[i], results[i].begin() + at);
    }
  }
  return results;
}

/// All the results, one after another.
Values run_loop(const ir::Loop& loop, std::span<const Values> earlier) {
  std::vector<Values> results(loop.result_count());
  const std::int64_t lanes = loop.lanes ? loop.lanes->count : 1;
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    std::vector<Values> operands;
    for (const ir::NodeId id : loop.operands()) {
      const bool is_laned = loop.lanes && loop.lanes->is_laned[operands.size()];
      operands.push_back(is_laned ? part_of(earlier[index(id)], lane, lanes) : earlier[index(id)]);
    }
    const std::vector<Values> own = run_rounds(loop, operands);
    for (std::size_t i = 0; i < own.size(); ++i) {
      results[i].insert(results[i].end(), own[i].begin(), own[i].end());
    }
  }
  Values all;
  for (const Values& result : results) all.insert(all.end(), result.begin(), result.end());
  return all;
}

Values loop_result(const ir::Loop& loop, const Node& result, const Values& all) {
  auto first = all.begin();
  for (std::size_t i = 0; std::cmp_less(i, result.attributes[0]); ++i) {
    first += ir::element_count(loop.result_type(i).shape);
  }
  return {first, first + result.size()};
}

}  // namespace

void each_offset(Ints shape, Ints strides, std::int64_t base,
                 const std::function<void(std::int64_t)>& visit) {
  IntVector at(shape.size());
  for (std::int64_t left = ir::element_count(shape); left > 0; --left) {
    visit(base);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      base += strides[axis];
      if (++at[axis] < shape[axis]) break;
      base -= strides[axis] * std::exchange(at[axis], 0);
    }
  }
}

Values compute(const Graph& graph, ir::NodeId id, std::span<const Values> earlier) {
  const Node node = graph[id];
  Values result(static_cast<std::size_t>(node.size()));
  if (node.op == Op::Constant) return {static_cast<Bits>(node.attributes[0])};
  if (node.op == Op::Parameter) return result;
  if (node.op == Op::Iota) {
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = i;
    return result;
  }
  const Node first = graph[node.operands.front()];
  const Values& a = earlier[index(node.operands.front())];
  const Values& b = earlier[index(node.operands.back())];
  switch (info(node.op).op_class) {
    case ir::OpClass::Elementwise:
      for (std::size_t i = 0; i < result.size(); ++i) {
        if (node.op == Op::Select) {
          result[i] = a[i] != 0 ? earlier[index(node.operands[1])][i] : b[i];
        } else {
          result[i] = element(node.op, first.dtype, node.dtype, a[i], b[i]);
        }
      }
      return result;
    case ir::OpClass::View:
      return view(node, first.shape, a);
    case ir::OpClass::Assembly:
      return assemble(graph, node, earlier);
    case ir::OpClass::Reduction:
      return reduce(node, first.shape, a);
    case ir::OpClass::Contraction:
      return multiply(node, static_cast<std::size_t>(first.shape.back()), a, b);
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

std::vector<Values> run(const Graph& graph, std::span<const Values> inputs) {
  // What is left of a draft is dead, and may hold a loop that never ends.
  std::vector<bool> live(graph.size());
  for (const ir::NodeId id : graph.outputs()) live[index(id)] = true;
  for (std::size_t i = graph.size(); i-- > 0;) {
    if (!live[i]) continue;
    for (const ir::NodeId id : graph[static_cast<ir::NodeId>(i)].operands) live[index(id)] = true;
  }
  std::vector<Values> values(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const auto id = static_cast<ir::NodeId>(i);
    if (!live[i]) continue;
    values[i] = graph[id].op == Op::Input
                    ? inputs[static_cast<std::size_t>(graph[id].attributes[0])]
                    : compute(graph, id, values);
  }
  std::vector<Values> outputs;
  for (const ir::NodeId id : graph.outputs()) outputs.push_back(values[index(id)]);
  return outputs;
}

}  // namespace hotfuse::reference
