// The instructions that only compute. Integers of 8 and 16 bits are extended to 32, and 16-bit
// floats to float64, where one operation and a second rounding give the correct result. The
// .approx forms are as exact as the host's library.

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "standins/common/half.hpp"
#include "standins/cuda/ptx/lanewise.hpp"

namespace standin::ptx {
namespace {

using Registers = std::array<Register, 3>;

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

/// The lowest `count` bits.
template <class U>
U low_bits(uint32_t count) {
  return count >= kBits<U> ? ~U{0} : (U{1} << count) - 1;
}

template <class T>
T shift_right(T x, uint32_t by) {
  return by < kBits<T> ? x >> by : x >> (kBits<T> - 1) >> 1;
}

/// Float32 arithmetic gives one NaN, whatever the payloads of its operands.
float canonical(float x) { return x != x ? std::bit_cast<float>(0x7fffffffU) : x; }
double canonical(double x) { return x; }

/// Of a NaN and a number the number, and -0 is below +0.
template <class F>
F lesser(F x, F y) {
  return std::isnan(y) || x < y || (x == y && std::signbit(x)) ? x : y;
}

/// The low `bits` of the result are the conversion, which saturates.
uint64_t saturate(double x, uint32_t bits, bool is_signed) {
  const uint64_t most = low_bits<uint64_t>(bits - (is_signed ? 1 : 0));
  if (x >= static_cast<double>(most)) return most;
  if (!is_signed) return x > 0 ? static_cast<uint64_t>(x) : 0;
  return x > -static_cast<double>(most) - 1 ? static_cast<int64_t>(x) : ~most;
}

uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  const uint64_t bytes = uint64_t{b} << 32 | a;
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> (4 * i), byte = bytes >> (8 * (selector & 7)) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << (8 * i);
  }
  return result;
}

class Arithmetic {
 public:
  Arithmetic(Builder& builder, Statement& statement)
      : builder_(builder), statement_(statement), opcode_(statement.opcode) {}

  void decode() {
    const Type type = statement_.take_type();
    if (statement_.operands.size() < 2) unknown_instruction();
    if (opcode_ != "setp" && !operand(0).second.empty()) unknown_instruction();
    if (opcode_ == "cvt") return convert(type, statement_.take_type());
    if (type.bits == 8) unknown_instruction();
    if (opcode_ == "mov") return move(type);
    if (opcode_ == "selp") {
      statement_.expect(4);
      const Register x = in(1, type), y = in(2, type);
      return out(type, select(in(3, kPredicate), x, y));
    }
    if (opcode_ == "set") return set(type, statement_.take_type());
    if (opcode_ == "setp") return set_predicate(type);
    if (type.is_float() && type.bits / (type.packed ? 2 : 1) == 16) {
      builder_.require_target(type.kind == Type::kBFloat ? 80 : 53);
    }
    if (!type.packed) {
      result_ = type;
      const Register value = scalar(type, [&](size_t i) { return in(i, type); });
      return out(result_, value);
    }
    const Type half{type.kind, type.bits / 2};
    const std::vector<std::string_view> modifiers = statement_.modifiers;
    const Register low = scalar(half, [&](size_t i) { return part(in(i, type), 0); });
    statement_.modifiers = modifiers;
    const Register high = scalar(half, [&](size_t i) { return part(in(i, type), half.bits); });
    out(type, join(low, high, half.bits));
  }

 private:
  template <class... Arguments>
  Register each(Arguments... arguments) {
    return ptx::each(builder_, arguments...);
  }
  bool is(std::string_view opcode) const { return opcode_ == opcode; }
  const Operand& operand(size_t index) const {
    if (index >= statement_.operands.size()) refuse(kInvalidPtx, "an operand is missing");
    return statement_.operands[index];
  }
  Register in(size_t index, Type type) { return builder_.source(operand(index), type); }
  void out(Type type, Register value) {
    builder_.assign(builder_.destination(operand(0), type), value);
  }
  Register word(uint32_t value) { return builder_.constant(value); }

  /// The 32 bits from `first` up.
  Register part(Register x, uint32_t first) {
    if (x.wide()) {
      return each([](uint64_t a, uint32_t by) { return static_cast<uint32_t>(a >> (by & 63)); }, x,
                  word(first));
    }
    return first == 0 ? x : each([](uint32_t a) { return a >> 16; }, x);
  }

  Register join(Register low, Register high, unsigned bits) {
    if (bits == 16)
      return each([](uint32_t a, uint32_t b) { return (a & 0xffff) | b << 16; }, low, high);
    return each([](uint32_t a, uint32_t b) { return a | uint64_t{b} << 32; }, low, high);
  }

  Register select(Register p, Register x, Register y) {
    if (x.wide())
      return each([](int c, uint64_t a, uint64_t b) { return c != 0 ? a : b; }, p, x, y);
    return each([](uint32_t c, uint32_t a, uint32_t b) { return c != 0 ? a : b; }, p, x, y);
  }

  /// The value of that type in the low bits of x, extended to 32 or 64 bits.
  Register extend(Register x, Type type, unsigned bits = 32) {
    if (type.bits == 64) return x;
    if (x.wide()) x = part(x, 0);
    if (type.bits == 8 || type.bits == 16) {
      const Register spare = word(32 - type.bits);
      x = type.is_signed()
              ? each([](int32_t a, uint32_t n) { return a << (n & 31) >> (n & 31); }, x, spare)
              : each([](uint32_t a, uint32_t n) { return a << (n & 31) >> (n & 31); }, x, spare);
    }
    if (bits < 64) return x;
    return type.is_signed() ? each([](int32_t a) { return int64_t{a}; }, x)
                            : each([](uint32_t a) { return uint64_t{a}; }, x);
  }

  /// Calls `body` with a zero of the C++ type that holds an extended integer.
  template <class Body>
  Register by_integer(Type type, Body body) {
    if (type.bits == 64) return type.is_signed() ? body(int64_t{}) : body(uint64_t{});
    return type.is_signed() ? body(int32_t{}) : body(uint32_t{});
  }

  void move(Type type) {
    statement_.expect(2);
    const std::vector<Operand>&to = operand(0).elements, &from = operand(1).elements;
    const size_t count = to.size() + from.size();
    if (count == 0) return out(type, in(1, type));
    const Type piece{Type::kBits, static_cast<unsigned>(type.bits / count)};
    if (type.kind != Type::kBits || (piece.bits != 16 && piece.bits != 32)) unknown_instruction();
    if (from.empty()) {
      const Register whole = in(1, type);
      for (size_t i = 0; i < count; ++i) {
        const Register element = builder_.destination(to[i], piece);
        builder_.assign(element, part(whole, i * piece.bits));
      }
      return;
    }
    std::vector<Register> pieces;
    for (const Operand& element : from) pieces.push_back(builder_.source(element, piece));
    for (unsigned bits = piece.bits; pieces.size() > 1; bits *= 2) {
      for (size_t i = 0; 2 * i < pieces.size(); ++i) {
        pieces[i] = join(pieces[2 * i], pieces[2 * i + 1], bits);
      }
      pieces.resize(pieces.size() / 2);
    }
    out(type, pieces[0]);
  }

  /// `read` gives an operand that has the instruction's own type.
  template <class Read>
  Register scalar(Type type, Read read) {
    const size_t count = statement_.operands.size() - 1;
    const bool adds_wide = is("mad") && std::ranges::count(statement_.modifiers, "wide") != 0;
    const size_t typed = is("shl") || is("shr") || is("bfe") ? 1 : is("bfi") || adds_wide ? 2 : 3;
    Registers x;
    for (size_t i = 0; i < std::min(count, typed); ++i) x[i] = read(i + 1);
    return type.is_float() ? on_floats(type, x) : on_integers(type, x);
  }

  /// Whether this is that opcode, which then must have that many sources.
  bool is(std::string_view opcode, size_t sources) const {
    if (is(opcode)) statement_.expect(sources + 1);
    return is(opcode);
  }

  Register add(Register a, Register b) {
    if (a.wide()) return each([](uint64_t x, uint64_t y) { return x + y; }, a, b);
    return each([](uint32_t x, uint32_t y) { return x + y; }, a, b);
  }

  Register multiply(Type type, Register a, Register b) {
    const std::string_view mode = statement_.take_any({"lo", "hi", "wide"});
    if (mode.empty() || (mode == "wide" && type.bits == 64)) unknown_instruction();
    if (mode == "hi" && type.bits == 64) {
      if (type.is_signed()) {
        return each(
            [](int64_t x, int64_t y) { return static_cast<int64_t>(__int128_t{x} * y >> 64); }, a,
            b);
      }
      return each(
          [](uint64_t x, uint64_t y) { return static_cast<uint64_t>(__uint128_t{x} * y >> 64); }, a,
          b);
    }
    if (mode != "lo") {
      a = extend(a, type, 2 * type.bits);
      b = extend(b, type, 2 * type.bits);
    }
    if (mode == "wide") result_.bits *= 2;
    const Register product = a.wide() ? each([](uint64_t x, uint64_t y) { return x * y; }, a, b)
                                      : each([](uint32_t x, uint32_t y) { return x * y; }, a, b);
    return mode == "hi" ? part(product, type.bits) : product;
  }

  Register on_integers(Type type, const Registers& x) {
    if (type.kind == Type::kPredicate && !is("and") && !is("or") && !is("xor") && !is("not")) {
      unknown_instruction();
    }
    if (is("add", 2)) return add(x[0], x[1]);
    if (is("mul", 2)) return multiply(type, x[0], x[1]);
    if (is("mad", 3)) {
      const Register product = multiply(type, x[0], x[1]);
      return add(product, in(3, result_));
    }
    if (type.bits == 32) {
      if (const auto result = on_words(type, x)) return *result;
    }
    const auto result = type.bits == 64 ? on_bits<uint64_t>(x) : on_bits<uint32_t>(x);
    if (result) return *result;
    return by_integer(type, [&](auto zero) { return on_values<decltype(zero)>(type, x); });
  }

  /// Those whose low bits depend on no sign and no higher bit, and those with no narrow form.
  template <class U>
  std::optional<Register> on_bits(const Registers& x) {
    if (is("sub", 2)) return each([](U a, U b) { return a - b; }, x[0], x[1]);
    if (is("neg", 1)) return each([](U a) { return -a; }, x[0]);
    if (is("and", 2)) return each([](U a, U b) { return a & b; }, x[0], x[1]);
    if (is("or", 2)) return each([](U a, U b) { return a | b; }, x[0], x[1]);
    if (is("xor", 2)) return each([](U a, U b) { return a ^ b; }, x[0], x[1]);
    if (is("not", 1)) return each([](U a) { return ~a; }, x[0]);
    if (is("shl", 2)) {
      return each([](U a, uint32_t by) { return by < kBits<U> ? a << by : 0; }, x[0], in(2, kWord));
    }
    if (result_.bits < 32) return std::nullopt;
    if (is("bfi", 4)) {
      const Register start = each([](uint32_t a) { return a & 0xff; }, in(3, kWord));
      const auto shifted = [](U a, uint32_t by) { return by < kBits<U> ? a << by : 0; };
      const Register ones = each([](uint32_t n) { return low_bits<U>(n & 0xff); }, in(4, kWord));
      const Register mask = each(shifted, ones, start), field = each(shifted, x[0], start);
      return each([](U a, U b, U m) { return (a & m) | (b & ~m); }, field, x[1], mask);
    }
    if (is("brev", 1)) {
      return each(
          [](U a) {
            U result = 0;
            for (uint32_t i = 0; i < kBits<U>; ++i) result = result << 1 | (a >> i & 1);
            return result;
          },
          x[0]);
    }
    if (!is("popc", 1) && !is("clz", 1)) return std::nullopt;
    result_ = kWord;
    return is("popc") ? each([](U a) { return std::popcount(a); }, x[0])
                      : each([](U a) { return std::countl_zero(a); }, x[0]);
  }

  /// Those that exist for 32 bits only.
  std::optional<Register> on_words(Type type, const Registers& x) {
    if (is("prmt", 3)) {
      return each([](uint32_t a, uint32_t b, uint32_t c) { return permute(a, b, c); }, x[0], x[1],
                  x[2]);
    }
    if (is("lop3", 4)) return look_up(x, literal(operand(4).name, false, kWord));
    if (is("dp4a", 3) || is("dp2a", 3)) return dot(type, statement_.take_type(), x);
    if (!is("shf", 3) && !is("szext", 2) && !is("bmsk", 2)) return std::nullopt;
    const std::string_view mode = statement_.take_any({"clamp", "wrap"});
    if (mode.empty()) unknown_instruction();
    const auto limited = [&](Register n) {
      return mode == "wrap" ? each([](uint32_t a) { return a & 31; }, n)
                            : each([](uint32_t a) { return std::min(a, 32U); }, n);
    };
    if (is("szext")) {
      const Register length = limited(x[1]);
      return type.is_signed() ? field<int32_t>(x[0], word(0), length)
                              : field<uint32_t>(x[0], word(0), length);
    }
    if (is("bmsk")) {
      const Register start = limited(x[0]), length = limited(x[1]);
      return each(
          [](uint32_t a, uint32_t n) { return low_bits<uint32_t>(a + n) & ~low_bits<uint32_t>(a); },
          start, length);
    }
    const bool left = statement_.take("l");
    if (!left && !statement_.take("r")) unknown_instruction();
    const Register both = join(x[0], x[1], 32), by = limited(x[2]);
    if (left) return part(each([](uint64_t a, uint32_t n) { return a << (n & 63); }, both, by), 32);
    return part(each([](uint64_t a, uint32_t n) { return a >> (n & 63); }, both, by), 0);
  }

  /// Bit 4a + 2b + c of the table is the result for those three bits.
  Register look_up(const Registers& x, uint64_t table, size_t depth = 0) {
    if (depth == 3) return word((table & 1) != 0 ? ~0U : 0);
    const Register set = look_up(x, table >> (4 >> depth), depth + 1);
    const Register clear = look_up(x, table, depth + 1);
    return each([](uint32_t m, uint32_t a, uint32_t b) { return (m & a) | (~m & b); }, x[depth],
                set, clear);
  }

  Register dot(Type left, Type right, const Registers& x) {
    const bool high = is("dp2a") && statement_.take_any({"lo", "hi"}) == "hi";
    left.bits = is("dp2a") ? 16 : 8;
    right.bits = 8;
    const auto element = [&](Register whole, Type type, uint32_t index) {
      const auto shifted = [](uint32_t a, uint32_t by) { return a >> (by & 31); };
      return extend(each(shifted, whole, word(index * type.bits)), type);
    };
    Register sum = x[2];
    for (uint32_t i = 0; i < 32 / left.bits; ++i) {
      const Register a = element(x[0], left, i), b = element(x[1], right, high ? i + 2 : i);
      sum = each([](uint32_t p, uint32_t q, uint32_t r) { return p * q + r; }, a, b, sum);
    }
    return sum;
  }

  template <class T>
  Register field(Register value, Register start, Register length) {
    return each(
        [](T a, uint32_t first, uint32_t count) -> T {
          count &= 0xff;
          if (count == 0) return 0;
          const uint32_t spare = kBits<T> - std::min(count, kBits<T>);
          return static_cast<T>(shift_right(a, first & 0xff) << spare) >> spare;
        },
        value, start, length);
  }

  template <class T>
  Register on_values(Type type, const Registers& x) {
    using U = std::make_unsigned_t<T>;
    constexpr bool kSigned = std::is_signed_v<T>;
    const Register a = extend(x[0], type);
    if (is("shr", 2))
      return each([](T p, uint32_t by) { return shift_right(p, by); }, a, in(2, kWord));
    if (is("bfe", 3)) return field<T>(a, in(2, kWord), in(3, kWord));
    if constexpr (kSigned) {
      if (is("abs", 1)) return each([](T p) { return p < 0 ? -static_cast<U>(p) : p; }, a);
    }
    if (is("bfind", 1)) {
      result_ = kWord;
      const Register zeros =
          each([](T p) { return std::countl_zero<U>(kSigned ? p ^ (p >> (kBits<T> - 1)) : p); }, a);
      const auto place = [](int n, int bits, int as_shift) {
        return n == bits ? -1 : as_shift != 0 ? n : bits - 1 - n;
      };
      return each(place, zeros, word(kBits<T>), word(statement_.take("shiftamt") ? 1 : 0));
    }
    if (statement_.operands.size() < 3) unknown_instruction();
    const Register b = extend(x[1], type);
    if (is("min", 2) || is("max", 2)) {
      const auto larger = [](T p, T q) { return std::max(p, q); };
      const Register result =
          is("min") ? each([](T p, T q) { return std::min(p, q); }, a, b) : each(larger, a, b);
      return statement_.take("relu") ? each(larger, result, builder_.constant(0, type.bits))
                                     : result;
    }
    // The result of a division by 0 is unspecified.
    if (is("div", 2)) {
      return each(
          [](T p, T q) -> T {
            return q == 0 ? ~T{0} : kSigned && q == ~T{0} ? -static_cast<U>(p) : p / q;
          },
          a, b);
    }
    if (is("rem", 2)) {
      return each([](T p, T q) -> T { return q == 0                  ? ~T{0}
                                             : kSigned && q == ~T{0} ? 0
                                                                     : p % q; },
                  a, b);
    }
    if (!is("sad", 3)) unknown_instruction();
    return each(
        [](T p, T q, U r) {
          return r + static_cast<U>(std::max(p, q)) - static_cast<U>(std::min(p, q));
        },
        a, b, x[2]);
  }

  Register widen(Register x, Type type) {
    if (type.bits == 64) return x;
    if (x.wide()) x = part(x, 0);
    if (type.bits == 32) return each([](float a) { return double{a}; }, x);
    if (type.kind == Type::kFloat) return each([](uint32_t a) { return Float16::widen(a); }, x);
    return each([](uint32_t a) { return BFloat16::widen(a); }, x);
  }

  Register narrow(Register x, Type type) {
    if (type.bits == 64) return x;
    if (type.bits == 32) return each([](double a) { return canonical(static_cast<float>(a)); }, x);
    if (type.kind == Type::kFloat)
      return each([](double a) { return uint32_t{Float16::narrow(a)}; }, x);
    return each([](double a) { return uint32_t{BFloat16::narrow(a)}; }, x);
  }

  Register flush(Register x) {
    if (x.wide()) return each([](double a) { return std::abs(a) < 0x1p-1022 ? a * 0 : a; }, x);
    return each([](float a) { return std::abs(a) < 0x1p-126F ? a * 0 : a; }, x);
  }

  Register clamp_to_unit(Register x) {
    if (x.wide()) return each([](double a) { return a > 0 ? std::min(a, 1.0) : 0; }, x);
    return each([](float a) { return a > 0 ? std::min(a, 1.0F) : 0; }, x);
  }

  /// Runs the steps that `emit` adds in a rounding mode such as "rm".
  template <class Emit>
  Register rounded(std::string_view mode, Emit emit) {
    if (mode != "rz" && mode != "rm" && mode != "rp") return emit();
    const LaneFunction set_mode = [](Row*, const Row* a, const Row*, const Row*) {
      std::fesetround(static_cast<int>(a->lane[0]));
    };
    builder_.compute(set_mode, 32,
                     word(mode == "rz"   ? FE_TOWARDZERO
                          : mode == "rm" ? FE_DOWNWARD
                                         : FE_UPWARD));
    const Register result = emit();
    builder_.compute(set_mode, 32, word(FE_TONEAREST));
    return result;
  }

  Register on_floats(Type type, Registers x) {
    if (is("testp", 1)) return classify(widen(x[0], type));
    const bool is_half = type.bits == 16;
    const bool flushes = !is_half && statement_.take("ftz");
    const std::string_view mode =
        is_half ? statement_.take_any({"rn"})
                : statement_.take_any({"rn", "rz", "rm", "rp", "approx", "full"});
    if (mode.empty() && (is("div") || is("sqrt") || is("rcp") || is("fma") || is("mad"))) {
      refuse(kInvalidPtx, "it needs a rounding modifier");
    }
    for (Register& value : x) {
      if (value.bits != 0 && is_half) value = widen(value, type);
      if (value.bits != 0 && flushes) value = flush(value);
    }
    Register result = rounded(mode, [&] {
      return type.bits == 32 ? on_reals<float>(x, mode) : on_reals<double>(x, mode);
    });
    if (flushes) result = flush(result);
    if (statement_.take("sat")) result = clamp_to_unit(result);
    return is_half ? narrow(result, type) : result;
  }

  template <class F>
  Register on_reals(const Registers& x, std::string_view mode) {
    if (is("add", 2)) return each([](F a, F b) { return canonical(a + b); }, x[0], x[1]);
    if (is("sub", 2)) return each([](F a, F b) { return canonical(a - b); }, x[0], x[1]);
    if (is("mul", 2)) return each([](F a, F b) { return canonical(a * b); }, x[0], x[1]);
    if (is("div", 2)) return each([](F a, F b) { return canonical(a / b); }, x[0], x[1]);
    if (is("fma", 3) || is("mad", 3)) {
      return each([](F a, F b, F c) { return canonical(std::fma(a, b, c)); }, x[0], x[1], x[2]);
    }
    if (is("sqrt", 1)) return each([](F a) { return canonical(std::sqrt(a)); }, x[0]);
    if (is("rcp", 1)) return each([](F a) { return canonical(1 / a); }, x[0]);
    if (mode == "approx") {
      if (is("rsqrt", 1)) return each([](F a) { return canonical(1 / std::sqrt(a)); }, x[0]);
      if (is("ex2", 1)) return each([](F a) { return canonical(std::exp2(a)); }, x[0]);
      if (is("lg2", 1)) return each([](F a) { return canonical(std::log2(a)); }, x[0]);
      if (is("sin", 1)) return each([](F a) { return canonical(std::sin(a)); }, x[0]);
      if (is("cos", 1)) return each([](F a) { return canonical(std::cos(a)); }, x[0]);
      if (is("tanh", 1)) return each([](F a) { return canonical(std::tanh(a)); }, x[0]);
    }
    if (!mode.empty()) unknown_instruction();
    if (is("neg", 1)) return each([](F a) { return -a; }, x[0]);
    if (is("abs", 1)) return each([](F a) { return std::abs(a); }, x[0]);
    if (is("copysign", 2)) return each([](F a, F b) { return std::copysign(b, a); }, x[0], x[1]);
    if (!is("min", 2) && !is("max", 2)) unknown_instruction();
    const Register result =
        is("min") ? each([](F a, F b) { return canonical(lesser(a, b)); }, x[0], x[1])
                  : each([](F a, F b) { return canonical(-lesser(-a, -b)); }, x[0], x[1]);
    if (!statement_.take("NaN")) return result;
    builder_.require_target(80);
    return each([](F a, F b, F c) { return std::isunordered(a, b) ? canonical(a + b) : c; }, x[0],
                x[1], result);
  }

  Register classify(Register x) {
    result_ = kPredicate;
    if (statement_.take("finite"))
      return each([](double a) -> bool { return std::isfinite(a); }, x);
    if (statement_.take("infinite")) return each([](double a) -> bool { return std::isinf(a); }, x);
    if (statement_.take("number")) return each([](double a) { return a == a; }, x);
    if (statement_.take("notanumber")) return each([](double a) { return a != a; }, x);
    unknown_instruction();
  }

  void convert(Type to, Type from) {
    const std::string_view mode = statement_.take_any({"rn", "rz", "rm", "rp"});
    if (from.packed || from.bits == 1 || to.bits == 1) unknown_instruction();
    const Type element{to.kind, to.packed ? to.bits / 2 : to.bits};
    const bool rounds = to.is_float() && (!from.is_float() || element.bits < from.bits);
    if (rounds == mode.empty() || (rounds && element.bits == 16 && mode != "rn"))
      unknown_instruction();
    if (to.packed || to.kind == Type::kBFloat || from.kind == Type::kBFloat)
      builder_.require_target(80);
    statement_.expect(to.packed ? 3 : 2);
    Register result = converted(element, from, mode, 1);
    if (to.packed) result = join(converted(element, from, mode, 2), result, 16);
    const Register destination = builder_.destination(operand(0), to, true);
    if (!to.is_float() && destination.bits > to.bits) result = extend(result, to, destination.bits);
    builder_.assign(destination, result);
  }

  Register converted(Type to, Type from, std::string_view mode, size_t index) {
    Register x = builder_.source(operand(index), from, true);
    if (!from.is_float() && !to.is_float()) {
      return to.bits > from.bits        ? extend(x, from, to.bits)
             : to.bits < 64 && x.wide() ? part(x, 0)
                                        : x;
    }
    if (!from.is_float()) {
      // The way through float64 would round twice.
      if (from.bits == 64 && to.kind == Type::kBFloat) unknown_instruction();
      x = extend(x, from);
      return rounded(mode, [&] {
        return by_integer(from, [&]<class T>(T /*zero*/) {
          return to.bits == 32 ? each([](T a) { return static_cast<float>(a); }, x)
                               : narrow(each([](T a) { return static_cast<double>(a); }, x), to);
        });
      });
    }
    const bool flushes = statement_.take("ftz"), saturates = statement_.take("sat");
    if (flushes && from.bits == 32) x = flush(x);
    x = widen(x, from);
    const std::string_view whole = statement_.take_any({"rni", "rzi", "rmi", "rpi"});
    if (whole == "rni") x = each([](double a) { return std::nearbyint(a); }, x);
    if (whole == "rzi") x = each([](double a) { return std::trunc(a); }, x);
    if (whole == "rmi") x = each([](double a) { return std::floor(a); }, x);
    if (whole == "rpi") x = each([](double a) { return std::ceil(a); }, x);
    if (to.is_float()) {
      if (saturates) x = clamp_to_unit(x);
      x = rounded(mode, [&] { return narrow(x, to); });
      return flushes && to.bits == 32 ? flush(x) : x;
    }
    if (whole.empty()) refuse(kInvalidPtx, "it needs a rounding modifier");
    const uint64_t for_nan = from.bits == 64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0;
    const auto to_integer = [](double a, int32_t bits, uint64_t nan) {
      return a != a ? nan : saturate(a, std::abs(bits), bits < 0);
    };
    return each(to_integer, x, word(to.is_signed() ? -to.bits : to.bits),
                builder_.constant(for_nan, 64));
  }

  template <class T>
  Register relate(std::string_view relation, Register a, Register b) {
    if (relation == "gt" || relation == "ge") std::swap(a, b);
    if (relation == "eq") return each([](T p, T q) { return p == q; }, a, b);
    if (relation == "lt" || relation == "gt") return each([](T p, T q) { return p < q; }, a, b);
    if (relation == "le" || relation == "ge") return each([](T p, T q) { return p <= q; }, a, b);
    if (relation == "ne") return each([](T p, T q) -> bool { return (p < q) | (p > q); }, a, b);
    if constexpr (std::is_floating_point_v<T>) {
      return each([](T p, T q) -> bool { return !std::isunordered(p, q); }, a, b);
    }
    unknown_instruction();
  }

  Register invert(Register p) {
    return each([](uint32_t a) { return ~a; }, p);
  }

  Register compare(Type type, Register a, Register b) {
    // Each relation that holds for NaN is the opposite of one that does not.
    constexpr std::string_view kOrdered[] = {"eq", "ne", "lt", "le", "gt", "ge", "num"};
    constexpr std::string_view kOpposite[] = {"neu", "equ", "geu", "gtu", "leu", "ltu", "nan"};
    constexpr std::string_view kUnsigned[] = {"eq", "ne", "lo", "ls", "hi", "hs", "num"};
    if (type.is_float() && type.bits == 32 && statement_.take("ftz")) {
      a = flush(a);
      b = flush(b);
    }
    if (type.bits == 16) {
      a = type.is_float() ? widen(a, type) : extend(a, type);
      b = type.is_float() ? widen(b, type) : extend(b, type);
    }
    for (size_t i = 0; i < std::size(kOrdered); ++i) {
      const bool inverts = type.is_float() && statement_.take(kOpposite[i]);
      if (!inverts && !statement_.take(kOrdered[i]) &&
          !(type.kind == Type::kUnsigned && statement_.take(kUnsigned[i]))) {
        continue;
      }
      if (!type.is_float()) {
        return by_integer(type,
                          [&](auto zero) { return relate<decltype(zero)>(kOrdered[i], a, b); });
      }
      const Register holds =
          a.wide() ? relate<double>(kOrdered[i], a, b) : relate<float>(kOrdered[i], a, b);
      return inverts ? invert(holds) : holds;
    }
    unknown_instruction();
  }

  void set_predicate(Type type) {
    statement_.expect(3);
    const Register a = in(1, type), b = in(2, type);
    const Type element{type.kind, type.packed ? type.bits / 2 : type.bits};
    if (!operand(0).second.empty()) {
      const std::vector<std::string_view> modifiers = statement_.modifiers;
      const Register second =
          type.packed ? compare(element, part(a, 16), part(b, 16)) : invert(compare(type, a, b));
      builder_.assign(builder_.destination({.name = operand(0).second}, kPredicate), second);
      statement_.modifiers = modifiers;
    }
    out(kPredicate, compare(element, a, b));
  }

  void set(Type to, Type from) {
    statement_.expect(3);
    if (to.bits != 32 || to.packed || from.packed) unknown_instruction();
    const Register a = in(1, from), b = in(2, from), holds = compare(from, a, b);
    out(to, to.is_float() ? select(holds, word(std::bit_cast<uint32_t>(1.0F)), word(0)) : holds);
  }

  Builder& builder_;
  Statement& statement_;
  std::string_view opcode_;
  Type result_;  ///< Of the destination, which a few opcodes change.
};

}  // namespace

void decode_arithmetic(Builder& builder, Statement& statement) {
  Arithmetic(builder, statement).decode();
}

}  // namespace standin::ptx
