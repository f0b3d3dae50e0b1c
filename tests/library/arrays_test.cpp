// cumsum, solve, embeddings and the data loader.
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "../frontend/expect.hpp"

namespace hotfuse {
namespace {

using Integers = std::vector<std::int64_t>;

TEST(Cumsum, EqualsARunningSumAtEveryLength) {
  for (const std::int64_t n : {0, 1, 2, 16, 17, 100, 1023, 16'384, 16'385, 100'003}) {
    Integers values(static_cast<std::size_t>(n));
    for (std::int64_t i = 0; i < n; ++i) values[i] = (i * 7919 % 201) - 90;
    const Array found = cumsum(asarray(values));
    std::partial_sum(values.begin(), values.end(), values.begin());
    EXPECT_EQ(found.to_vector<std::int64_t>(), values) << n;
  }
}

TEST(Cumsum, RunsAlongAnyAxis) {
  const Shape shape{3, 20, 5};
  const Shape strides{100, 5, 1};
  for (const int axis : {0, 1, 2}) {
    Doubles expected = counting(shape).to_vector<double>();
    for (std::int64_t i = 0; i < 300; ++i) {
      if (i / strides[axis] % shape[axis] > 0) expected[i] += expected[i - strides[axis]];
    }
    EXPECT_TRUE(is(cumsum(counting(shape), axis - 3), float32, shape, expected));
  }
  EXPECT_TRUE(is(cumsum(counting({2, 2}).T()), float32, 4, {0, 2, 3, 6}));
  EXPECT_TRUE(is(cumsum(5), int64, 1, {5}));
  EXPECT_TRUE(is(cumsum(ones({0, 3}, bool_), 1), int64, {0, 3}, {}));
  EXPECT_ERROR(cumsum(ones(3), 1), Value, "cumsum: axis 1 is out of range");
}

TEST(Cumsum, WidensAsSumDoesAndKeepsSpecialValues) {
  EXPECT_TRUE(is(cumsum(full(2, 200, uint8)), uint64, 2, {200, 400}));
  EXPECT_TRUE(is(cumsum(full(2, 200, uint8), 0, uint8), uint8, 2, {200, 144}));
  EXPECT_TRUE(is(cumsum(ones(3000, float16)) [-1], float16, {}, {3000}));
  EXPECT_TRUE(all(signbit(cumsum(full(40, -0.0)))));
  const Array x = slice_update(slice_update(ones(40), 10, kInf), 30, -kInf);
  EXPECT_TRUE(near(cumsum(x)[Slice(9, {}, 10)], {10, kInf, kInf, kNan}));
}

TEST(Cumsum, ALongSumStaysAccurate) {
  // One running float32 sum would be 4% off.
  constexpr int kCount = 1 << 22;
  const Array expected = arange(1, kCount + 1, 1, float64) * double{0.1F};
  EXPECT_LT(max(abs((cumsum(full(kCount, 0.1F)) / expected) - 1)).item(), 1e-5);
}

TEST(Cumsum, ItsGradientIsTheSumFromTheOtherEnd) {
  const Array weights = counting(50);
  Doubles expected(50);
  for (int i = 0; i < 50; ++i) expected[i] = (49 * 50 / 2.0) - (i * (i - 1) / 2.0);
  EXPECT_TRUE(
      near(grad([&](const Array& x) { return sum(cumsum(x) * weights); })(ones(50)), expected, 0));
}

TEST(Solve, RecoversTheVectorThatMadeTheRightSide) {
  for (const std::int64_t n : {1, 3, 20, 48}) {
    const Array a = random::normal(random::key(n), {n, n}, float64);
    const Array x = counting<double>({n, 2}) + 1;
    EXPECT_TRUE(near(solve(a, matmul(a, x)), x.to_vector<double>(), 1e-9)) << n;
  }
}

TEST(Solve, EachMatrixOfABatchHasItsOwnPivots) {
  // Without an exchange of rows, the first divides by 0 and the second loses its first unknown.
  const Array a = floats({0, 1, 1, 0, 1e-20, 1, 1, 1, 4, 1, 1, 1}, Shape{3, 2, 2});
  const Array b = floats({1, 2});
  const Doubles expected{2, 1, 1, 1, -1.0 / 3, 7.0 / 3};
  EXPECT_TRUE(near(solve(a, b), expected));
  EXPECT_TRUE(near(vmap(solve, {0, unmapped})(a, b), expected));
  EXPECT_EQ(solve(a[0], ones({5, 2, 3}, int8)).shape(), (Shape{5, 2, 3}));
  EXPECT_FALSE(all(isfinite(solve(ones({2, 2}), b))));
  EXPECT_EQ(solve(ones({0, 0}), ones(0)).size(), 0);
}

TEST(Solve, HasFirstAndSecondDerivatives) {
  // The unknowns of ((p, 1), (2, 3)) x = (q, 1) add up to (q + p - 1) / (3 p - 2).
  const auto total = [](const Array& v) {
    const Array a = slice_update(counting<double>({2, 2}), {0, 0}, v[0]);
    return sum(solve(a, slice_update(ones(2, float64), 0, v[1])));
  };
  const Array at = asarray({1.0, 5.0});
  EXPECT_TRUE(near(grad(total)(at), {-14, 1}, 1e-12));
  EXPECT_TRUE(near(jacfwd(total)(at), {-14, 1}, 1e-12));
  EXPECT_TRUE(near(hessian(total)(at), {84, -3, -3, 0}, 1e-12, 1e-12));
}

TEST(Solve, MistakesAreNamed) {
  EXPECT_ERROR(solve(ones({2, 3}), ones(2)), Value, "solve: float32(2, 3) is not a square");
  EXPECT_ERROR(solve(ones({2, 2}), ones(3)), Value, "solve: float32(2, 2) and float32(3,) do not");
  EXPECT_ERROR(solve(ones({4, 2, 2}), ones({3, 2, 1})), Value, "solve: ");
}

TEST(Embedding, LooksUpRowsAndAddsTheGradientsOfRepeats) {
  const nn::Embedding layer{counting({4, 2})};
  const Array ids = asarray({3, 0, 3}, {1, 3});
  EXPECT_TRUE(is(layer(ids), float32, {1, 3, 2}, {6, 7, 0, 1, 6, 7}));
  const auto total = [&](const nn::Embedding& e) { return sum(e(ids)); };
  EXPECT_TRUE(near(grad(total)(layer).table, {1, 1, 0, 0, 0, 0, 2, 2}));
  EXPECT_TRUE(near(var(nn::embedding(1000, 50, 1).table), {1}, 0.03));
}

using Rows = std::pair<Array, Array>;

Rows numbered_rows(std::int64_t count) {
  return {counting({count, 2}), counting<std::int64_t>(count)};
}

Integers order_of(const DataLoader<Rows>& loader, int epoch) {
  const auto load = jit([](const Batch<Rows>& batch) { return batch.load(); });
  Integers order;
  for (const Batch<Rows>& batch : loader.epoch(epoch)) {
    const auto [x, numbers] = load(batch);
    const Integers rows = numbers.to_vector<std::int64_t>();
    EXPECT_EQ(std::ssize(rows), batch.size());
    EXPECT_EQ(batch.indices().to_vector<std::int64_t>(), rows);
    EXPECT_TRUE(all(x[{Slice(), 1}] == (2 * numbers) + 1));
    order.insert(order.end(), rows.begin(), rows.end());
  }
  return order;
}

TEST(DataLoader, AnEpochHasEachRowOnceInAnOrderOfItsOwn) {
  const Rows data = numbered_rows(230);
  const Integers in_order = data.second.to_vector<std::int64_t>();
  const DataLoader loader(data, 100);
  const Integers first = order_of(loader, 0);
  EXPECT_EQ(loader.size(), 3);
  EXPECT_TRUE(std::ranges::is_permutation(first, in_order));
  EXPECT_EQ(order_of(DataLoader(data, 1000), 0), first);
  EXPECT_EQ(order_of({data, 100, {.shuffle = false}}, 4), in_order);
  EXPECT_EQ(order_of({data, 100, {.drop_last = true}}, 0),
            Integers(first.begin(), first.begin() + 200));
  EXPECT_EQ((std::set{in_order, first, order_of(loader, 1), order_of({data, 100, {1}}, 0)}.size()),
            4);
  std::set<std::uint64_t> keys;
  for (const int epoch : {0, 1}) {
    for (const auto& batch : loader.epoch(epoch)) keys.insert(batch.key().item<std::uint64_t>());
  }
  EXPECT_EQ(keys.size(), 6);
}

TEST(DataLoader, MistakesAreNamed) {
  EXPECT_ERROR(DataLoader(ones(3), 0), Value, "DataLoader: a batch cannot have 0 rows");
  EXPECT_ERROR(DataLoader(ones({0, 2}), 1), Value, "DataLoader: float32(0, 2) has no rows");
  EXPECT_ERROR(DataLoader(Rows(ones(3), ones(4)), 1), Value, "DataLoader: float32(3,) and");
  EXPECT_ERROR(DataLoader(ones(3), 4, {.drop_last = true}), Value, "DataLoader: 3 rows make no");
}

using Layers = std::vector<nn::Dense>;
using State = optim::State<Layers>;

/// A new jitted step, from a state and what `load` turns into rows and a key.
template <class Source>
auto training_step(std::pair<Rows, Array> (*load)(const Source&)) {
  return jit(
      [load](State state, const Source& source) {
        const auto loss = [loaded = load(source)](const Layers& net) {
          const Array hidden = nn::dropout(loaded.second, tanh(net[0](loaded.first.first)), 0.1);
          return nn::mean_squared_error(net[1](hidden), loaded.first.second);
        };
        const Layers grads = grad(loss)(state.params);
        return optim::adam(1e-2).update(std::move(state), grads);
      },
      {.donate_argnums = {0}});
}

std::pair<Rows, Array> from_batch(const Batch<Rows>& batch) { return {batch.load(), batch.key()}; }
std::pair<Rows, Array> as_given(const std::pair<Rows, Array>& given) { return given; }
State untrained() { return optim::adam(1e-2).init(nn::dense_layers({2, 12, 1}, 1)); }
Rows samples() { return {random::normal(random::key(0), {1070, 2}), ones({1070, 1})}; }

TEST(DataLoader, AddsNoLaunchToAStepAndItsShortBatchCompilesNothing) {
  const DataLoader loader(samples(), 200);
  const auto fused_step = training_step(from_batch);
  const auto plain_step = training_step(as_given);
  State state = untrained();
  State expected = untrained();
  for (const int epoch : {0, 1}) {
    for (const Batch<Rows>& batch : loader.epoch(epoch)) {
      const auto loaded = from_batch(batch);
      const Counts plain;
      expected = plain_step(std::move(expected), loaded);
      const int launches = plain.launches();
      const bool is_first = state.step.item() == 0;
      const Counts counts;
      state = fused_step(std::move(state), batch);
      EXPECT_EQ(counts.launches(), launches);
      EXPECT_EQ(counts.kernels() > 0, is_first);
      EXPECT_EQ(counts.traces(), epoch == 0 && (is_first || batch.size() == 70) ? 1 : 0);
    }
  }
  EXPECT_TRUE(near(state.params[0].weight, expected.params[0].weight.to_vector<double>(), 1e-4));
}

std::ptrdiff_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST(Training, RepeatedAHundredTimesKeepsItsMemory) {
  const auto train = [] {
    const auto step = training_step(from_batch);
    State state = untrained();
    for (const auto& batch : DataLoader(samples(), 200).epoch(0)) {
      state = step(std::move(state), batch);
    }
    return state.params[0].weight.to_vector<float>();
  };
  const std::vector<float> first = train();
  for (int i = 0; i < 3; ++i) train();
  const std::ptrdiff_t mappings = mapping_count();
  const std::uint64_t allocations = stats().allocations;
  const std::size_t heap = mallinfo2().uordblks;
  const Counts counts;
  for (int i = 0; i < 100; ++i) ASSERT_EQ(train(), first);
  EXPECT_EQ(counts.traces(), 200);
  EXPECT_EQ(counts.kernels(), 0);
  EXPECT_EQ(stats().allocations, allocations);
  // Under a kilobyte a run, which is less than any one plan. The heap's own caches drift a little.
  EXPECT_LE(mallinfo2().uordblks, heap + 100'000);
  EXPECT_LT(mapping_count(), mappings + 10);
}

TEST(Builtins, AreTheFunctionsOfTheLibrary) {
  const Program program = Program::parse(R"(fuse 1
key = random.fold_in(random.split(random.key(3))[1], 7)
output drawn = concat([random.uniform(key, 2, maxval=5), random.normal(key, 2),
    float32(random.integers(key, 2, 0, 100)), float32(random.permutation(key, 50, [0, 1])),
    float32(random.bernoulli(key, 0.4, 8)), nn.dropout(key, ones(8), 0.5),
    float32(random.bits(key, 1)), nn.embedding(4, 2, seed=1)(3)])
output sums = cumsum([[1, 2], [3, 4]], axis=1)
output x = solve([[0.0, 2.0], [4.0, 0.0]], [2.0, 8.0])
output ys = stack([solver(lambda t, y: t - y, 0.0, linspace(0, 1, 11)).ys[-1]
                   for solver in [ode.rk4, ode.tsit5, ode.rodas4]])
output status = ode.tsit5(lambda t, y: y, 1.0, [0, 9], rtol=1e-6, max_steps=3).status
)",
                                         "p.fuse");
  const NamedArrays found = program({});
  const Array key = random::fold_in(random::split(random::key(3))[1], 7);
  Doubles drawn;
  for (const Array& part :
       {random::uniform(key, 2, float32, 0, 5), random::normal(key, 2),
        random::integers(key, 2, 0, 100), random::permutation(key, 50)[Slice(0, 2)],
        random::bernoulli(key, 0.4, 8), nn::dropout(key, ones(8), 0.5), random::bits(key, 1),
        nn::embedding(4, 2, 1).table[3]}) {
    for (const float value : part.to_vector<float>()) drawn.push_back(value);
  }
  EXPECT_TRUE(near(found.at("drawn"), drawn, 0));
  EXPECT_TRUE(near(found.at("sums"), {1, 3, 3, 7}));
  EXPECT_TRUE(near(found.at("x"), {2, 1}));
  EXPECT_TRUE(near(found.at("ys"), Doubles(3, std::exp(-1)), 1e-3));
  EXPECT_EQ(found.at("status").item(), ode::kStepLimit);
}

}  // namespace
}  // namespace hotfuse
