// Expressions that build machine ops, so that an expansion reads like its formula.
//
// Each operator is one machine op and rounds once. A number beside a Value takes that Value's
// dtype. Ops on constants are computed at once, so an expansion specialises itself to a constant
// operand. An unused Value costs nothing in the finished program.
#pragma once

#include <concepts>
#include <initializer_list>
#include <limits>
#include <optional>
#include <type_traits>

#include "ir/math/expand.hpp"

namespace hotfuse::ir::math {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The program being built, and the target that it is for.
struct Context {
  ScalarBuilder builder;
  Arithmetic arithmetic;
};

template <class T>
concept Number = std::is_arithmetic_v<T>;

class Value {
 public:
  Value(Context& context, ValueId id) : context_(&context), id_(id) {}

  [[nodiscard]] Context& context() const { return *context_; }
  [[nodiscard]] const Arithmetic& arithmetic() const { return context_->arithmetic; }
  [[nodiscard]] ValueId id() const { return id_; }
  [[nodiscard]] DType dtype() const { return context_->builder[id_].dtype; }
  [[nodiscard]] bool is_float32() const { return dtype() == DType::Float32; }
  [[nodiscard]] int width() const { return 8 * static_cast<int>(itemsize(dtype())); }

  /// The bits, if this is a constant.
  [[nodiscard]] std::optional<Bits> known() const;

  /// A constant in the same program.
  template <Number T>
  [[nodiscard]] Value constant(DType dtype, T number) const {
    const Bits bits = std::is_integral_v<T>
                          ? bits_from_int(dtype, static_cast<std::int64_t>(number))
                          : bits_from_double(dtype, static_cast<double>(number));
    return {*context_, context_->builder.constant(dtype, bits)};
  }

  /// A number as a constant of this dtype, or a Value as it is.
  template <Number T>
  [[nodiscard]] Value like(T number) const {
    return constant(dtype(), number);
  }
  [[nodiscard]] static Value like(Value value) { return value; }

 private:
  Context* context_;
  ValueId id_;
};

/// `dtype` is for Cast and Bitcast.
Value emit(Op op, std::initializer_list<Value> operands, std::optional<DType> dtype = {});

/// Two Values, or a Value and a number in either order.
template <class A, class B>
concept Operands = (std::same_as<A, Value> && (std::same_as<B, Value> || Number<B>)) ||
                   (Number<A> && std::same_as<B, Value>);

template <class A, Operands<A> B>
Value binary(Op op, A a, B b) {
  if constexpr (Number<A>) {
    return emit(op, {b.like(a), b});
  } else {
    return emit(op, {a, a.like(b)});
  }
}

// clang-format off
template <class A, Operands<A> B> Value operator+(A a, B b) { return binary(Op::Add, a, b); }
template <class A, Operands<A> B> Value operator-(A a, B b) { return binary(Op::Sub, a, b); }
template <class A, Operands<A> B> Value operator*(A a, B b) { return binary(Op::Mul, a, b); }
template <class A, Operands<A> B> Value operator/(A a, B b) { return binary(Op::Div, a, b); }
template <class A, Operands<A> B> Value operator&(A a, B b) { return binary(Op::And, a, b); }
template <class A, Operands<A> B> Value operator|(A a, B b) { return binary(Op::Or, a, b); }
template <class A, Operands<A> B> Value operator^(A a, B b) { return binary(Op::Xor, a, b); }
template <class A, Operands<A> B> Value operator<<(A a, B b) { return binary(Op::ShiftLeft, a, b); }
template <class A, Operands<A> B> Value operator>>(A a, B b) { return binary(Op::ShiftRight, a, b); }
template <class A, Operands<A> B> Value operator<(A a, B b) { return binary(Op::Less, a, b); }
template <class A, Operands<A> B> Value operator<=(A a, B b) { return binary(Op::LessEqual, a, b); }
template <class A, Operands<A> B> Value operator>(A a, B b) { return b < a; }
template <class A, Operands<A> B> Value operator>=(A a, B b) { return b <= a; }
template <class A, Operands<A> B> Value operator==(A a, B b) { return binary(Op::Equal, a, b); }
template <class A, Operands<A> B> Value operator!=(A a, B b) { return binary(Op::NotEqual, a, b); }
// clang-format on

inline Value operator-(Value x) { return emit(Op::Neg, {x}); }
inline Value operator~(Value x) { return emit(Op::Not, {x}); }
inline Value fabs(Value x) { return emit(Op::Abs, {x}); }
inline Value copysign(Value x, Value sign) { return emit(Op::CopySign, {x, sign}); }
inline Value is_nan(Value x) { return emit(Op::NotEqual, {x, x}); }
inline Value convert(Value x, DType to) { return emit(Op::Cast, {x}, to); }
inline Value bitcast(Value x, DType to) { return emit(Op::Bitcast, {x}, to); }

/// As an unsigned integer.
inline Value bits_of(Value x) { return bitcast(x, unsigned_like(x.dtype())); }

template <class A, Operands<A> B>
Value select(Value condition, A yes, B no) {
  if constexpr (Number<A>) {
    return emit(Op::Select, {condition, no.like(yes), no});
  } else {
    return emit(Op::Select, {condition, yes, yes.like(no)});
  }
}

/// What only `slow` needs is skipped unless some lane's condition holds. Work that two of these
/// share may not be skipped, so give a slow path a single result.
inline Value rare(Value condition, Value slow, Value fast) {
  return emit(Op::Rare, {condition, slow, fast});
}

/// a*b + c, fused where the target can. Formulas that use it must hold either way.
template <class B, class C>
Value mul_add(Value a, B b, C c) {
  return a.arithmetic().has_fma ? emit(Op::Fma, {a, a.like(b), a.like(c)}) : (a * b) + c;
}

// These keep a NaN, and are one instruction on x86.
inline Value at_most(Value x, double limit) { return select(limit < x, limit, x); }
inline Value at_least(Value x, double limit) { return select(limit > x, limit, x); }

}  // namespace hotfuse::ir::math
