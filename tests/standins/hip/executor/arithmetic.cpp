#include "standins/hip/executor/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <string>
#include <type_traits>

#include "standins/common/half.hpp"

namespace standin::amd {
namespace {

using Table = std::map<std::string, Operation, std::less<>>;

template <typename Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

/// One lane's operands.
struct Lane {
  Word a, b, c, sign;

  [[nodiscard]] int64_t extend(Word bits) const {
    return static_cast<int64_t>((bits ^ sign) - sign);
  }
  [[nodiscard]] int64_t signed_a() const { return extend(a); }
  [[nodiscard]] int64_t signed_b() const { return extend(b); }
  [[nodiscard]] unsigned width() const { return std::countr_zero(sign) + 1; }
};

/// Deduces which lane function gives bits and which a float.
template <typename Value>
Word bits_of(Value value) {
  if constexpr (std::is_integral_v<Value>) {
    return static_cast<Word>(value);
  } else {
    return std::bit_cast<BitsOf<Value>>(value);
  }
}

template <typename Float>
Float as(Word bits) {
  return std::bit_cast<Float>(static_cast<BitsOf<Float>>(bits));
}

template <typename Function>
void each_lane(Word* __restrict result, const Word* a, const Word* b, const Word* c, Widths widths,
               unsigned lanes) {
  const auto compute = [&](unsigned i) {
    result[i] = bits_of(Function{}(Lane{a[i], b[i], c[i], widths.sign})) & widths.mask;
  };
  if (lanes == 1) return compute(0);
  // A wave is a multiple of 32 lanes, and saying so spares the vectorised loop its remainder.
  for (unsigned i = 0; i < lanes / 32 * 32; ++i) compute(i);
}

template <typename Function>
void define(Table& table, std::string name, Function /*function*/) {
  table.emplace(std::move(name), each_lane<Function>);
}

/// A value that does not fit may give anything.
template <bool kSigned>
Word to_integer(double value) {
  if (std::isnan(value)) return 0;
  if constexpr (kSigned) {
    return static_cast<int64_t>(std::clamp(value, -0x1p63, 0x1p63 - 1024));
  }
  return static_cast<Word>(std::clamp(value, 0.0, 0x1p64 - 2048));
}

Word funnel_left(Word high, Word low, Word by, unsigned width) {
  return by == 0 ? high : (high << by) | (low >> (width - by));
}

// clang-format off
void define_integers(Table& t) {
  define(t, "add",      [](Lane x) { return x.a + x.b; });
  define(t, "sub",      [](Lane x) { return x.a - x.b; });
  define(t, "mul",      [](Lane x) { return x.a * x.b; });
  define(t, "and",      [](Lane x) { return x.a & x.b; });
  define(t, "or",       [](Lane x) { return x.a | x.b; });
  define(t, "xor",      [](Lane x) { return x.a ^ x.b; });
  define(t, "shl",      [](Lane x) { return x.b < x.width() ? x.a << x.b : kUndefined; });
  define(t, "lshr",     [](Lane x) { return x.b < x.width() ? x.a >> x.b : kUndefined; });
  define(t, "ashr",     [](Lane x) { return x.b < x.width() ? Word(x.signed_a() >> x.b) : kUndefined; });
  define(t, "udiv",     [](Lane x) { return x.b == 0 ? 0 : x.a / x.b; });
  define(t, "urem",     [](Lane x) { return x.b == 0 ? 0 : x.a % x.b; });
  define(t, "sdiv",     [](Lane x) -> Word {
    return x.b == 0 || x.signed_b() == -1 ? -x.a : x.signed_a() / x.signed_b(); });
  define(t, "srem",     [](Lane x) {
    return x.b == 0 || x.signed_b() == -1 ? 0 : x.signed_a() % x.signed_b(); });
  define(t, "trunc",    [](Lane x) { return x.a; });
  define(t, "sext",     [](Lane x) { return x.signed_a(); });
  define(t, "select",   [](Lane x) { return x.a != 0 ? x.b : x.c; });
  define(t, "icmp.eq",  [](Lane x) { return x.a == x.b; });
  define(t, "icmp.ne",  [](Lane x) { return x.a != x.b; });
  define(t, "icmp.ult", [](Lane x) { return x.a < x.b; });
  define(t, "icmp.ule", [](Lane x) { return x.a <= x.b; });
  define(t, "icmp.slt", [](Lane x) { return x.signed_a() < x.signed_b(); });
  define(t, "icmp.sle", [](Lane x) { return x.signed_a() <= x.signed_b(); });
  define(t, "llvm.umin",     [](Lane x) { return x.a < x.b ? x.a : x.b; });
  define(t, "llvm.umax",     [](Lane x) { return x.a < x.b ? x.b : x.a; });
  define(t, "llvm.smin",     [](Lane x) { return x.signed_a() < x.signed_b() ? x.a : x.b; });
  define(t, "llvm.smax",     [](Lane x) { return x.signed_a() < x.signed_b() ? x.b : x.a; });
  define(t, "llvm.abs",      [](Lane x) { return x.signed_a() < 0 ? -x.a : x.a; });
  define(t, "llvm.usub.sat", [](Lane x) { return x.a < x.b ? 0 : x.a - x.b; });
  define(t, "llvm.uadd.sat", [](Lane x) { return ((x.a + x.b) & low_bits(x.width())) < x.a ? ~Word{0} : x.a + x.b; });
  define(t, "llvm.ucmp",     [](Lane x) { return int{x.a > x.b} - int{x.a < x.b}; });
  define(t, "llvm.scmp",     [](Lane x) { return int{x.signed_a() > x.signed_b()} - int{x.signed_a() < x.signed_b()}; });
  define(t, "llvm.bswap",    [](Lane x) { return __builtin_bswap64(x.a) >> (64 - x.width()); });
  define(t, "llvm.cttz",     [](Lane x) { return std::min<unsigned>(std::countr_zero(x.a), x.width()); });
  define(t, "llvm.ctpop",    [](Lane x) { return std::popcount(x.a); });
  define(t, "llvm.ctlz",     [](Lane x) { return x.width() - std::bit_width(x.a); });
  define(t, "llvm.fshl",     [](Lane x) {
    return funnel_left(x.a, x.b, x.c % x.width(), x.width()); });
  define(t, "llvm.fshr",     [](Lane x) {
    const Word by = x.c % x.width();
    return by == 0 ? x.b : funnel_left(x.a, x.b, x.width() - by, x.width()); });
  // The rest are parts of larger instructions. "index" is a step of getelementptr.
  define(t, "index",    [](Lane x) { return x.a + (x.signed_b() * x.c); });
  define(t, "undefined.quotient", [](Lane x) {
    return x.b == 0 || (x.a == x.sign && x.signed_b() == -1); });
}

/// What needs no arithmetic in the type itself, and so serves float16 too.
template <Word kExponent>
void define_bit_operations(Table& t, const std::string& type) {
  define(t, "fneg" + type,          [](Lane x) { return x.a ^ x.sign; });
  define(t, "llvm.fabs" + type,     [](Lane x) { return x.a & ~x.sign; });
  define(t, "llvm.copysign" + type, [](Lane x) { return (x.a & ~x.sign) | (x.b & x.sign); });
  define(t, "flush" + type,         [](Lane x) { return (x.a & kExponent) == 0 ? x.a & x.sign : x.a; });
  // b has a bit for each class: two of NaN, then from minus infinity up to plus infinity.
  define(t, "llvm.is.fpclass" + type, [](Lane x) {
    constexpr Word kLeastNormal = kExponent & -kExponent;
    const Word size = x.a & ~x.sign;
    if (size > kExponent) return x.b >> ((size & (kLeastNormal / 2)) != 0 ? 1 : 0);
    const int rank = size == 0 ? 0 : size < kLeastNormal ? 1 : size < kExponent ? 2 : 3;
    return x.b >> (size == x.a ? 6 + rank : 5 - rank);
  });
}

template <typename F>
void define_floats(Table& t, const std::string& type) {
  define_bit_operations<sizeof(F) == 4 ? 0x7f800000 : Word{0x7ff} << 52>(t, type);
  define(t, "fadd" + type, [](Lane x) { return as<F>(x.a) + as<F>(x.b); });
  define(t, "fsub" + type, [](Lane x) { return as<F>(x.a) - as<F>(x.b); });
  define(t, "fmul" + type, [](Lane x) { return as<F>(x.a) * as<F>(x.b); });
  define(t, "fdiv" + type, [](Lane x) { return as<F>(x.a) / as<F>(x.b); });
  define(t, "llvm.fma" + type,       [](Lane x) { return std::fma(as<F>(x.a), as<F>(x.b), as<F>(x.c)); });
  define(t, "llvm.sqrt" + type,      [](Lane x) { return std::sqrt(as<F>(x.a)); });
  define(t, "llvm.floor" + type,     [](Lane x) { return std::floor(as<F>(x.a)); });
  define(t, "llvm.ceil" + type,      [](Lane x) { return std::ceil(as<F>(x.a)); });
  define(t, "llvm.trunc" + type,     [](Lane x) { return std::trunc(as<F>(x.a)); });
  define(t, "llvm.roundeven" + type, [](Lane x) { return std::nearbyint(as<F>(x.a)); });
  t["llvm.rint" + type] = t["llvm.nearbyint" + type] = t["llvm.roundeven" + type];
  define(t, "fcmp.oeq" + type, [](Lane x) { return as<F>(x.a) == as<F>(x.b); });
  define(t, "fcmp.une" + type, [](Lane x) { return as<F>(x.a) != as<F>(x.b); });
  define(t, "fcmp.olt" + type, [](Lane x) { return as<F>(x.a) < as<F>(x.b); });
  define(t, "fcmp.ole" + type, [](Lane x) { return as<F>(x.a) <= as<F>(x.b); });
  define(t, "fcmp.ult" + type, [](Lane x) { return !(as<F>(x.a) >= as<F>(x.b)); });
  define(t, "fcmp.ule" + type, [](Lane x) { return !(as<F>(x.a) > as<F>(x.b)); });
  define(t, "fcmp.one" + type, [](Lane x) { return std::islessgreater(as<F>(x.a), as<F>(x.b)); });
  define(t, "fcmp.ueq" + type, [](Lane x) { return !std::islessgreater(as<F>(x.a), as<F>(x.b)); });
  define(t, "fcmp.uno" + type, [](Lane x) { return std::isunordered(as<F>(x.a), as<F>(x.b)); });
  define(t, "fcmp.ord" + type, [](Lane x) { return !std::isunordered(as<F>(x.a), as<F>(x.b)); });
  define(t, "fptosi" + type,   [](Lane x) { return to_integer<true>(as<F>(x.a)); });
  define(t, "fptoui" + type,   [](Lane x) { return to_integer<false>(as<F>(x.a)); });
  define(t, "sitofp" + type,   [](Lane x) { return static_cast<F>(x.signed_a()); });
  define(t, "uitofp" + type,   [](Lane x) { return static_cast<F>(x.a); });
  define(t, "fpext.f16" + type,        [](Lane x) { return static_cast<F>(Float16::widen(x.a)); });
  define(t, "fptrunc" + type + ".f16", [](Lane x) { return Float16::narrow(as<F>(x.a)); });
}
// clang-format on

Table make_table() {
  Table table;
  define_integers(table);
  define_bit_operations<Float16::kInfinity>(table, ".f16");
  define_floats<float>(table, ".f32");
  define_floats<double>(table, ".f64");
  define(table, "fpext.f32.f64", [](Lane x) { return static_cast<double>(as<float>(x.a)); });
  define(table, "fptrunc.f64.f32", [](Lane x) { return static_cast<float>(as<double>(x.a)); });
  return table;
}

}  // namespace

Operation find_operation(std::string_view name) {
  static const Table& table = *new Table(make_table());
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace standin::amd
