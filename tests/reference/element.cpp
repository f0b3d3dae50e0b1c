#include "reference/element.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "reference/scalar.hpp"

namespace hotfuse::reference {
namespace {

using ir::Op;

constexpr double kLeastSlack = std::numeric_limits<double>::min();

/// The documented 4 ULP of a math function, and the reference's own rounding.
constexpr double kMathUlps = 5;

/// Sums are taken in blocks, so a longer one is allowed no more roundings than this.
constexpr double kMostRoundings = 512;

struct Format {
  double epsilon;
  double least;  ///< Subnormal.
  double most;
};

template <class T>
constexpr Format kFormatOf{std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::denorm_min(),
                           std::numeric_limits<T>::max()};

Format format_of(DType dtype) {
  if (dtype == DType::Float16) return {0x1p-10, 0x1p-24, 65504};
  if (dtype == DType::BFloat16) return {0x1p-7, 0x1p-133, 0x1.fep127};
  return dtype == DType::Float32 ? kFormatOf<float> : kFormatOf<double>;
}

Format accumulator_of(DType dtype) { return format_of(is_half(dtype) ? DType::Float32 : dtype); }

/// The numbers that an element may be.
struct Ball {
  Ball(double middle, double distance) : value(middle), radius(distance) {}
  Ball(DType dtype, Element x)
      : Ball(bits_to_double(dtype, x.bits), x.slack == kAnyZero ? 0 : x.slack) {}

  [[nodiscard]] bool holds_zero() const { return std::fabs(value) <= radius; }

  double value;
  double radius;
};

/// The least and the greatest that `x` may be, where -0 is less than 0.
std::array<Bits, 2> ends(DType dtype, Element x) {
  if (x.slack == 0) return {x.bits, x.bits};
  const Ball ball(dtype, x);
  return {bits_from_double(dtype, -(ball.radius - ball.value)),
          bits_from_double(dtype, ball.value + ball.radius)};
}

/// The slack with which `bits` covers `other`.
double slack_for(DType dtype, Bits bits, Bits other) {
  if (bits == other) return 0;
  if (!is_float(dtype)) return kUnknown;
  const double a = bits_to_double(dtype, bits);
  const double b = bits_to_double(dtype, other);
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b) ? 0 : kUnknown;
  return a == b ? kAnyZero : std::max(std::fabs(a - b), kLeastSlack);
}

/// Whether `op` has its extremes at the ends of its operands.
bool is_monotonic(Op op, DType result, Ball a, Ball b) {
  switch (op) {
    case Op::Cast:
      return result != DType::Bool || a.radius == 0 || !a.holds_zero();
    case Op::Equal:
    case Op::NotEqual:
      return a.radius + b.radius == 0 ||
             !(std::fabs(a.value - b.value) <= 2 * (a.radius + b.radius));
    case Op::Div:
    case Op::FloorDiv:
      return b.radius == 0 || !b.holds_zero();
    case Op::Pow:
      return a.value > a.radius || (b.radius == 0 && !a.holds_zero());
    case Op::Atan2:
      return !a.holds_zero() || b.value > b.radius;
    case Op::Tan:
      return std::fabs(std::cos(a.value)) > 2 * a.radius;
    case Op::Remainder:
    case Op::Bitcast:
      return a.radius + b.radius == 0;
    default:
      return true;
  }
}

/// What the slack of float operands makes of the result `bits`.
double carried(Op op, DType operand, DType result, Element a, Element b, Bits bits) {
  if (op == Op::Abs || op == Op::Sin || op == Op::Cos) return a.slack;
  if (op == Op::CopySign && a.slack > kAnyZero) {
    const Ball size(operand, a);
    return Ball(operand, b).holds_zero() ? (2 * std::fabs(size.value)) + a.slack : a.slack;
  }
  if (!is_monotonic(op, result, {operand, a}, {operand, b})) return kUnknown;
  const std::array<Bits, 2> firsts = ends(operand, a);
  const std::array<Bits, 2> seconds = ends(operand, b);
  const bool has_second = info(op).arity == 2 && b.slack != 0;
  double slack = 0;
  for (const Bits x : std::span(firsts).first(a.slack != 0 ? 2 : 1)) {
    for (const Bits y : std::span(seconds).first(has_second ? 2 : 1)) {
      slack = std::max(slack, slack_for(result, bits, scalar_op(op, operand, result, x, y)));
    }
  }
  return slack;
}

double with_math_error(DType dtype, Element result, Element operand) {
  const double size = std::fabs(bits_to_double(dtype, result.bits));
  const bool is_zero_of_zero = size == 0 && bits_to_double(dtype, operand.bits) == 0;
  if (operand.slack <= kAnyZero && result.slack <= kAnyZero &&
      (is_zero_of_zero || !std::isfinite(size))) {
    return result.slack;
  }
  const Format format = format_of(dtype);
  // The reference rounds both at the middle and at an end.
  const double ulps = (is_half(dtype) ? 1 : kMathUlps) + (result.slack > 0 ? 1 : 0);
  const double slack =
      result.slack + (ulps * ((format.epsilon * (size + result.slack)) + format.least));
  return size + slack <= format.most ? std::max(slack, kLeastSlack) : kUnknown;
}

/// An element for what is within `error` of `total` before it is rounded to `dtype`.
Element rounded(DType dtype, long double total, double error) {
  const auto at = [&](long double x) { return bits_from_double(dtype, static_cast<double>(x)); };
  const Bits bits = at(total);
  if (error == 0) return {bits, total == 0 ? kAnyZero : 0};
  return {bits, std::max(slack_for(dtype, bits, at(total - error)),
                         slack_for(dtype, bits, at(total + error)))};
}

/// Floats, and the greatest power of two up to 1 of which all the finite ones are multiples.
struct Balls {
  Balls(DType dtype, std::span<const Element> elements) {
    items.reserve(elements.size());
    for (const Element element : elements) {
      const double size = std::fabs(items.emplace_back(dtype, element).value);
      if (size == 0 || !std::isfinite(size)) continue;
      const auto bits = std::bit_cast<std::uint64_t>(size);
      const int zeros = std::min(std::countr_zero(bits), 52);
      grid = std::min(grid, static_cast<int>(bits >> 52) - 1075 + zeros);
    }
  }

  std::vector<Ball> items;
  int grid = 0;  ///< Its exponent.
};

/// A float sum of products.
class Sum {
 public:
  void add(Ball a, Ball b) {
    total_ += static_cast<long double>(a.value) * b.value;
    radii_ += a.radius + b.radius;
    if (std::isfinite(a.value) && std::isfinite(b.value)) {
      size_ += std::fabs(a.value * b.value);
      carried_ += (std::fabs(a.value) * b.radius) + (a.radius * (std::fabs(b.value) + b.radius));
    } else if (a.radius + b.radius > 0) {
      size_ = kUnknown;
    }
  }

  /// Each term is a multiple of `grid`. If the accumulator holds all such multiples up to the sum
  /// of their sizes, no order rounds.
  [[nodiscard]] Element result(DType dtype, std::size_t terms, double grid) const {
    const Format format = accumulator_of(dtype);
    const Bits bits = bits_from_double(dtype, static_cast<double>(total_));
    if (!std::isfinite(radii_)) return {bits, radii_};
    if (2 * (size_ + carried_) >= format.most) return {bits, kUnknown};
    if (!std::isfinite(total_)) return {bits};
    if (carried_ == 0 && (size_ == 0 || (grid >= format.least && size_ * format.epsilon < grid))) {
      return rounded(dtype, total_, 0);
    }
    const auto count = static_cast<double>(terms);
    const double roundings = std::min(count, kMostRoundings) + 1;
    return rounded(dtype, total_,
                   carried_ + (roundings * format.epsilon / 2 * (size_ + carried_)) +
                       std::max(count * format.least, kLeastSlack));
  }

 private:
  long double total_ = 0;
  double size_ = 0;
  double carried_ = 0;
  double radii_ = 0;
};

Element float_product(DType dtype, std::span<const Ball> terms) {
  long double total = 1;
  long double greatest = 1;
  long double above = 1;  // No order passes these two on its way.
  long double below = 1;
  double radii = 0;
  for (const Ball term : terms) {
    const double size = std::fabs(term.value);
    total *= term.value;
    greatest *= size + term.radius;
    radii += term.radius;
    if (std::isfinite(size)) above *= std::max(size + term.radius, 1.0);
    if (size > 0) below *= std::min(size, 1.0);
  }
  const Format format = accumulator_of(dtype);
  const Bits bits = bits_from_double(dtype, static_cast<double>(total));
  if (!std::isfinite(radii)) return {bits, radii};
  if (2 * above >= format.most || below * format.epsilon <= 2 * format.least)
    return {bits, kUnknown};
  if (!std::isfinite(total)) return {bits, radii > 0 ? kUnknown : 0};
  const long double rounding = greatest * format.epsilon * static_cast<double>(terms.size());
  return rounded(dtype, total, static_cast<double>(greatest - std::fabs(total) + rounding));
}

}  // namespace

Element apply(Op op, DType operand, DType result, Element a, Element b) {
  Element x{scalar_op(op, operand, result, a.bits, b.bits)};
  const double slacks = a.slack + b.slack;
  if (!is_float(operand)) return {x.bits, slacks};
  if ((op == Op::CopySign || op == Op::Bitcast) &&
      (b.slack == kUnknown || std::isnan(bits_to_double(operand, b.bits)))) {
    return {x.bits, kOpen};
  }
  if (!std::isfinite(slacks)) return {x.bits, slacks};
  if (slacks > 0) x.slack = carried(op, operand, result, a, b, x.bits);
  if (!info(op).exact) x.slack = with_math_error(result, x, {a.bits, std::max(a.slack, b.slack)});
  return x;
}

Element choose(DType dtype, Element condition, Element a, Element b) {
  if (condition.bits == 0) std::swap(a, b);
  if (condition.slack == 0) return a;
  if (std::isnan(condition.slack + a.slack + b.slack)) return {a.bits, kOpen};
  const double slack = std::max(a.slack, slack_for(dtype, a.bits, b.bits) + b.slack);
  return {a.bits, slack > kAnyZero ? std::max(slack, kLeastSlack) : slack};
}

Element combine(Op op, DType dtype, std::span<const Element> terms) {
  if (terms.empty()) return {bits_from_int(dtype, op == Op::Mul ? 1 : 0)};
  if (is_float(dtype) && (op == Op::Add || op == Op::Mul)) {
    const Balls balls(dtype, terms);
    if (op == Op::Mul) return float_product(dtype, balls.items);
    Sum sum;
    for (const Ball term : balls.items) sum.add(term, {1, 0});
    return sum.result(dtype, terms.size(), std::ldexp(1.0, balls.grid));
  }
  Element total = terms[0];
  for (const Element term : terms.subspan(1)) total = apply(op, dtype, dtype, term, total);
  // Which of 0 and -0 is the largest depends on the order.
  if (is_float(dtype) && total.slack == 0 && bits_to_double(dtype, total.bits) == 0) {
    total.slack = kAnyZero;
  }
  return total;
}

void multiply(DType dtype, std::size_t terms, std::span<const Element> rows,
              std::span<const Element> columns, std::span<Element> result) {
  auto next = result.begin();
  const auto for_each_pair = [&](const auto& product) {
    for (std::size_t row = 0; row < rows.size(); row += terms) {
      for (std::size_t at = 0; at < columns.size(); at += terms) *next++ = product(row, at);
    }
  };
  if (!is_float(dtype)) {
    for_each_pair([&](std::size_t row, std::size_t column) {
      Element total;
      for (std::size_t i = 0; i < terms; ++i) {
        total.bits += rows[row + i].bits * columns[column + i].bits;
        total.slack += rows[row + i].slack + columns[column + i].slack;
      }
      return Element{bits_from_int(dtype, static_cast<std::int64_t>(total.bits)), total.slack};
    });
    return;
  }
  const Balls a(dtype, rows);
  const Balls b(dtype, columns);
  const double grid = std::ldexp(1.0, a.grid + b.grid);
  for_each_pair([&](std::size_t row, std::size_t column) {
    Sum sum;
    for (std::size_t i = 0; i < terms; ++i) sum.add(a.items[row + i], b.items[column + i]);
    return sum.result(dtype, terms, grid);
  });
}

}  // namespace hotfuse::reference
