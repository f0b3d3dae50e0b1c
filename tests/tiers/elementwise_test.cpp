// Each function over the whole of each float dtype, where its rare paths are taken too.
#include <bit>
#include <random>

#include "fixture.hpp"

namespace hotfuse {
namespace {

using Elementwise = Tiers;

/// Ordinary numbers, so that whole blocks take the quick paths; then edge cases; then any bits.
Array samples(DType dtype, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const Doubles edges{0, -0.0, 1, -1, 0.5, 2.5, kInf, -kInf, kNan, 1e-40, -1e-310, 88.7, 710, 1e22};
  Doubles values;
  for (int i = 0; i < 2048; ++i) values.push_back(static_cast<double>(random() % 60'000) / 1e4 - 3);
  for (int i = 0; i < 1024; ++i) values.push_back(edges[random() % edges.size()]);
  for (int i = 0; i < 4099; ++i) {
    const std::uint64_t bits = random();
    values.push_back(dtype == DType::Float64
                         ? std::bit_cast<double>(bits)
                         : std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return astype(asarray(values), dtype);
}

Arrays every_function(const Array& x, const Array& y) {
  Arrays all{floor(x),
             ceil(x),
             trunc(x),
             round(x),
             sqrt(x),
             exp(x),
             expm1(x),
             log(x),
             log1p(x),
             log2(x),
             log10(x),
             sin(x),
             cos(x),
             tan(x),
             tanh(x),
             erf(x),
             erfc(x),
             x / y,
             floor_divide(x, y),
             remainder(x, y),
             pow(x, y),
             atan2(x, y),
             maximum(x, y),
             minimum(x, y),
             copysign(x, y),
             (x * y) - x,
             x * -1,
             x / -1,
             -0.0 - x,
             x - 0.0,
             x * 2,
             where(x < y, x, y),
             where(x <= y, -x, abs(y))};
  for (const DType dtype :
       {DType::Int8, DType::Int32, DType::UInt32, DType::UInt64, DType::Float16, DType::BFloat16})
    all.push_back(astype(x, dtype));
  // A NaN's payload may differ.
  for (Array& result : all) result = where(isnan(result), 77, result);
  return all;
}

TEST_F(Elementwise, TheInterpreterGivesTheBitsOfCompiledCode) {
  const Options plain = options();
  const auto compare = [&](const Options& chosen, DType dtype) {
    set_options(plain);
    const Array x = samples(dtype, 1);
    const Array y = samples(dtype, 2);
    set_options(chosen);
    start_cold(CompileMode::Wait);
    const Arrays compiled = jit(every_function)(x, y);
    start_cold(CompileMode::Off);
    const Arrays results = jit(every_function)(x, y);
    EXPECT_EQ(interpreted(), launches());
    for (std::size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(bytes_of({results[i]}) == bytes_of({compiled[i]}))
          << "function " << i << " of " << itemsize(dtype) << " bytes on " << chosen.cpu_target
          << ", fast math " << chosen.fast_math << ", flush " << chosen.flush_subnormals;
    }
  };
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64})
    compare(plain, dtype);
  for (const auto change : {+[](Options& chosen) { chosen.fast_math = true; },
                            +[](Options& chosen) { chosen.flush_subnormals = true; },
                            +[](Options& chosen) {
                              chosen.cpu_target =
                                  codegen::host_target().level > 0 ? "x86-64" : "host";
                            }}) {
    Options chosen = plain;
    change(chosen);
    for (const DType dtype : {DType::Float32, DType::Float64}) compare(chosen, dtype);
  }
}

}  // namespace
}  // namespace hotfuse
