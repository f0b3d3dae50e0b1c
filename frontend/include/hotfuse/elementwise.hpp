// Elementwise functions and operators, with the names of the Python array API standard. Operands
// are broadcast and promoted as in NumPy 2. A function that needs floats makes float32 of integers.
#pragma once

#include "hotfuse/array.hpp"

namespace hotfuse {

/// The dtype in which arrays of these dtypes are combined.
HOTFUSE_API DType result_type(DType a, DType b);

/// Rounds once. Float to integer truncates and saturates, with 0 for NaN; integer to integer wraps.
HOTFUSE_API Array astype(const Array& x, DType dtype);

HOTFUSE_API Array where(const Array& condition, const Array& x1, const Array& x2);
HOTFUSE_API Array clip(const Array& x, const std::optional<Array>& min,
                       const std::optional<Array>& max = {});

// Arithmetic.
HOTFUSE_API Array positive(const Array& x);
HOTFUSE_API Array negative(const Array& x);
HOTFUSE_API Array abs(const Array& x);
HOTFUSE_API Array sign(const Array& x);
HOTFUSE_API Array square(const Array& x);
HOTFUSE_API Array reciprocal(const Array& x);
HOTFUSE_API Array sqrt(const Array& x);
HOTFUSE_API Array floor(const Array& x);
HOTFUSE_API Array ceil(const Array& x);
HOTFUSE_API Array trunc(const Array& x);
HOTFUSE_API Array round(const Array& x);
HOTFUSE_API Array add(const Array& x1, const Array& x2);
HOTFUSE_API Array subtract(const Array& x1, const Array& x2);
HOTFUSE_API Array multiply(const Array& x1, const Array& x2);
HOTFUSE_API Array divide(const Array& x1, const Array& x2);
HOTFUSE_API Array floor_divide(const Array& x1, const Array& x2);
HOTFUSE_API Array remainder(const Array& x1, const Array& x2);
HOTFUSE_API Array pow(const Array& x1, const Array& x2);
HOTFUSE_API Array maximum(const Array& x1, const Array& x2);
HOTFUSE_API Array minimum(const Array& x1, const Array& x2);
HOTFUSE_API Array copysign(const Array& x1, const Array& x2);
HOTFUSE_API Array nextafter(const Array& x1, const Array& x2);
HOTFUSE_API Array hypot(const Array& x1, const Array& x2);

// Exponentials and logarithms.
HOTFUSE_API Array exp(const Array& x);
HOTFUSE_API Array expm1(const Array& x);
HOTFUSE_API Array log(const Array& x);
HOTFUSE_API Array log1p(const Array& x);
HOTFUSE_API Array log2(const Array& x);
HOTFUSE_API Array log10(const Array& x);
HOTFUSE_API Array erf(const Array& x);
HOTFUSE_API Array erfc(const Array& x);
HOTFUSE_API Array logaddexp(const Array& x1, const Array& x2);

// Circular and hyperbolic functions.
HOTFUSE_API Array sin(const Array& x);
HOTFUSE_API Array cos(const Array& x);
HOTFUSE_API Array tan(const Array& x);
HOTFUSE_API Array asin(const Array& x);
HOTFUSE_API Array acos(const Array& x);
HOTFUSE_API Array atan(const Array& x);
HOTFUSE_API Array sinh(const Array& x);
HOTFUSE_API Array cosh(const Array& x);
HOTFUSE_API Array tanh(const Array& x);
HOTFUSE_API Array asinh(const Array& x);
HOTFUSE_API Array acosh(const Array& x);
HOTFUSE_API Array atanh(const Array& x);
HOTFUSE_API Array atan2(const Array& x1, const Array& x2);

// Tests, which give bool. Integers compare by their exact values, whatever their dtypes.
HOTFUSE_API Array isnan(const Array& x);
HOTFUSE_API Array isinf(const Array& x);
HOTFUSE_API Array isfinite(const Array& x);
HOTFUSE_API Array signbit(const Array& x);
HOTFUSE_API Array logical_not(const Array& x);
HOTFUSE_API Array equal(const Array& x1, const Array& x2);
HOTFUSE_API Array not_equal(const Array& x1, const Array& x2);
HOTFUSE_API Array less(const Array& x1, const Array& x2);
HOTFUSE_API Array less_equal(const Array& x1, const Array& x2);
HOTFUSE_API Array greater(const Array& x1, const Array& x2);
HOTFUSE_API Array greater_equal(const Array& x1, const Array& x2);
HOTFUSE_API Array logical_and(const Array& x1, const Array& x2);
HOTFUSE_API Array logical_or(const Array& x1, const Array& x2);
HOTFUSE_API Array logical_xor(const Array& x1, const Array& x2);

// Bits.
HOTFUSE_API Array bitwise_invert(const Array& x);
HOTFUSE_API Array bitwise_and(const Array& x1, const Array& x2);
HOTFUSE_API Array bitwise_or(const Array& x1, const Array& x2);
HOTFUSE_API Array bitwise_xor(const Array& x1, const Array& x2);
HOTFUSE_API Array bitwise_left_shift(const Array& x1, const Array& x2);
HOTFUSE_API Array bitwise_right_shift(const Array& x1, const Array& x2);

inline Array operator+(const Array& x) { return positive(x); }
inline Array operator-(const Array& x) { return negative(x); }
inline Array operator~(const Array& x) { return bitwise_invert(x); }
inline Array operator!(const Array& x) { return logical_not(x); }
inline Array operator+(const Array& a, const Array& b) { return add(a, b); }
inline Array operator-(const Array& a, const Array& b) { return subtract(a, b); }
inline Array operator*(const Array& a, const Array& b) { return multiply(a, b); }
inline Array operator/(const Array& a, const Array& b) { return divide(a, b); }
inline Array operator%(const Array& a, const Array& b) { return remainder(a, b); }
inline Array operator&(const Array& a, const Array& b) { return bitwise_and(a, b); }
inline Array operator|(const Array& a, const Array& b) { return bitwise_or(a, b); }
inline Array operator^(const Array& a, const Array& b) { return bitwise_xor(a, b); }
inline Array operator<<(const Array& a, const Array& b) { return bitwise_left_shift(a, b); }
inline Array operator>>(const Array& a, const Array& b) { return bitwise_right_shift(a, b); }
inline Array operator==(const Array& a, const Array& b) { return equal(a, b); }
inline Array operator!=(const Array& a, const Array& b) { return not_equal(a, b); }
inline Array operator<(const Array& a, const Array& b) { return less(a, b); }
inline Array operator<=(const Array& a, const Array& b) { return less_equal(a, b); }
inline Array operator>(const Array& a, const Array& b) { return greater(a, b); }
inline Array operator>=(const Array& a, const Array& b) { return greater_equal(a, b); }
inline Array operator&&(const Array& a, const Array& b) { return logical_and(a, b); }
inline Array operator||(const Array& a, const Array& b) { return logical_or(a, b); }

// These rebind `a`, and change no other array.
inline Array& operator+=(Array& a, const Array& b) { return a = a + b; }
inline Array& operator-=(Array& a, const Array& b) { return a = a - b; }
inline Array& operator*=(Array& a, const Array& b) { return a = a * b; }
inline Array& operator/=(Array& a, const Array& b) { return a = a / b; }
inline Array& operator%=(Array& a, const Array& b) { return a = a % b; }
inline Array& operator&=(Array& a, const Array& b) { return a = a & b; }
inline Array& operator|=(Array& a, const Array& b) { return a = a | b; }
inline Array& operator^=(Array& a, const Array& b) { return a = a ^ b; }
inline Array& operator<<=(Array& a, const Array& b) { return a = a << b; }
inline Array& operator>>=(Array& a, const Array& b) { return a = a >> b; }

}  // namespace hotfuse
