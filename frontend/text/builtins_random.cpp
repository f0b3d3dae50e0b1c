// The built-ins of random.hpp. Unlike those of `init.`, they are drawn by the step's kernels.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "hotfuse/random.hpp"

namespace hotfuse::text {
namespace {

Shape shape_of(const Call& call) { return call.has("shape") ? call.shape() : Shape(); }

void add_keys(Builtins& table) {
  table.add("random.key", "seed=", [](Call& c) {
    return random::key(c.has("seed") ? c.array("seed") : Array(c.interpreter().next_seed()));
  });
  table.add("random.split", "key, num=", [](Call& c) {
    const std::vector<Array> keys =
        random::split(c.array("key"), c.optional_integer("num").value_or(2));
    return Value::list({keys.begin(), keys.end()});
  });
  table.add("random.fold_in", "key, data",
            [](Call& c) { return random::fold_in(c.array("key"), c.array("data")); });
}

}  // namespace

void add_random_builtins(Builtins& table) {
  add_keys(table);
  table.add("random.bits", "key, shape=, dtype=", [](Call& c) {
    return random::bits(c.array("key"), shape_of(c), c.dtype().value_or(uint32));
  });
  table.add("random.uniform", "key, shape=, dtype=, minval=, maxval=", [](Call& c) {
    return random::uniform(c.array("key"), shape_of(c), c.dtype().value_or(float32),
                           c.array("minval", 0), c.array("maxval", 1));
  });
  table.add("random.normal", "key, shape=, dtype=", [](Call& c) {
    return random::normal(c.array("key"), shape_of(c), c.dtype().value_or(float32));
  });
  table.add("random.bernoulli", "key, p=, shape=", [](Call& c) {
    return random::bernoulli(c.array("key"), c.array("p", 0.5),
                             c.has("shape") ? std::optional(c.shape()) : std::nullopt);
  });
  table.add("random.integers", "key, shape, low, high, dtype=", [](Call& c) {
    return random::integers(c.array("key"), c.shape(), c.integer("low"), c.integer("high"),
                            c.dtype().value_or(int64));
  });
  table.add("random.permutation", "key, n, positions=", [](Call& c) {
    const Array key = c.array("key");
    return c.has("positions") ? random::permutation(key, c.integer("n"), c.array("positions"))
                              : random::permutation(key, c.integer("n"));
  });
}

}  // namespace hotfuse::text
