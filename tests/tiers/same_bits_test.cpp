// The interpreter, compiled code, and any change from one to the other give the same bits.
#include <random>

#include "../support/full_run.hpp"
#include "fixture.hpp"
#include "frontend/trace.hpp"
#include "runtime/cpu/cpu_kernel.hpp"
#include "runtime/executable.hpp"

namespace hotfuse {
namespace {

using SameBits = Tiers;

Array through(const Arrays& weights, Array x) {
  for (std::size_t i = 0; i < weights.size(); i += 2) {
    x = matmul(x, weights[i]) + weights[i + 1];
    if (i + 2 < weights.size()) x = i % 4 == 0 ? tanh(x) : nn::relu(x);
  }
  return x;
}

template <class T = float>
Arrays network(const std::vector<std::int64_t>& widths) {
  Arrays weights;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    weights.push_back(noise<T>({widths[i - 1], widths[i]}, static_cast<double>(i)));
    weights.push_back(noise<T>({widths[i]}, 0.5));
  }
  return weights;
}

/// The weights after 200 steps. `before_step` is given each step's number.
std::vector<std::byte> train(const std::function<void(int)>& before_step = [](int) {}) {
  using State = optim::State<Arrays>;
  const optim::Optimizer adam = optim::adam(1e-2);
  const auto loss = [](const Arrays& weights, const Array& x, const Array& y) {
    return nn::mean_squared_error(through(weights, x), y);
  };
  const auto step = jit(
      [&](State state, const Array& x, const Array& y) {
        const Arrays grads = grad(loss)(state.params, x, y);
        return adam.update(std::move(state), grads);
      },
      {.donate_argnums = {0}});
  const Array x = noise({1500, 3}, 1);
  const Array y = noise({1500, 1}, 2);
  State state =
      jit([&](const Arrays& weights) { return adam.init(weights); })(network({3, 12, 12, 1}));
  for (int i = 0; i < 200; ++i) {
    before_step(i);
    state = step(std::move(state), x, y);
  }
  return bytes_of(state.params);
}

TEST_F(SameBits, TrainingEndsInTheSameWeightsInEveryMode) {
  start_cold(CompileMode::Wait, 1);
  const std::vector<std::byte> expected = train();
  EXPECT_EQ(interpreted(), 0);
  for (const int threads : {1, 3}) {
    start_cold(CompileMode::Wait, threads);
    EXPECT_EQ(train(), expected);

    change_options([](Options& next) { next.compile = CompileMode::Forbid; });
    runtime::release_unused_kernels();
    EXPECT_EQ(train(), expected);

    start_cold(CompileMode::Off, threads);
    // The first step also copies the moments, which begin as one array.
    const auto skip_first = [&](int step) {
      if (step == 1) count_afresh();
    };
    EXPECT_EQ(train(skip_first), expected);
    EXPECT_EQ(interpreted(), launches());
    EXPECT_EQ(compiles(), 0);

    start_cold(CompileMode::Background, threads);
    std::filesystem::remove(folder_ / "gate");
    use_gated_compiler();
    std::uint64_t half = 0;
    const auto switch_half_way = [&](int step) {
      skip_first(step);
      if (step != 100) return;
      half = launches();
      open_gate();
      wait_for_compiles();
    };
    EXPECT_EQ(train(switch_half_way), expected);
    EXPECT_EQ(interpreted(), half);
    EXPECT_GE(launches(), half + 200);
  }
}

TEST_F(SameBits, NetworksOfAnyShapeOnEachTarget) {
  const bool is_full = harness::is_full_run();
  std::mt19937_64 random;
  const auto one_of = [&](std::initializer_list<std::int64_t> all) {
    return all.begin()[random() % all.size()];
  };
  for (const codegen::Target& target : codegen::targets()) {
    if (!codegen::runs_here(target)) continue;
    change_options([&](Options& next) { next.cpu_target = target.name; });
    for (int round = 0; round < (is_full ? 200 : 8); ++round) {
      std::vector<std::int64_t> widths(static_cast<std::size_t>(one_of({2, 3, 4})));
      for (std::int64_t& width : widths) width = one_of({1, 2, 3, 8, 10, 16, 33, 50, 64, 130});
      const Shape batch{one_of({1, 2, 7, 16, 100, 500, 2049}), widths[0]};
      const bool is_double = round % 4 == 3;
      const Arrays weights = is_double ? network<double>(widths) : network(widths);
      const Array x = is_double ? noise<double>(batch, 3) : noise(batch, 3);
      const auto loss = [&](const Arrays& all) {
        const Array y = through(all, x);
        return round % 2 == 0 ? mean(square(y)) : sum(nn::softmax(y) * y);
      };
      const auto run = [&](CompileMode mode) {
        start_cold(mode);
        return bytes_of(tree_leaves(jit(value_and_grad(loss))(weights)));
      };
      const std::vector<std::byte> compiled = run(CompileMode::Wait);
      EXPECT_TRUE(run(CompileMode::Off) == compiled)
          << target.name << ", round " << round << ", batch " << batch[0] << ", widths "
          << testing::PrintToString(widths);
      EXPECT_GT(interpreted(), 0);
    }
  }
}

TEST_F(SameBits, ReductionsOverManyShortRows) {
  for (const std::int64_t width : {2, 3, 8, 10, 17, 37}) {
    const Array x = noise({3001, width}, 1);
    const Array bias = noise({width}, 2);
    const auto reduce = [&] {
      const Array y = exp(x + bias);
      return Arrays{sum(y), max(x - bias), prod(1 + (x * bias * 1e-3)), sum(x > bias), y};
    };
    start_cold(CompileMode::Wait);
    const std::vector<std::byte> compiled = bytes_of(jit(reduce)());
    const std::vector<std::byte> alone = bytes_of({jit([&] { return sum(x * bias); })()});
    start_cold(CompileMode::Off);
    EXPECT_TRUE(bytes_of(jit(reduce)()) == compiled) << width;
    EXPECT_EQ(bytes_of({jit([&] { return sum(x * bias); })()}), alone) << width;
    EXPECT_EQ(interpreted(), launches());
  }
}

TEST_F(SameBits, ALoopThatIsTakenOverPartWay) {
  const Arrays weights = network({4, 16, 4});
  const auto solve = [&] {
    const auto round = [&](const Array& y) {
      return std::pair{sin(y + through(weights, y)), Nothing{}};
    };
    const auto rounds = [&](const Array& y) {
      return std::pair{scan(round, y, 70).first, sum(y, -1)};
    };
    return bytes_of(
        tree_leaves(jit([&](const Array& y) { return scan(rounds, y, 300); })(noise({200, 4}, 1))));
  };
  start_cold(CompileMode::Wait);
  const std::vector<std::byte> expected = solve();
  for (const int threads : {1, 3}) {
    start_cold(CompileMode::Background, threads);
    std::filesystem::remove(folder_ / "gate");
    use_gated_compiler();
    on_poll([&, is_first = true]() mutable {
      if (!std::exchange(is_first, false)) return false;
      open_gate();
      return !runtime::eventually([&] { return compiles() > 0; });
    });
    EXPECT_TRUE(solve() == expected);
    EXPECT_EQ(interpreted(), 1);
    EXPECT_EQ(compiles(), 1);
  }
}

// The code that takes over is that of another loop, so the result shows what each has done.
TEST_F(SameBits, CompiledCodeGoesOnWhereTheInterpreterStopped) {
  const Array start = asarray(std::vector<std::int64_t>{0}, Shape{});
  const Array step = asarray(std::vector<std::int64_t>{1}, Shape{});
  const auto walk = [&](bool is_up) {
    return [&, is_up] {
      using Carry = std::pair<Array, Array>;
      return while_loop([&](const Carry& at) { return at.first < step; },
                        [&](const Carry& at) {
                          return Carry{is_up ? at.first + step : at.first - step, at.second + step};
                        },
                        Carry{start, start});
    };
  };
  const auto kernels_of = [&](bool is_up) {
    const frontend::Traced traced =
        frontend::trace({}, [&](detail::Leaves) { return tree_leaves(walk(is_up)()); });
    const std::vector<ir::InputLayout> layouts(traced.captured.size());
    return runtime::Executable(traced.graph, layouts).plan().kernels;
  };
  const codegen::Target& target = runtime::cpu_target();
  const auto up = runtime::load_kernels(kernels_of(true), target, target.arithmetic);
  start_cold(CompileMode::Off);
  const auto down = runtime::cpu_kernels(kernels_of(false), target, target.arithmetic);
  ASSERT_EQ(down.size(), 1);
  on_poll([&] {
    if (down[0]->entry() == nullptr) down[0]->take_over(up.at(0));
    return false;
  });
  const auto [end, rounds] = jit(walk(false))();
  EXPECT_EQ(end.item<std::int64_t>(), 1);
  EXPECT_GT(rounds.item<std::int64_t>(), 1);
  EXPECT_EQ(rounds.item<std::int64_t>() % 2, 1);
}

}  // namespace
}  // namespace hotfuse
