// The loops over elements, and the table of all loops.
#pragma once

#include "runtime/interpreter/chain_templates.hpp"
#include "runtime/interpreter/product_templates.hpp"

namespace hotfuse::runtime::interpreter {
namespace {  // Each instruction set has its own.

// clang-format off
template <Op kOp, class T>
T on_floats(T a, T b, T c) {
  constexpr bool kSingle = sizeof(T) == 4;
  [[maybe_unused]] const bool is_nan = __builtin_isnan(a) != 0;
  if constexpr (kOp == Op::Neg) return -a;
  if constexpr (kOp == Op::Add) return a + b;
  if constexpr (kOp == Op::Sub) return a - b;
  if constexpr (kOp == Op::Mul) return a * b;
  if constexpr (kOp == Op::Div) return a / b;
  if constexpr (kOp == Op::Fma) return fused(a, b, c);
  if constexpr (kOp == Op::Max) return ((a > b) | is_nan) ? a : b;
  if constexpr (kOp == Op::Min) return ((a < b) | is_nan) ? a : b;
  if constexpr (kOp == Op::Abs && kSingle)       return __builtin_fabsf(a);
  if constexpr (kOp == Op::Abs && !kSingle)      return __builtin_fabs(a);
  if constexpr (kOp == Op::CopySign && kSingle)  return __builtin_copysignf(a, b);
  if constexpr (kOp == Op::CopySign && !kSingle) return __builtin_copysign(a, b);
  if constexpr (kOp == Op::Sqrt && kSingle)      return __builtin_sqrtf(a);
  if constexpr (kOp == Op::Sqrt && !kSingle)     return __builtin_sqrt(a);
  if constexpr (kOp == Op::Floor && kSingle)     return __builtin_floorf(a);
  if constexpr (kOp == Op::Floor && !kSingle)    return __builtin_floor(a);
  if constexpr (kOp == Op::Ceil && kSingle)      return __builtin_ceilf(a);
  if constexpr (kOp == Op::Ceil && !kSingle)     return __builtin_ceil(a);
  if constexpr (kOp == Op::Trunc && kSingle)     return __builtin_truncf(a);
  if constexpr (kOp == Op::Trunc && !kSingle)    return __builtin_trunc(a);
  if constexpr (kOp == Op::Round && kSingle)     return __builtin_nearbyintf(a);
  if constexpr (kOp == Op::Round && !kSingle)    return __builtin_nearbyint(a);
}

/// The elements past the end of a block may hold anything, so no divisor or count may trap.
template <Op kOp, class T>
T on_integers(T a, T b) {
  const auto x = static_cast<Wrapping<T>>(a);
  const auto y = static_cast<Wrapping<T>>(b);
  [[maybe_unused]] const auto count = y & ((8 * sizeof(T)) - 1);
  [[maybe_unused]] const bool traps = b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1));
  if constexpr (kOp == Op::Neg)            return static_cast<T>(-x);
  if constexpr (kOp == Op::Not)            return static_cast<T>(~x);
  if constexpr (kOp == Op::Add)            return static_cast<T>(x + y);
  if constexpr (kOp == Op::Sub)            return static_cast<T>(x - y);
  if constexpr (kOp == Op::Mul)            return static_cast<T>(x * y);
  if constexpr (kOp == Op::And)            return static_cast<T>(x & y);
  if constexpr (kOp == Op::Or)             return static_cast<T>(x | y);
  if constexpr (kOp == Op::Xor)            return static_cast<T>(x ^ y);
  if constexpr (kOp == Op::ShiftLeft)      return static_cast<T>(x << static_cast<Wrapping<T>>(count));
  if constexpr (kOp == Op::ShiftRight)     return static_cast<T>(a >> static_cast<T>(count));
  if constexpr (kOp == Op::Max)            return a > b ? a : b;
  if constexpr (kOp == Op::Min)            return a < b ? a : b;
  if constexpr (kOp == Op::TruncDiv)       return static_cast<T>(traps ? x * y : static_cast<Wrapping<T>>(a / b));
  if constexpr (kOp == Op::TruncRemainder) return static_cast<T>(traps ? 0 : a % b);
}

template <Op kOp, class Out, class First, class T>
Out compute(First a, T b, T c) {
  if constexpr (kOp == Op::Cast)           return static_cast<Out>(a);
  else if constexpr (kOp == Op::Select)    return static_cast<T>((static_cast<T>(a) & (b ^ c)) ^ c);
  else if constexpr (kOp == Op::Equal)     return a == b ? -1 : 0;
  else if constexpr (kOp == Op::NotEqual)  return a != b ? -1 : 0;
  else if constexpr (kOp == Op::Less)      return a < b ? -1 : 0;
  else if constexpr (kOp == Op::LessEqual) return a <= b ? -1 : 0;
  else if constexpr (kIsFloat<T>)          return on_floats<kOp>(a, b, c);
  else                                     return on_integers<kOp>(a, b);
}
// clang-format on

template <Op kOp, class T, class Out = T, class First = T>
void map(std::byte* __restrict out, const Operand& a, const Operand& b, const Operand& c,
         int64_t chunks) {
  const Operand first = a;
  const Operand second = b;
  const Operand third = c;
  auto* result = reinterpret_cast<Out*>(out);
  for (int64_t chunk = 0; chunk < chunks; ++chunk, result += kChunk) {
    const auto* x = reinterpret_cast<const First*>(first.data + (chunk * first.step));
    const auto* y = reinterpret_cast<const T*>(second.data + (chunk * second.step));
    const auto* z = reinterpret_cast<const T*>(third.data + (chunk * third.step));
#pragma omp simd
    for (int i = 0; i < kChunk; ++i) result[i] = compute<kOp, Out>(x[i], y[i], z[i]);
  }
}

/// Calls `visit` with a value of the C++ type that holds `dtype` in a register.
template <class Visit>
auto with_type(DType dtype, Visit visit) {
  // clang-format off
  switch (dtype) {
    case DType::Int8:    return visit(std::int8_t{});
    case DType::Int16:   return visit(std::int16_t{});
    case DType::Int32:   return visit(std::int32_t{});
    case DType::Int64:   return visit(std::int64_t{});
    case DType::UInt8:   return visit(std::uint8_t{});
    case DType::Bool:
    case DType::UInt32:  return visit(std::uint32_t{});
    case DType::UInt64:  return visit(std::uint64_t{});
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    default:             return visit(std::uint16_t{});
  }
  // clang-format on
}

template <class T, class Out, Op... kOps>
MapLoop map_among(Op op) {
  MapLoop found = nullptr;
  ((found = op == kOps ? map<kOps, T, Out> : found), ...);
  return found;
}

template <class T>
MapLoop map_for(Op op, DType to) {
  using U = Signless<T>;
  if (op == Op::Select) return map<Op::Select, BitsOf<T>, BitsOf<T>, Mask>;
  if (op == Op::Cast) {
    return with_type(to, []<class Out>(Out) -> MapLoop {
      return map<Op::Cast, T, std::conditional_t<kIsFloat<T>, Out, Signless<Out>>>;
    });
  }
  if (const MapLoop loop = map_among<U, Mask, Op::Equal, Op::NotEqual>(op)) return loop;
  if (const MapLoop loop = map_among<T, Mask, Op::Less, Op::LessEqual>(op)) return loop;
  if (const MapLoop loop = map_among<U, U, Op::Neg, Op::Add, Op::Sub, Op::Mul>(op)) return loop;
  if constexpr (kIsFloat<T>) {
    return map_among<T, T, Op::Div, Op::Fma, Op::Abs, Op::CopySign, Op::Sqrt, Op::Floor, Op::Ceil,
                     Op::Trunc, Op::Round>(op);
  } else {
    const MapLoop loop = map_among<U, U, Op::Not, Op::And, Op::Or, Op::Xor, Op::ShiftLeft>(op);
    if (loop != nullptr) return loop;
    return map_among<T, T, Op::ShiftRight, Op::Max, Op::Min, Op::TruncDiv, Op::TruncRemainder>(op);
  }
}

/// Where the two types differ, one is a mask and the other a bool in memory.
template <class To, class From>
To moved(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else {
    return value == 0 ? 0 : (sizeof(To) == 1 ? 1 : -1);
  }
}

template <class To, class From = To>
void copy(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
          int64_t count) {
  auto* out = reinterpret_cast<To*>(to);
  const auto* in = reinterpret_cast<const From*>(from);
  if (to_stride == kSize<To> && from_stride == kSize<From>) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = moved<To>(in[i]);
  } else if (to_stride == kSize<To> && from_stride == 0) {
    const To value = moved<To>(*in);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = value;
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      *reinterpret_cast<To*>(to + (i * to_stride)) =
          moved<To>(*reinterpret_cast<const From*>(from + (i * from_stride)));
    }
  }
}

inline CopyLoop copy_for(DType dtype) {
  return with_type(dtype, []<class T>(T) -> CopyLoop { return copy<BitsOf<T>>; });
}

template <Op kOp, class T>
void fold(std::byte* __restrict running, const std::byte* a, const std::byte* b, int64_t count,
          int64_t width) {
  auto* sums = reinterpret_cast<T*>(running);
  const auto* x = reinterpret_cast<const T*>(a);
  const auto* y = reinterpret_cast<const T*>(b);
  const auto next = [&](int64_t i, T old) {
    if constexpr (kOp == Op::Fma) {
      return fused(x[i], y[i], old);
    } else {
      return compute<kOp, T>(x[i], old, old);
    }
  };
  if (width == 1) {
    T sum = *sums;
    for (int64_t i = 0; i < count; ++i) sum = next(i, sum);
    *sums = sum;
    return;
  }
  for (int64_t first = 0; first < count; first += width) {
    const int64_t length = count - first < width ? count - first : width;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) sums[i] = next(first + i, sums[i]);
  }
}

template <class T>
FoldLoop fold_for(Op op) {
  if (op == Op::Add) return fold<Op::Add, Signless<T>>;
  if (op == Op::Mul) return fold<Op::Mul, Signless<T>>;
  if (op == Op::Max) return fold<Op::Max, T>;
  if (op == Op::Min) return fold<Op::Min, T>;
  if constexpr (kIsFloat<T>) {
    if (op == Op::Fma) return fold<Op::Fma, T>;
  }
  return nullptr;
}

constexpr Loops kLoops{
    .map = [](Op op, DType from,
              DType to) { return with_type(from, [&]<class T>(T) { return map_for<T>(op, to); }); },
    .load = [](DType dtype) -> CopyLoop {
      return dtype == DType::Bool ? copy<Mask, std::uint8_t> : copy_for(dtype);
    },
    .store = [](DType dtype) -> CopyLoop {
      return dtype == DType::Bool ? copy<std::uint8_t, Mask> : copy_for(dtype);
    },
    .fold =
        [](Op op, DType dtype) {
          return with_type(dtype, [&]<class T>(T) { return fold_for<T>(op); });
        },
    .product = [](DType dtype) -> ProductLoop {
      if (dtype == DType::Float32) return product<float, 2 * kVectorBytes / 4>;
      return dtype == DType::Float64 ? product<double, 2 * kVectorBytes / 8> : nullptr;
    },
    .dots = [](DType dtype, std::uint32_t lanes) -> DotLoop {
      if (dtype == DType::Float32) return dots_for<float>(lanes);
      return dtype == DType::Float64 ? dots_for<double>(lanes) : nullptr;
    },
    .link =
        [](Op op, DType dtype, unsigned position) {
          return erased(with_type(dtype, [&]<class T>(T) { return link_for<T>(op, position); }));
        },
    .take = [] { return erased(take); },
    .keep = [] { return erased(keep); },
    .end = [] { return erased(end); },
    .chain = chain,
    .slice_bytes = kSliceBytes};

}  // namespace
}  // namespace hotfuse::runtime::interpreter
