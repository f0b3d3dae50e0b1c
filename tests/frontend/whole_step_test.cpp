// Whole steps and solves: their launches, and their values beside those with fusion off. They run
// on whichever device HOTFUSE_DEVICE names.
#include <cstdlib>
#include <random>

#include "../support/full_run.hpp"
#include "expect.hpp"

namespace hotfuse {
namespace {

using Arrays = std::vector<Array>;
using Layers = std::vector<nn::Dense>;
using Widths = std::vector<std::int64_t>;
using Function = std::function<Arrays(const Arrays&)>;
using Activation = Array (*)(const Array&);

Array tanh_of(const Array& x) { return tanh(x); }
Array gelu_of(const Array& x) { return nn::gelu(x); }

Array through(std::span<const Array> weights, Array x, Activation activation) {
  for (std::size_t i = 0; i < weights.size(); i += 2) {
    x = matmul(x, weights[i]) + weights[i + 1];
    if (i + 2 < weights.size()) x = activation(x);
  }
  return x;
}

Array rk4_step(const std::function<Array(const Array&)>& field, const Array& y, double dt) {
  const Array k1 = field(y);
  const Array k2 = field(y + k1 * (dt / 2));
  const Array k3 = field(y + k2 * (dt / 2));
  const Array k4 = field(y + k3 * dt);
  return y + (k1 + 2 * k2 + 2 * k3 + k4) * (dt / 6);
}

class WholeStep : public ::testing::Test {
 protected:
  void TearDown() override { set_options(before_); }

  std::int64_t pick(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
  }

  Array noise(const Shape& shape, double scale = 1) {
    Doubles values(std::accumulate(shape.begin(), shape.end(), 1UL, std::multiplies<>()));
    for (double& value : values) value = scale * static_cast<double>(pick(-1000, 1000)) / 1000;
    return floats(values, shape);
  }

  Array indices(std::int64_t count, std::int64_t rows) {
    std::vector<std::int64_t> values(static_cast<std::size_t>(count));
    for (std::int64_t& value : values) value = pick(0, rows - 1);
    return asarray(values, Shape{count});
  }

  /// A weight and a bias for each layer.
  Arrays network(const Widths& widths) {
    Arrays weights;
    for (std::size_t i = 1; i < widths.size(); ++i) {
      weights.push_back(
          noise({widths[i - 1], widths[i]}, std::sqrt(3.0 / static_cast<double>(widths[i - 1]))));
      weights.push_back(noise({widths[i]}, 0.3));
    }
    return weights;
  }

  /// Returns the launches of a steady call with fusion on, which must allocate nothing. Each call's
  /// first `carried` results are donated to the next, as its first arguments.
  int compare(const Function& function, const Arrays& arguments, std::ptrdiff_t carried = 0) {
    Options chosen = options();
    chosen.fusion = false;
    set_options(chosen);
    const Arrays expected = jit(function)(arguments);
    chosen.fusion = true;
    set_options(chosen);
    const auto fused = jit(
        [&](Arrays state, const Arrays& data) {
          state.insert(state.end(), data.begin(), data.end());
          return function(state);
        },
        {.donate_argnums = {0}});
    const Arrays data(arguments.begin() + carried, arguments.end());
    Arrays actual;
    for (const Array& leaf : std::span(arguments).first(carried)) actual.push_back(leaf * 1);
    const auto call = [&] {
      actual.resize(static_cast<std::size_t>(carried));
      actual = fused(std::move(actual), data);
    };
    call();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const Doubles values = expected[i].to_vector<double>();
      double largest = 0;
      for (const double value : values) largest = std::max(largest, std::fabs(value));
      EXPECT_TRUE(std::isfinite(largest));
      EXPECT_TRUE(near(actual[i], values, 0, (2e-4 * largest) + 1e-6)) << "output " << i;
    }
    call();
    const Stats start = stats();
    call();
    EXPECT_EQ(stats().allocations, start.allocations);
    return static_cast<int>(stats().launches - start.launches);
  }

  /// The loss, and the weights and moments after a step of `optimizer` from a state made of them.
  int train(const std::function<Array(const Arrays& weights, const Arrays& data)>& loss,
            const Arrays& weights, const Arrays& data,
            const optim::Optimizer& optimizer = optim::adam(1e-3, {.eps = 1e-2})) {
    const optim::State<Arrays> like = optimizer.init(weights);
    Arrays arguments = tree_leaves(like);
    const auto count = std::ssize(arguments);
    arguments.insert(arguments.end(), data.begin(), data.end());
    return compare(
        [&](const Arrays& leaves) {
          optim::State<Arrays> state = detail::unflatten(like, leaves);
          auto [value, grads] =
              value_and_grad(loss)(state.params, Arrays(leaves.begin() + count, leaves.end()));
          Arrays results = tree_leaves(optimizer.update(std::move(state), grads));
          results.push_back(value);
          return results;
        },
        arguments, count);
  }

  int fit(const Widths& widths, std::int64_t batch, Activation activation) {
    return train(
        [&](const Arrays& weights, const Arrays& data) {
          return nn::mean_squared_error(through(weights, data[0], activation), data[1]);
        },
        network(widths), {noise({batch, widths.front()}), noise({batch, widths.back()})});
  }

  /// Calls `body` for each seed of a slice, with the generator seeded.
  void each_seed(std::uint64_t slice, const std::function<void()>& body) {
    const char* chosen = std::getenv("HOTFUSE_TEST_SEED");
    const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
    if (options().device != "cpu") slice = (slice + 2) / 3;
    const std::uint64_t count = harness::case_count(slice, 20 * slice);
    for (std::uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      random_.seed(seed);
      body();
    }
  }

  std::int64_t any_batch() {
    constexpr std::array kBatches{1, 3, 16, 17, 33, 100, 300};
    return kBatches.at(static_cast<std::size_t>(pick(0, kBatches.size() - 1)));
  }
  Activation any_activation() {
    constexpr std::array<Activation, 4> kSmooth{tanh_of, gelu_of, nn::swish, nn::softplus};
    return kSmooth.at(static_cast<std::size_t>(pick(0, kSmooth.size() - 1)));
  }

 private:
  Options before_ = options();
  std::mt19937_64 random_;
};

TEST_F(WholeStep, OfAnMlpWithAdamIsTwoLaunches) {
  EXPECT_EQ(fit({2, 10, 10, 10, 10, 10, 10, 10, 1}, 500, nn::relu), 2);
}

TEST_F(WholeStep, OfOtherDepthsWidthsAndActivationsIsTwoLaunches) {
  EXPECT_LE(fit({7, 33, 5, 19, 3}, 77, gelu_of), 2);
  EXPECT_LE(fit(Widths(25, 6), 40, tanh_of), 2);
  EXPECT_LE(fit({20, 64, 64, 2}, 9, nn::swish), 2);
  EXPECT_LE(fit({4, 32, 16, 4}, 1, nn::swish), 2);
}

TEST_F(WholeStep, OfSoftmaxRegressionIsTwoLaunches) {
  const Arrays weights = network({50, 10});
  const auto loss = [](const Arrays& w, const Array& x, const Array& labels) {
    return nn::softmax_cross_entropy(matmul(x, w[0]) + w[1], labels);
  };
  const Function step = [&](const Arrays& in) {
    auto [value, grads] = value_and_grad(loss)(Arrays{in[0], in[1]}, in[2], in[3]);
    return Arrays{value, grads[0], grads[1]};
  };
  const Array labels = nn::one_hot(indices(17'000, 10), 10);
  EXPECT_EQ(compare(step, {weights[0], weights[1], noise({17'000, 50}), labels}), 2);
}

TEST_F(WholeStep, WithResidualsLayerNormAndAnOptimizerWrittenByHandIsTwoLaunches) {
  const optim::Optimizer signed_momentum("by hand", 1, [](const Array&, DType) {
    return [](const Array& param, const Array& grad, std::span<Array> moments) {
      moments[0] = 0.9 * moments[0] + grad;
      return param - 0.01 * tanh(moments[0]);
    };
  });
  Arrays weights = network({12, 12, 12, 12});
  weights.push_back(noise({12}));
  const auto loss = [](const Arrays& w, const Arrays& data) {
    Array x = data[0];
    for (std::size_t i = 0; i < 6; i += 2) {
      x = x + nn::gelu(matmul(nn::layer_norm(x, w[6]), w[i]) + w[i + 1]);
    }
    return nn::mean_squared_error(x, data[1]);
  };
  EXPECT_EQ(train(loss, weights, {noise({90, 12}), noise({90, 12})}, signed_momentum), 2);
}

TEST_F(WholeStep, GathersItsMinibatchInTheSameTwoLaunches) {
  const auto loss = [](const Arrays& w, const Arrays& data) {
    return nn::mean_squared_error(through(w, take(data[0], data[2], 0), tanh_of),
                                  take(data[1], data[2], 0));
  };
  EXPECT_EQ(train(loss, network({9, 10, 2}), {noise({400, 9}), noise({400, 2}), indices(70, 400)}),
            2);
}

TEST_F(WholeStep, WithAnEmbeddingHasOneMoreLaunchForItsGradient) {
  Arrays weights = network({8, 10, 1});
  weights.push_back(noise({50, 8}));
  const auto loss = [](const Arrays& w, const Arrays& data) {
    return nn::mean_squared_error(through(std::span(w).first(4), take(w[4], data[0], 0), tanh_of),
                                  data[1]);
  };
  EXPECT_LE(train(loss, weights, {indices(70, 50), noise({70, 1})}), 3);
}

TEST_F(WholeStep, ThroughABatchOfSolvesIsTwoLaunches) {
  const auto loss = [](const Arrays& weights, const Arrays& data) {
    const std::span w(weights);
    const auto field = [&](const Array& y) { return through(w.subspan(2, 6), y, tanh_of); };
    const auto round = [&](const Array& y) {
      return std::pair(rk4_step(field, y, 0.125), Nothing());
    };
    const Array end = scan(round, tanh(through(w.first(2), data[0], tanh_of)), 8).first;
    return nn::softmax_cross_entropy(through(w.last(2), end, tanh_of), data[1]);
  };
  EXPECT_EQ(train(loss, network({49, 20, 10, 10, 20, 10}),
                  {noise({72, 49}), nn::one_hot(indices(72, 10), 10)}),
            2);
}

TEST_F(WholeStep, ThroughOneTrajectoryIsAtMostThreeLaunchesAtAnyLength) {
  const Arrays weights = network({4, 32, 16, 8, 4});
  const auto solve = [&](std::int64_t steps) {
    const auto loss = [&](const Arrays& w, const Arrays& data) {
      const auto round = [&](const Array& y) {
        const Array next =
            rk4_step([&](const Array& x) { return through(w, x, nn::swish); }, y, 0.01);
        return std::pair(next, next);
      };
      const Array states = scan(round, data[0], steps).second;
      return sum(states * states);
    };
    return train(loss, weights, {noise({4})});
  };
  EXPECT_LE(solve(40), 3);
  const Counts counts;
  EXPECT_LE(solve(43), 3);
  EXPECT_EQ(counts.kernels(), 0);
}

// The backward loop reads a turned copy of each weight, which has no rows.
TEST_F(WholeStep, ThroughAFewTrajectoriesAgreesWithFusionOff) {
  const auto loss = [](const Arrays& w, const Arrays& data) {
    const auto round = [&](const Array& y) {
      return std::pair(y + 0.25 * through(w, y, nn::swish), Nothing());
    };
    const Array end = scan(round, data[0], 3).first;
    return sum(end * end);
  };
  for (const std::int64_t batch : {1, 2, 13}) {
    EXPECT_LE(train(loss, network({5, 24, 11, 5}), {noise({batch, 5})}), 3) << batch;
  }
}

TEST_F(WholeStep, CompilesNothingForAnotherBatchInItsSizeClass) {
  fit({2, 10, 10, 1}, 500, nn::relu);
  const Arrays weights = network({2, 10, 10, 1});
  const auto step = jit([](const Arrays& w, const Array& x, const Array& y) {
    return grad(
        [&](const Arrays& v) { return nn::mean_squared_error(through(v, x, nn::relu), y); })(w);
  });
  step(weights, noise({500, 2}), noise({500, 1}));
  const Counts counts;
  for (const std::int64_t batch : {17, 32, 100, 257, 2000, 16'384}) {
    step(weights, noise({batch, 2}), noise({batch, 1}));
    EXPECT_EQ(counts.kernels(), 0) << batch;
  }
}

TEST_F(WholeStep, AsAnEpochInOneScanIsReplayedWithNoReturnToTheCaller) {
  constexpr std::int64_t kSteps = 5;
  const auto loss = [](const Arrays& w, const Array& x, const Array& y) {
    return nn::mean_squared_error(through(w, x, tanh_of), y);
  };
  const auto step = [&](Arrays w, const std::pair<Array, Array>& batch) {
    auto [value, grads] = value_and_grad(loss)(w, batch.first, batch.second);
    for (std::size_t i = 0; i < w.size(); ++i) w[i] = w[i] - 0.1 * grads[i];
    return std::pair(w, value);
  };
  Arrays weights = network({3, 10, 10, 1});
  const Array xs = noise({kSteps, 200, 3});
  const Array ys = noise({kSteps, 200, 1});
  const auto epoch = jit([&](const Arrays& w) { return scan(step, w, std::pair(xs, ys)); });
  epoch(weights);
  const Counts counts;
  const auto [trained, losses] = epoch(weights);
  EXPECT_LE(counts.launches(), (4 * kSteps) + 2);
  Doubles expected;
  for (std::int64_t i = 0; i < kSteps; ++i) {
    Array value;
    std::tie(weights, value) = jit(step)(weights, std::pair(xs[i], ys[i]));
    expected.push_back(value.item());
  }
  EXPECT_TRUE(near(losses, expected, 1e-5));
  EXPECT_TRUE(near(trained[2], weights[2].to_vector<double>(), 0, 1e-5));
}

TEST_F(WholeStep, OfTrajectoriesWithTheirOwnLengthsIsOneLaunch) {
  const auto collatz = [](const Array& start) {
    using State = std::pair<Array, Array>;
    const auto next = [](const State& at) {
      return State(where(at.first % 2 == 0, floor_divide(at.first, 2), 3 * at.first + 1),
                   at.second + 1);
    };
    return while_loop([](const State& at) { return at.first > 1; }, next, State(start, start * 0))
        .second;
  };
  Doubles expected;
  for (std::int64_t n = 0; n < 300; ++n) {
    expected.push_back(0);
    for (std::int64_t at = n; at > 1; at = at % 2 == 0 ? at / 2 : (3 * at) + 1) ++expected.back();
  }
  const auto lengths = jit(vmap(collatz));
  const Array starts = counting<std::int64_t>({300});
  EXPECT_TRUE(near(lengths(starts), expected, 0));
  const Counts counts;
  lengths(starts);
  EXPECT_EQ(counts.launches(), 1);
}

TEST_F(WholeStep, WithDropoutIsTwoLaunches) {
  const auto loss = [](const Arrays& w, const Arrays& data) {
    const Arrays keys = random::split(random::key(data[2]), 3);
    Array x = data[0];
    for (std::size_t i = 0; i < 3; ++i) {
      x = nn::dropout(keys[i], tanh(matmul(x, w[2 * i]) + w[(2 * i) + 1]), 0.25);
    }
    return nn::mean_squared_error(x, data[1]);
  };
  const Array seed = asarray(std::vector<std::int64_t>{7}, Shape{});
  EXPECT_EQ(train(loss, network({5, 11, 11, 3}), {noise({70, 5}), noise({70, 3}), seed}), 2);
}

TEST_F(WholeStep, GivesEachTileItsOwnRowsOfWhatAllTilesCompute) {
  const auto shifted = jit([](const Array& start, const Array& zeros, const Array& t) {
    const Array offsets = expand_dims(t - mean(t), 1);
    const auto round = [&](const Array& h) {
      return std::pair(matmul(h, zeros) + offsets, Nothing());
    };
    return scan(round, start, 2).first;
  });
  Doubles expected;
  for (int row = 0; row < 300; ++row) expected.insert(expected.end(), 4, row - 149.5);
  EXPECT_TRUE(
      near(shifted(noise({300, 4}), floats(Doubles(16), Shape{4, 4}), counting({300})), expected));
}

TEST_F(WholeStep, KeepsWhatAReversedUpdateOfAWholeArrayReads) {
  const Slice backwards({}, {}, -1);
  const auto doubled = jit(
      [&](const Array& x) { return slice_update(zeros_like(x), {backwards}, 2 * x[backwards]); },
      {.donate_argnums = {0}});
  EXPECT_TRUE(near(doubled(floats({1, 2, 3, 4, 5}) * 1), {2, 4, 6, 8, 10}));
}

TEST_F(WholeStep, OfRandomNetworksAgreesWithFusionOff) {
  each_seed(9, [&] {
    Widths widths;
    for (std::int64_t layer = pick(2, 5); layer > 0; --layer) {
      widths.push_back(pick(0, 1) == 0 ? pick(1, 12) : pick(13, 70));
    }
    const std::int64_t batch = any_batch();
    const Activation activation = any_activation();
    const std::int64_t extras = pick(0, 63);
    const auto loss = [&](const Arrays& w, const Arrays& data) {
      Array x = (extras & 1) != 0 ? transpose(data[2]) : data[0];
      // What needs all the rows, and is small, is computed by every tile.
      if (extras % 3 == 0) x = x - mean(x, 0, true);
      for (std::size_t i = 0; i < w.size(); i += 2) {
        const Array weight = (extras & 2) != 0 ? w[i] / sqrt(sum(w[i] * w[i], 0, true) + 1) : w[i];
        Array y = activation(matmul(x, weight) + w[i + 1]);
        if ((extras & 4) != 0 && y.shape()[1] > 3) y = nn::layer_norm(y);
        if ((extras & 8) != 0)
          y = y + 0.5 * roll(y, {1}, 1) - mean(y, 0, true) * (i == 2 ? 0.5 : 0.0);
        x = (extras & 16) != 0 ? y + mean(x, 1, true) : y;
      }
      return (extras & 32) != 0 ? nn::softmax_cross_entropy(x, nn::softmax(data[1]))
                                : nn::mean_squared_error(x, data[1]);
    };
    train(loss, network(widths),
          {noise({batch, widths.front()}), noise({batch, widths.back()}),
           noise({widths.front(), batch})});
  });
}

TEST_F(WholeStep, OfRandomLoopsAgreesWithFusionOff) {
  each_seed(9, [&] {
    const std::int64_t width = pick(2, 24);
    const std::int64_t batch = any_batch();
    const std::int64_t steps = pick(1, 6);
    const Activation activation = any_activation();
    const std::int64_t extras = pick(0, 63);
    const auto trajectory = [&](const Arrays& w, const Array& start, const Array& inputs) {
      using State = std::pair<Array, Array>;
      const auto field = [&](const Array& y) { return tanh(through(w, y, activation)); };
      const auto round = [&](const State& state, const Array& input) {
        auto [y, time] = state;
        y = 0.5 * y + field(y + input) * cos(time);
        if ((extras & 1) != 0) y = concat({y[Slice(1, width)], y[Slice(0, 1)] * 0.5});
        if ((extras & 2) != 0) {
          y = cond(input[0] > 0, field, [](const Array& x) { return x * 0.75; }, y);
        }
        if ((extras & 4) != 0) {
          const auto halve = [](const State& at) { return State(sin(at.first), at.second * 0.5); };
          const auto is_far = [](const State& at) { return at.second > 0.2; };
          y = while_loop(is_far, halve, State(y, abs(input[1])), 4).first;
        }
        return std::pair(State(y, time + 0.25), y);
      };
      const auto [end, states] =
          scan(round, State(start, sum(w[1])), inputs, {}, (extras & 8) != 0);
      return (extras & 16) != 0 ? sum(states * states) : sum(end.first * end.first);
    };
    const auto loss = [&](const Arrays& w, const Arrays& data) {
      if ((extras & 32) != 0) return trajectory(w, data[0][0], data[1][0]);
      const auto one = [&](const Array& start, const Array& inputs) {
        return trajectory(w, start, inputs);
      };
      return mean(vmap(one)(data[0], data[1]));
    };
    train(loss, network({width, pick(1, 20), width}),
          {noise({batch, width}), noise({batch, steps, width})});
  });
}

}  // namespace
}  // namespace hotfuse
