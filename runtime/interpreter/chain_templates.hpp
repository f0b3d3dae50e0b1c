// The links of a chain. Each takes a slice in eight vector registers, as its arguments, and ends by
// calling the next link with its result, which the compiler makes a jump.
#pragma once

#include "runtime/interpreter/vector_templates.hpp"

namespace hotfuse::runtime::interpreter {
namespace {  // Each instruction set has its own.

template <class T>
using VectorOf = typename Row<T, kVectorBytes / sizeof(T)>::Vector;

using Raw = VectorOf<std::uint64_t>;

constexpr int64_t kSliceBytes = 8 * int64_t{kVectorBytes};

/// `offset` is that of the slice in a block, in bytes.
using LinkCode = void (*)(const Link* link, const Operand* values, std::byte* memory,
                          int64_t offset, Raw, Raw, Raw, Raw, Raw, Raw, Raw, Raw);

inline Link::Code erased(LinkCode code) { return reinterpret_cast<Link::Code>(code); }

/// Goes on with `result(i, vector i)` for the slice.
template <class Result>
[[gnu::always_inline]] inline void pass_on(const Link* link, const Operand* values,
                                           std::byte* memory, int64_t offset, Raw a, Raw b, Raw c,
                                           Raw d, Raw e, Raw f, Raw g, Raw h, Result result) {
  reinterpret_cast<LinkCode>(link[1].code)(link + 1, values, memory, offset, result(0, a),
                                           result(1, b), result(2, c), result(3, d), result(4, e),
                                           result(5, f), result(6, g), result(7, h));
}

[[gnu::always_inline]] inline Raw read(const std::byte* from, int64_t i) {
  Raw vector;
  __builtin_memcpy(&vector, from + (i * kVectorBytes), sizeof vector);
  return vector;
}

/// Calls `use` with a function that gives each vector of the operand's slice.
template <class Use>
[[gnu::always_inline]] inline void with_slice(const Operand& operand, int64_t offset, Use use) {
  if (operand.step == 0) return use([same = read(operand.data, 0)](int) { return same; });
  use([first = operand.data + offset](int i) { return read(first, i); });
}

// clang-format off
template <Op kOp, class T>
[[gnu::always_inline]] inline Raw on_vectors(Raw first, Raw second, Raw third) {
  using Word = BitsOf<T>;
  constexpr Word kTop = (8 * sizeof(T)) - 1;
  const auto a = reinterpret_cast<VectorOf<T>>(first);
  const auto b = reinterpret_cast<VectorOf<T>>(second);
  const auto bits = reinterpret_cast<VectorOf<Word>>(first);
  const auto raw = [](auto vector) { return reinterpret_cast<Raw>(vector); };
  if constexpr (kOp == Op::Neg)        return raw(-a);
  if constexpr (kOp == Op::Abs)        return raw(bits & static_cast<Word>(~(Word{1} << kTop)));
  if constexpr (kOp == Op::Add)        return raw(a + b);
  if constexpr (kOp == Op::Sub)        return raw(a - b);
  if constexpr (kOp == Op::Mul)        return raw(a * b);
  if constexpr (kOp == Op::Div)        return raw(a / b);
  if constexpr (kOp == Op::Fma)        return raw(Row<T, kVectorBytes / sizeof(T)>::fused_lanes(a, b, reinterpret_cast<VectorOf<T>>(third)));
  if constexpr (kOp == Op::Not)        return ~first;
  if constexpr (kOp == Op::And)        return first & second;
  if constexpr (kOp == Op::Or)         return first | second;
  if constexpr (kOp == Op::Xor)        return first ^ second;
  if constexpr (kOp == Op::ShiftLeft)  return raw(a << (b & T{kTop}));
  if constexpr (kOp == Op::ShiftRight) return raw(a >> (b & T{kTop}));
  if constexpr (kOp == Op::Equal)      return raw(a == b);
  if constexpr (kOp == Op::NotEqual)   return raw(a != b);
  if constexpr (kOp == Op::Less)       return raw(a < b);
  if constexpr (kOp == Op::LessEqual)  return raw(a <= b);
  if constexpr (kOp == Op::Select)     return (first & (second ^ third)) ^ third;
}
// clang-format on

/// The slice that it is given is operand `kPosition`.
template <Op kOp, class T, unsigned kPosition, class... Slice>
void link(const Link* self, const Operand* values, std::byte* memory, int64_t offset,
          Slice... slice) {
  const auto apply = [&](auto x, auto y) __attribute__((always_inline)) {
    pass_on(self, values, memory, offset, slice..., [&](int i, Raw given) {
      if constexpr (kPosition == 0) return on_vectors<kOp, T>(given, x(i), y(i));
      if constexpr (kPosition == 1) return on_vectors<kOp, T>(x(i), given, y(i));
      if constexpr (kPosition == 2) return on_vectors<kOp, T>(x(i), y(i), given);
    });
  };
  const auto none = [](int) { return Raw{}; };
  if constexpr (kOp == Op::Neg || kOp == Op::Abs || kOp == Op::Not) {
    apply(none, none);
  } else {
    with_slice(values[self->first], offset, [&](auto x) __attribute__((always_inline)) {
      if constexpr (kOp == Op::Fma || kOp == Op::Select) {
        with_slice(values[self->second], offset,
                   [&](auto y) __attribute__((always_inline)) { apply(x, y); });
      } else {
        apply(x, none);
      }
    });
  }
}

template <class... Slice>
void take(const Link* self, const Operand* values, std::byte* memory, int64_t offset,
          Slice... slice) {
  with_slice(values[self->first], offset, [&](auto x) __attribute__((always_inline)) {
    pass_on(self, values, memory, offset, slice..., [&](int i, Raw) { return x(i); });
  });
}

template <class... Slice>
void keep(const Link* self, const Operand* values, std::byte* memory, int64_t offset,
          Slice... slice) {
  std::byte* to = memory + self->first + offset;
  pass_on(self, values, memory, offset, slice..., [to](int64_t i, Raw given) {
    __builtin_memcpy(to + (i * kVectorBytes), &given, sizeof given);
    return given;
  });
}

template <class... Slice>
void end(const Link* /*self*/, const Operand* /*values*/, std::byte* /*memory*/, int64_t /*offset*/,
         Slice... /*slice*/) {}

inline void chain(const Link* links, const Operand* values, std::byte* memory, int64_t bytes) {
  const Raw none{};
  for (int64_t offset = 0; offset < bytes; offset += kSliceBytes) {
    reinterpret_cast<LinkCode>(links->code)(links, values, memory, offset, none, none, none, none,
                                            none, none, none, none);
  }
}

/// Of the ops whose first two operands can change places, only position 0 is needed.
template <class T, unsigned kPosition, Op... kOps>
LinkCode link_among(Op op) {
  LinkCode found = nullptr;
  ((found = op == kOps ? static_cast<LinkCode>(link<kOps, T, kPosition>) : found), ...);
  return found;
}

template <class T, Op... kOps>
LinkCode link_at(Op op, unsigned position) {
  return position == 0 ? link_among<T, 0, kOps...>(op) : link_among<T, 1, kOps...>(op);
}

/// A mask is four bytes wide, so only values of that width are compared and selected in a chain.
template <class T>
LinkCode link_for(Op op, unsigned position) {
  using U = Signless<T>;
  LinkCode code = nullptr;
  const auto consider = [&](LinkCode other) { code = other != nullptr ? other : code; };
  if constexpr (sizeof(T) >= 4) {
    consider(link_among<U, 0, Op::Neg, Op::Add, Op::Mul>(op));
    consider(link_at<U, Op::Sub>(op, position));
    if constexpr (kIsFloat<T>) {
      consider(link_among<T, 0, Op::Abs>(op));
      consider(link_at<T, Op::Div>(op, position));
      consider(position == 2 ? link_among<T, 2, Op::Fma>(op) : link_among<T, 0, Op::Fma>(op));
    } else {
      consider(link_among<std::uint64_t, 0, Op::Not, Op::And, Op::Or, Op::Xor>(op));
      consider(link_at<U, Op::ShiftLeft>(op, position));
      consider(link_at<T, Op::ShiftRight>(op, position));
    }
  }
  if constexpr (sizeof(T) == 4) {
    consider(link_among<U, 0, Op::Equal, Op::NotEqual>(op));
    consider(link_at<T, Op::Less, Op::LessEqual>(op, position));
    consider(position == 2 ? link_among<Mask, 2, Op::Select>(op)
                           : link_at<Mask, Op::Select>(op, position));
  }
  return code;
}

}  // namespace
}  // namespace hotfuse::runtime::interpreter
