// Random numbers: their bits against other implementations, and their distributions. The seeds are
// fixed, and a statistic may lie 4.5 standard deviations from its mean.
#include <algorithm>
#include <map>
#include <set>

#include "../frontend/expect.hpp"

namespace hotfuse {
namespace {

using Words = std::vector<std::uint64_t>;
using Integers = std::vector<std::int64_t>;

constexpr double kSigmas = 4.5;
constexpr std::int64_t kDraws = 400'000;

/// Pearson's test that `cells` equally likely outcomes gave `outcomes`.
AssertionResult is_even(const Integers& outcomes, std::int64_t cells) {
  std::map<std::int64_t, double> counts;
  for (const std::int64_t outcome : outcomes) ++counts[outcome];
  const auto freedom = static_cast<double>(cells - 1);
  const double expected = static_cast<double>(outcomes.size()) / static_cast<double>(cells);
  double statistic = static_cast<double>(cells - std::ssize(counts)) * expected;
  for (const auto& [cell, count] : counts) statistic += std::pow(count - expected, 2) / expected;
  // Wilson and Hilferty's cube root makes it normal.
  const double variance = 2 / (9 * freedom);
  const double z = (std::cbrt(statistic / freedom) - 1 + variance) / std::sqrt(variance);
  if (std::ssize(counts) <= cells && std::fabs(z) < kSigmas) return AssertionSuccess();
  return AssertionFailure() << counts.size() << " of " << cells << " cells, and z = " << z;
}

/// Whether fractions are uniform, alone and in pairs with `others`.
AssertionResult are_independent_fractions(const Doubles& values, const Doubles& others) {
  Integers singles;
  Integers pairs;
  const auto bin = [](double x, int bins) { return static_cast<std::int64_t>(x * bins); };
  for (std::size_t i = 0; i < values.size(); ++i) {
    singles.push_back(bin(values[i], 1024));
    pairs.push_back((32 * bin(values[i], 32)) + bin(others[i], 32));
  }
  const AssertionResult alone = is_even(singles, 1024);
  return alone ? is_even(pairs, 1024) : alone;
}

AssertionResult are_independent_fractions(const Doubles& values) {
  const auto half = std::ssize(values) / 2;
  Doubles parts[2];
  for (std::size_t i = 0; i < 2 * static_cast<std::size_t>(half); ++i) {
    parts[i % 2].push_back(values[i]);
  }
  return are_independent_fractions(parts[0], parts[1]);
}

TEST(Random, BitsAreThoseOfThreefry) {
  // The first line for threefry2x32 with 20 rounds in Random123's kat_vectors.
  EXPECT_EQ(random::bits(random::key(0), {}, uint64).item<std::uint64_t>(), 0x6b20015999ba4efeU);
  // JAX 0.10.2: jax.random.bits(jax.random.key(0x13198a2e03707344), shape, dtype)
  const Array key = random::key(0x13198a2e03707344);
  EXPECT_EQ(random::bits(key, {2, 3}, uint64).to_vector<std::uint64_t>(),
            (Words{0x41485429d158445a, 0xd1d7b3101a231911, 0xfcaa3adc8c62764b, 0x8a474f9bf1f7d59f,
                   0x353ba3f324e334e7, 0xd26c4db96b41d8fb}));
  EXPECT_EQ(random::bits(key, 3).to_vector<std::uint64_t>(),
            (Words{0x90101073, 0xcbf4aa01, 0x70c84c97}));
}

TEST(Random, SplitKeysAreThoseOfSplitMix) {
  Words keys;
  for (const Array& key : random::split(random::key(1234567), 3)) {
    keys.push_back(key.item<std::uint64_t>());
  }
  // What Vigna's splitmix64.c gives from the state 1234567.
  EXPECT_EQ(keys, (Words{6457827717110365317U, 3203168211198807973U, 9817491932198370423U}));
}

TEST(Random, DerivedKeysAllDiffer) {
  std::set<std::uint64_t> seen;
  for (int seed = -4; seed < 4; ++seed) {
    const Array key = random::key(seed);
    seen.insert(key.item<std::uint64_t>());
    for (const Array& part : random::split(key, 4)) seen.insert(part.item<std::uint64_t>());
    const Words folded = random::fold_in(key, arange(-50, 50)).to_vector<std::uint64_t>();
    seen.insert(folded.begin(), folded.end());
    EXPECT_EQ(random::fold_in(key, -1).item<std::uint64_t>(), folded[49]);
  }
  EXPECT_EQ(seen.size(), 8 * (1 + 4 + 100));
  EXPECT_EQ(jit(random::key)(-3).item<std::uint64_t>(), random::key(-3).item<std::uint64_t>());
}

TEST(Random, AnElementDependsOnItsKeyAndIndexAlone) {
  const Array key = random::key(5);
  const Array whole = random::normal(key, {37, 11});
  EXPECT_TRUE(near(random::normal(key, 20'000)[Slice(0, 37 * 11)], whole.to_vector<double>(), 0));
  const auto part = [](const Array& x) { return x.T()[{Slice({}, {}, -2), Slice(3, 30)}]; };
  const Array inside = jit([&](const Array& k) { return part(random::normal(k, {37, 11})); })(key);
  EXPECT_TRUE(near(inside, part(whole).to_vector<double>(), 0));
}

TEST(Random, UniformNumbersAreEvenAndIndependent) {
  const Array key = random::key(1);
  for (const DType dtype : {float32, float64}) {
    EXPECT_TRUE(are_independent_fractions(random::uniform(key, kDraws, dtype).to_vector<double>()));
  }
  const Doubles first = random::uniform(key, kDraws).to_vector<double>();
  for (const Array& other : {random::key(2), random::fold_in(key, 0), random::split(key)[0]}) {
    EXPECT_TRUE(
        are_independent_fractions(first, random::uniform(other, kDraws).to_vector<double>()));
  }
}

TEST(Random, UniformNumbersStayInsideTheirRange) {
  const Array key = random::key(3);
  // bfloat16 has 128 values from 128 to 256, and much rounds up to the end.
  const Array coarse = random::uniform(key, kDraws, bfloat16, 128, 256);
  EXPECT_TRUE(is_even(coarse.to_vector<std::int64_t>(), 128));
  EXPECT_EQ(max(coarse).item(), 255);
  const Array huge = random::uniform(key, kDraws, float32, -3e38, 3e38);
  EXPECT_TRUE(are_independent_fractions((astype(huge, float64) / 6e38 + 0.5).to_vector<double>()));
  const Array ends = floats({1, 5, 4});
  const Array each = random::uniform(key, {1000, 3}, float32, 4, ends);
  EXPECT_TRUE(near(max(each, 0), {4, 5, 4}, 2e-3));
  EXPECT_TRUE(near(min(each, 0), {4, 4, 4}, 2e-3));
}

TEST(Random, NormalNumbersFollowTheBellIntoItsTails) {
  for (const DType dtype : {float32, float64}) {
    Doubles x = random::normal(random::key(4), kDraws, dtype).to_vector<double>();
    const double expected = std::erfc(3.5 / std::sqrt(2.0)) * kDraws;
    EXPECT_NEAR(std::ranges::count_if(x, [](double v) { return std::fabs(v) > 3.5; }), expected,
                kSigmas * std::sqrt(expected));
    for (double& value : x) value = 0.5 * std::erfc(-value / std::sqrt(2.0));
    EXPECT_TRUE(are_independent_fractions(x));
  }
  EXPECT_EQ(random::normal(random::key(4), {0, 3}, float16).dtype(), float16);
}

TEST(Random, BernoulliHasItsProbability) {
  const Doubles chances{0, 1e-4, 0.3, 0.999, 1};
  const Array drawn = random::bernoulli(random::key(6), floats(chances), Shape{kDraws, 5});
  const Doubles counts = sum(drawn, 0).to_vector<double>();
  for (std::size_t i = 0; i < chances.size(); ++i) {
    const double p = chances[i];
    EXPECT_NEAR(counts[i], p * kDraws, kSigmas * std::sqrt(p * (1 - p) * kDraws));
  }
}

TEST(Random, IntegersHaveNoBias) {
  const Array key = random::key(7);
  const Array small = random::integers(key, kDraws, -128, 128, int8);
  EXPECT_TRUE(is_even(small.to_vector<std::int64_t>(), 256));
  const Array dice = random::integers(key, kDraws, -2, 5);
  EXPECT_TRUE(is_even(dice.to_vector<std::int64_t>(), 7));
  EXPECT_TRUE(near(stack({min(dice), max(dice)}), {-2, 4}));

  // With too few bits, a span of 3/4 of their range makes a third of it twice as likely: the lowest
  // third by a remainder, and every third value by a product.
  for (const int width : {32, 64}) {
    const std::int64_t quarter = std::int64_t{1} << (width - 2);
    const Array x = random::integers(key, kDraws, -2 * quarter, quarter);
    EXPECT_TRUE(is_even((x % 3).to_vector<std::int64_t>(), 3));
    EXPECT_TRUE(is_even(floor_divide(x, quarter / 8).to_vector<std::int64_t>(), 24));
  }
}

TEST(Random, APermutationHasEachIndexOnce) {
  Integers sizes{0, 1, 2, 7, 16, 255, 256, 257, 16'384, 16'385, 65'537, 100'000};
  for (std::int64_t n = 17; n < 70; ++n) sizes.push_back(n);
  for (const std::int64_t n : sizes) {
    Integers order = random::permutation(random::key(n), n).to_vector<std::int64_t>();
    EXPECT_TRUE(n < 7 || !std::ranges::is_sorted(order)) << n;
    std::ranges::sort(order);
    EXPECT_EQ(order, counting<std::int64_t>(n).to_vector<std::int64_t>()) << n;
  }
}

TEST(Random, APartOfAPermutationCostsOnlyItsOwnSize) {
  const Array key = random::key(8);
  const Integers whole = random::permutation(key, 1000).to_vector<std::int64_t>();
  EXPECT_EQ(random::permutation(key, 1000, asarray({999, 3, 1000, -1})).to_vector<std::int64_t>(),
            (Integers{whole[999], whole[3], 1000, 1000}));
  for (const std::int64_t n : {(std::int64_t{1} << 31) - 1, (std::int64_t{5} << 40) + 5}) {
    Integers part = random::permutation(key, n, arange(n - 50'000, n)).to_vector<std::int64_t>();
    EXPECT_EQ(std::set(part.begin(), part.end()).size(), part.size());
    for (std::int64_t& index : part) index = index * 100 / n;
    EXPECT_TRUE(is_even(part, 100));
  }
}

/// Where the first `count` positions go, for the seeds 0, 1, ..., as the digits of one number.
Array leading(std::int64_t n, std::int64_t count, std::int64_t seeds) {
  const auto digits = [&](const Array& seed) {
    return sum(random::permutation(random::key(seed), n, arange(count)) * pow(n, arange(count)));
  };
  return jit(vmap(digits))(arange(seeds));
}

TEST(Random, EveryOrderIsEquallyLikely) {
  EXPECT_TRUE(is_even(leading(5, 5, 100'000).to_vector<std::int64_t>(), 120));
  for (const std::int64_t n : {17, 33, 100}) {
    EXPECT_TRUE(is_even(leading(n, 2, 200'000).to_vector<std::int64_t>(), n * (n - 1))) << n;
  }
  constexpr std::int64_t kLarge = 16'385;
  const Array pairs = leading(kLarge, 2, 200'000);
  EXPECT_TRUE(is_even((pairs % kLarge).to_vector<std::int64_t>(), kLarge));
  const Array gaps = (pairs - floor_divide(pairs, kLarge)) % kLarge;
  EXPECT_TRUE(is_even(gaps.to_vector<std::int64_t>(), kLarge - 1));
}

TEST(Random, DerivingAKeyCostsNoLaunch) {
  const auto step = jit([](const Array& key, const Array& number, const Array& x) {
    const std::vector<Array> keys = random::split(random::fold_in(key, number));
    return nn::dropout(random::fold_in(keys[1], 3), x, 0.5);
  });
  const Array x = counting({100, 30});
  const Array key = random::key(0);
  const Array first = step(key, 0, x);
  const Counts counts;
  const Array second = step(key, 1, x);
  EXPECT_EQ(counts.launches(), 1);
  EXPECT_EQ(counts.traces(), 0);
  EXPECT_NE(second.to_vector<double>(), first.to_vector<double>());
}

TEST(Dropout, KeepsTheMeanAndUsesOneMaskInBothPasses) {
  const Array key = random::key(9);
  const Array x = full(kDraws, 3.0);
  const Array y = nn::dropout(key, x, 0.25);
  const Doubles values = y.to_vector<double>();
  EXPECT_EQ(std::set(values.begin(), values.end()), (std::set{0.0, 4.0}));
  EXPECT_NEAR(mean(y).item(), 3, kSigmas * std::sqrt(3.0 / kDraws));
  const Array slope = grad([&](const Array& v) { return sum(nn::dropout(key, v, 0.25)); })(x);
  EXPECT_TRUE(near(slope * 3, values));
  EXPECT_TRUE(is(nn::dropout(key, floats({1, kInf}), 0), float32, 2, {1, kInf}));
  EXPECT_TRUE(is(nn::dropout(key, astype(floats({1, kInf}), float16), 1), float16, 2, {0, 0}));
}

TEST(Random, MistakesAreNamed) {
  const Array key = random::key(0);
  EXPECT_ERROR(random::normal(42, 3), Type, "normal: a key is a 0-d uint64 array");
  EXPECT_ERROR(random::split(zeros(2, uint64)), Type, "split: a key is a 0-d uint64 array");
  EXPECT_ERROR(random::split(key, -1), Value, "split: the count is -1");
  EXPECT_ERROR(random::key(0.5), Type, "key: expected an integer");
  EXPECT_ERROR(random::key(zeros(2, int32)), Value, "key: a seed is one integer");
  EXPECT_ERROR(random::fold_in(key, 0.5), Type, "fold_in: expected an integer");
  EXPECT_ERROR(random::bits(key, 3, int8), Type, "bits: the dtype is uint32 or uint64");
  EXPECT_ERROR(random::uniform(key, 3, int32), Type, "uniform: int32 is not a float");
  EXPECT_ERROR(random::uniform(key, 3, float32, zeros(2)), Value, "uniform: float32(2,) does not");
  EXPECT_ERROR(random::normal(key, -3), Value, "normal: ");
  EXPECT_ERROR(random::bernoulli(key, 1.5), Value, "bernoulli: the probability 1.5");
  EXPECT_ERROR(random::integers(key, 3, 5, 5), Value, "integers: there is none");
  EXPECT_ERROR(random::integers(key, 3, -1, 5, uint8), Value, "integers: -1 to 4 do not fit uint8");
  EXPECT_ERROR(random::permutation(key, -1), Value, "permutation: ");
  EXPECT_ERROR(random::permutation(key, 5, zeros(2)), Type, "permutation: positions are integers");
  EXPECT_ERROR(nn::dropout(key, zeros(2), -0.1), Value, "dropout: the rate -0.1");
  EXPECT_ERROR(nn::dropout(zeros(2), key, 0.1), Type, "dropout: a key is");
}

}  // namespace
}  // namespace hotfuse
