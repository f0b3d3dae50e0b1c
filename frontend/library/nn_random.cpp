// The layers of nn.hpp that draw random numbers or gather rows.
#include "frontend/library/random_key.hpp"
#include "frontend/ops/promotion.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/nn.hpp"
#include "hotfuse/random.hpp"
#include "support/error.hpp"

namespace hotfuse::nn {

Array Embedding::operator()(const Array& ids) const { return table[ids]; }

Embedding embedding(std::int64_t count, std::int64_t features, std::uint64_t seed, DType dtype) {
  ir::check_shape("embedding", std::array{count, features});
  if (!is_float(dtype)) fail(ErrorKind::Type, "embedding: {} is not a float", name(dtype));
  return {random::normal(random::key(seed), {count, features}, dtype)};
}

Array dropout(const Array& key, const Array& x, const Array& rate) {
  random::require_key("dropout", key);
  if (const auto known = frontend::known_number(rate); known && !(*known >= 0 && *known <= 1)) {
    fail(ErrorKind::Value, "dropout: the rate {} is not from 0 to 1", *known);
  }
  const DType dtype = frontend::settled(frontend::floating(frontend::promote("dropout", {x})));
  return fused([&] {
    const DType wide = frontend::working(dtype);
    const Array kept = 1 - astype(rate, wide);
    const Array scaled = astype(x, wide) * (1 / where(kept > 0, kept, 1));
    return astype(where(random::bernoulli(key, rate, x.shape()), 0, scaled), dtype);
  });
}

}  // namespace hotfuse::nn
