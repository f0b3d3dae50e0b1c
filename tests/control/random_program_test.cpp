// Seeded random programs, each built twice: with loops and vmap, and with both written out. Every
// transform of the first must give what the scalar reference gives for the second.
#include <cstdlib>
#include <random>

#include "../support/full_run.hpp"
#include "control/graphs.hpp"
#include "reference/random_graph.hpp"

namespace hotfuse {
namespace {

constexpr std::int64_t kWidth = 3;

struct Weights {
  Array matrix;
  Array bias;
  Array scale;
  Array table;
};

/// From two vectors to a third. One seed makes the same choices whether or not it is written out.
class Program {
 public:
  Program(Weights weights, bool is_written_out)
      : weights_(std::move(weights)), is_written_out_(is_written_out) {}

  [[nodiscard]] Array block(std::uint64_t seed, int depth, Array x, Array y) const {
    std::mt19937_64 random(seed);
    for (std::uint64_t steps = 1 + (random() % 3); steps > 0; --steps) {
      const bool nests = depth > 0 && random() % 2 == 0;
      Array next = nests ? control(random(), depth - 1, x, y) : plain(random(), x, y);
      if (random() % 2 == 0) y = x;
      x = std::move(next);
    }
    return x;
  }

  [[nodiscard]] Array control(std::uint64_t seed, int depth, const Array& x, const Array& y) const {
    switch (seed % 5) {
      case 0:
      case 1:
        return with_scan(seed / 5, depth, x, y);
      case 2:
        return with_while(seed / 5, depth, x, y);
      case 3:
        return with_cond(seed / 5, depth, x, y);
      default:
        return mean(mapped([&](const Array& row) { return block(seed / 5, depth, row, y); },
                           stack({x, 0.5 - y})),
                    0);
    }
  }

  [[nodiscard]] Array mapped(const std::function<Array(Array)>& function, const Array& rows) const {
    if (!is_written_out_) return vmap(function)(rows);
    Arrays results;
    for (std::int64_t i = 0; i < rows.shape(0); ++i) results.push_back(function(rows[i]));
    return stack(results);
  }

 private:
  [[nodiscard]] Array plain(std::uint64_t seed, const Array& x, const Array& y) const {
    const auto& [matrix, bias, scale, table] = weights_;
    const auto places = [&] { return astype(floor((2.3 * y) + 0.1234), int32); };
    switch (seed % 13) {
      case 0:
        return tanh(matmul(x, matrix) + bias);
      case 1:
        return sin(matmul(matrix, x)) * y;
      case 2:
        return (scale * x) + (0.3 * y);
      case 3:
        return x - mean(tanh(x * y));
      case 4:
        return nn::swish(x) + table[1];
      case 5:
        return (x * mean(table[places()], 0)) + 0.1;
      case 6:
        return scatter_add(bias, places(), x * scale);
      case 7:
        return scatter_set(y, places(), x) + (0.5 * take(x, places()));
      case 8:
        return concat({x[Slice(1, {})], y[Slice(0, 1)]}) * cos(bias);
      case 9:
        return slice_update(x, 1, max(y) * scale);
      case 10:
        return custom_jvp([](const Array& a, const Array& b) { return sin(a) * exp(b); },
                          [](const Array& a, const Array& b, const Array& da, const Array& db) {
                            return exp(b) * ((cos(a) * da) + (sin(a) * db));
                          })(x, bias);
      case 11:
        return cos(matmul(matrix * matrix.T(), x));
      default:
        return bias + 0.25;
    }
  }

  [[nodiscard]] Array with_scan(std::uint64_t seed, int depth, const Array& x,
                                const Array& y) const {
    struct Carry {
      Array state;
      Array time;
      Array fixed;
    };
    const auto length = static_cast<std::int64_t>(seed % 4);
    const bool reverse = (seed / 4) % 2 == 0;
    const Array xs = ((seed / 8) % 2 == 0 ? weights_.table : weights_.table * y)[Slice(0, length)];
    const auto step = [&](const Carry& carry, const Array& row) {
      const Array next = block(seed / 16, depth, carry.state + row, carry.fixed * carry.time);
      return std::pair{Carry{next, carry.time + 0.25, carry.fixed}, sin(carry.state) * row};
    };
    Carry carry{x, ones({}, float64), y};
    Array ys = zeros_like(xs);
    if (!is_written_out_) std::tie(carry, ys) = scan(step, carry, xs, {}, reverse);
    for (std::int64_t done = 0; is_written_out_ && done < length; ++done) {
      const std::int64_t i = reverse ? length - 1 - done : done;
      const auto [next, row] = step(carry, xs[i]);
      carry = next;
      ys = slice_update(ys, i, row);
    }
    return (carry.state / carry.time) + sum(ys * xs, 0);
  }

  [[nodiscard]] Array with_while(std::uint64_t seed, int depth, const Array& x,
                                 const Array& y) const {
    using Carry = std::pair<Array, Array>;
    constexpr int kMostSteps = 3;
    const Array limit = seed % 3 == 0 ? sum(weights_.bias) + 1 : 1.5 * abs(y[0]) - 0.2;
    const auto goes_on = [&](const Carry& carry) { return carry.second < limit; };
    const auto step = [&](const Carry& carry) {
      const Array stride = (seed / 3) % 2 == 0 ? Array(0.37) : 0.2 + square(sin(carry.first[1]));
      return Carry{block(seed / 6, depth, carry.first, y), carry.second + stride};
    };
    Carry carry{x, zeros({}, float64)};
    if (!is_written_out_) carry = while_loop(goes_on, step, carry, kMostSteps);
    for (int i = 0; is_written_out_ && i < kMostSteps; ++i) {
      const Array holds = goes_on(carry);
      carry = tree_map([&](const Array& a, const Array& b) { return where(holds, a, b); },
                       step(carry), carry);
    }
    return carry.first * cos(carry.second);
  }

  [[nodiscard]] Array with_cond(std::uint64_t seed, int depth, const Array& x,
                                const Array& y) const {
    const Array holds = (seed % 3 == 0 ? weights_.scale : x[0] + y[2]) > 0.0123;
    const auto first = [&] { return block(seed / 3, depth, x, y); };
    const auto second = [&] { return seed % 4 == 0 ? x : block(seed / 7, depth, y, x); };
    return is_written_out_ ? where(holds, first(), second()) : cond(holds, first, second);
  }

  Weights weights_;
  bool is_written_out_;
};

using Point = std::pair<Weights, Array>;

Point point(double seed) {
  return {{wavy({kWidth, kWidth}, seed), wavy({kWidth}, seed + 0.1), wavy({}, seed + 0.2),
           wavy({4, kWidth}, seed + 0.3)},
          wavy({3, kWidth}, seed + 0.4)};
}

/// Transform number `which` of the program of `seed`.
Arrays transformed(std::uint64_t seed, std::uint64_t which, bool is_written_out) {
  const auto one = [&](const Weights& weights, const Array& x) {
    const Program program(weights, is_written_out);
    return sum(sin(program.control(seed, static_cast<int>(seed % 3), x, flip(x))));
  };
  const auto first = [&](const Point& at) { return one(at.first, at.second[0]); };
  const auto each = [&](const Point& at, const std::function<Array(Array)>& function) {
    return Program(at.first, is_written_out).mapped(function, at.second);
  };
  const auto all = [&](const Point& at) {
    return sum(sin(each(at, [&](const Array& x) { return one(at.first, x); })));
  };
  const auto squared_gradient = [&](const Point& at) {
    return square(optim::global_norm(seed % 2 == 0 ? grad(first)(at) : grad(all)(at)));
  };
  const Point at = point(static_cast<double>(seed));
  const Point direction = point(0.5);
  switch (which) {
    case 0:
      return tree_leaves(value_and_grad(first)(at));
    case 1:
      return tree_leaves(value_and_grad(all)(at));
    case 2:
      return tree_leaves(jvp(all, at, direction));
    case 3:
      return {each(at, [&](const Array& x) { return grad(one)(at.first, x).matrix; })};
    case 4:
      return tree_leaves(jvp(grad(first), at, direction));
    default:
      return tree_leaves(grad(squared_gradient)(at));
  }
}

using harness::case_count;

// HOTFUSE_TEST_SEED sets the first seed, to try other programs or to repeat a failure.
TEST(RandomPrograms, AgreeWithTheSameWrittenOut) {
  const char* chosen = std::getenv("HOTFUSE_TEST_SEED");
  const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  for (std::uint64_t seed = first; seed < first + case_count(18, 1000); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const std::uint64_t program = std::mt19937_64(seed)() % 1'000'000'007;
    const Doubles expected = reference_values([&] { return transformed(program, seed % 6, true); });
    EXPECT_NO_THROW(
        EXPECT_TRUE(gives([&] { return transformed(program, seed % 6, false); }, expected, 1e-8)));
  }
}

TEST(RandomPrograms, HaveTheDerivativesOfFiniteDifferences) {
  constexpr double kStep = 1e-6;
  for (std::uint64_t seed = 0; seed < case_count(40, 400); ++seed) {
    const auto function = [&](const Point& at) {
      const Program program(at.first, false);
      return sum(sin(program.control(seed * 7919, 1, at.second[0], at.second[1])));
    };
    const Point at = point(static_cast<double>(seed));
    const Point direction = point(0.5);
    const Doubles found = reference_values([&] {
      const auto moved = [&](double by) {
        return function(
            tree_map([&](const Array& x, const Array& d) { return x + (by * d); }, at, direction));
      };
      Array along = 0;
      const Arrays directions = tree_leaves(direction);
      std::size_t next = 0;
      for (const Array& g : tree_leaves(grad(function)(at))) along += sum(g * directions[next++]);
      return Arrays{(moved(kStep) - moved(-kStep)) / (2 * kStep), along,
                    jvp(function, at, direction).second};
    });
    EXPECT_NEAR(found[1], found[0], 1e-6 * (1 + std::fabs(found[0]))) << "seed " << seed;
    EXPECT_NEAR(found[2], found[0], 1e-6 * (1 + std::fabs(found[0]))) << "seed " << seed;
  }
}

TEST(RandomGraphs, KeepTheirValuesWhenLoopsAreSimplified) {
  for (std::uint64_t seed = 0; seed < case_count(300, 5000); ++seed) {
    const reference::Case test = reference::random_case(seed, reference::Flavour::Mixed);
    SCOPED_TRACE("seed " + std::to_string(seed));
    ir::verify(test.graph);
    const ir::Graph graph = ir::simplify(test.graph);
    ir::verify_simplified(graph);
    const std::vector<reference::Values> outputs = reference::run(graph, test.inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      ASSERT_EQ(reference::difference(graph[graph.outputs()[i]].dtype, outputs[i], test.outputs[i]),
                "")
          << reference::describe(test);
    }
  }
}

}  // namespace
}  // namespace hotfuse
