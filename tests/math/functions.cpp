#include "functions.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "hotfuse/elementwise.hpp"
#include "hotfuse/nn.hpp"

namespace hotfuse::accuracy {
namespace {

// The textbook formulas of what neither library has.

constexpr double kGeluCubic = 0.044715;

double libm_sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double libm_softplus(double x) { return x > 50 ? x : std::log1p(std::exp(x)); }
double libm_swish(double x) { return x * libm_sigmoid(x); }
double libm_gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }
// 1 + tanh(u) would cancel, and is 2 sigmoid(2u).
double libm_tanh_gelu(double x) {
  return x * libm_sigmoid(std::sqrt(8 / std::numbers::pi) * (x + (kGeluCubic * x * x * x)));
}
double libm_logaddexp(double x, double y) {
  if (x == y) return x + std::numbers::ln2;
  return std::max(x, y) + std::log1p(std::exp(-std::fabs(x - y)));
}

int exact_sigmoid(mpfr_ptr out, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_neg(out, x, mode);
  mpfr_exp(out, out, mode);
  mpfr_add_ui(out, out, 1, mode);
  return mpfr_ui_div(out, 1, out, mode);
}

int exact_softplus(mpfr_ptr out, mpfr_srcptr x, mpfr_rnd_t mode) {
  if (mpfr_cmp_ui(x, 1000) > 0) return mpfr_set(out, x, mode);
  mpfr_exp(out, x, mode);
  return mpfr_log1p(out, out, mode);
}

int exact_swish(mpfr_ptr out, mpfr_srcptr x, mpfr_rnd_t mode) {
  exact_sigmoid(out, x, mode);
  return mpfr_mul(out, out, x, mode);
}

int exact_gelu(mpfr_ptr out, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_sqrt_ui(out, 2, mode);
  mpfr_div(out, x, out, mode);
  mpfr_neg(out, out, mode);
  mpfr_erfc(out, out, mode);
  mpfr_mul(out, out, x, mode);
  return mpfr_div_ui(out, out, 2, mode);
}

int exact_tanh_gelu(mpfr_ptr out, mpfr_srcptr x, mpfr_rnd_t mode) {
  Real root;
  mpfr_const_pi(root.get(), mode);
  mpfr_ui_div(root.get(), 8, root.get(), mode);
  mpfr_sqrt(root.get(), root.get(), mode);
  mpfr_pow_ui(out, x, 3, mode);
  mpfr_mul_d(out, out, kGeluCubic, mode);
  mpfr_add(out, out, x, mode);
  mpfr_mul(out, out, root.get(), mode);
  exact_sigmoid(out, out, mode);
  return mpfr_mul(out, out, x, mode);
}

int exact_logaddexp(mpfr_ptr out, mpfr_srcptr x, mpfr_srcptr y, mpfr_rnd_t mode) {
  if (mpfr_less_p(x, y) != 0) std::swap(x, y);
  mpfr_equal_p(x, y) != 0 ? mpfr_set_ui(out, 0, mode) : mpfr_sub(out, y, x, mode);
  exact_softplus(out, out, mode);
  return mpfr_add(out, out, x, mode);
}

template <double (*Libm)(double)>
Function unary(const char* name, Array (*ours)(const Array&),
               int (*mpfr)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), Kind kind,
               std::initializer_list<double> hardest) {
  const auto libm = [](const float* x, const float*, std::span<double> results) {
    for (double& result : results) result = Libm(*x++);
  };
  const auto exact = [mpfr](mpfr_ptr out, mpfr_srcptr x, mpfr_srcptr, mpfr_rnd_t mode) {
    return mpfr(out, x, mode);
  };
  Function function{name, [ours](const Array& x, const Array&) { return ours(x); }, libm, exact,
                    kind};
  for (const double x : hardest) function.hardest.push_back({x, 0});
  return function;
}

template <double (*Libm)(double, double)>
Function binary(const char* name, Array (*ours)(const Array&, const Array&),
                int (*mpfr)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t), Kind kind,
                std::vector<Point> hardest) {
  const auto libm = [](const float* x, const float* y, std::span<double> results) {
    for (double& result : results) result = Libm(*x++, *y++);
  };
  return {name, ours, libm, mpfr, kind, std::move(hardest)};
}

Function absolute(Function function) {
  function.is_absolute = true;
  return function;
}

Function exhaustive(Function function) {
  function.stride = 1;
  return function;
}

Array erf_gelu(const Array& x) { return nn::gelu(x, false); }
Array tanh_gelu(const Array& x) { return nn::gelu(x, true); }

}  // namespace

std::vector<Function> functions() {
  using enum Kind;
  return {
      exhaustive(unary<std::exp>("exp", exp, mpfr_exp, Plain, {-0x1.4cb75p+3, -0x1.30fc1ap+5})),
      exhaustive(
          unary<std::expm1>("expm1", expm1, mpfr_expm1, Plain, {0x1.956c9p-2, 0x1.9337bep-2})),
      exhaustive(unary<std::log>("log", log, mpfr_log, Plain, {0x1.c4735p-1, 0x1.92078cp-1})),
      exhaustive(
          unary<std::log1p>("log1p", log1p, mpfr_log1p, Plain, {0x1.a85226p-2, 0x1.a949aep-2})),
      unary<std::log2>("log2", log2, mpfr_log2, Plain, {0x1.6a477ap-1, 0x1.6a3adcp-1}),
      unary<std::log10>("log10", log10, mpfr_log10, Plain, {0x1.c05f5p-1, 0x1.54f68ap+0}),
      exhaustive(unary<std::sin>("sin", sin, mpfr_sin, Odd, {0x1.382b86p+105, 0x1.5d7a5cp+31})),
      exhaustive(unary<std::cos>("cos", cos, mpfr_cos, Even, {0x1.5b4378p+16, 0x1.b366ap+73})),
      exhaustive(unary<std::tan>("tan", tan, mpfr_tan, Odd, {0x1.a7d53p+15, 0x1.7f5e92p+11})),
      unary<std::asin>("asin", asin, mpfr_asin, Odd, {0x1.fd052cp-4}),
      unary<std::acos>("acos", acos, mpfr_acos, Plain, {0x1.678e36p-1, 0x1.68b596p-1}),
      unary<std::atan>("atan", atan, mpfr_atan, Odd, {0x1.28f7a4p+0, 0x1.280ba2p+0}),
      exhaustive(unary<std::sinh>("sinh", sinh, mpfr_sinh, Odd, {0x1.65a55ap+6})),
      exhaustive(unary<std::cosh>("cosh", cosh, mpfr_cosh, Even, {0x1.65a8b2p+6, 0x1.65a138p+6})),
      exhaustive(unary<std::tanh>("tanh", tanh, mpfr_tanh, Odd, {0x1.0a491ap-1, 0x1.6313fp-3})),
      unary<std::asinh>("asinh", asinh, mpfr_asinh, Odd, {0x1.87e306p-2, 0x1.fdd33cp-5}),
      unary<std::acosh>("acosh", acosh, mpfr_acosh, Plain, {0x1.007e68p+0}),
      unary<std::atanh>("atanh", atanh, mpfr_atanh, Odd, {0x1.5fabbcp-3}),
      exhaustive(unary<std::erf>("erf", erf, mpfr_erf, Odd, {0x1.cb17a4p-3, 0x1.cd57c8p-3})),
      exhaustive(unary<std::erfc>("erfc", erfc, mpfr_erfc, Plain, {0x1.a93356p-1, 0x1.a09b12p-1})),
      exhaustive(unary<libm_sigmoid>("sigmoid", nn::sigmoid, exact_sigmoid, Plain,
                                     {-0x1.b7c9p+1, -0x1.b84bc8p+1, -0x1.b8260cp+1})),
      exhaustive(unary<libm_softplus>("softplus", nn::softplus, exact_softplus, Plain,
                                      {-0x1.03af26p+1, -0x1.038512p+1})),
      absolute(unary<libm_swish>("swish", nn::swish, exact_swish, Plain,
                                 {0x1.f6f33ep+2, 0x1.188e94p+1})),
      absolute(unary<libm_gelu>("gelu", erf_gelu, exact_gelu, Plain, {0x1.011b52p+1})),
      absolute(unary<libm_tanh_gelu>("tanh_gelu", tanh_gelu, exact_tanh_gelu, Plain,
                                     {0x1.044646p+1, 0x1.028ffep+1})),
      binary<std::pow>("pow", pow, mpfr_pow, Power,
                       {{-0x1.7ffffep+53, 0x1p+1}, {-0x1.30cf32p-75, -0x1p+0}}),
      binary<std::atan2>("atan2", atan2, mpfr_atan2, Pair,
                         {{-0x1.f9a3aap-29, 0x1.f2f8bp-29}, {0x1.453898p-64, 0x1.40ea52p-64}}),
      binary<std::hypot>("hypot", hypot, mpfr_hypot, Pair, {{0x1.6edafap+94, -0x1.6b32dcp+96}}),
      absolute(
          binary<libm_logaddexp>("logaddexp", logaddexp, exact_logaddexp, Pair,
                                 {{-0x1.3ea8e6p-9, 0x1.b38b34p-1}, {0x1.42a3fp-1, -0x1.be1bp-14}})),
  };
}

}  // namespace hotfuse::accuracy
