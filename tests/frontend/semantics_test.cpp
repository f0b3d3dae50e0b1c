// The promises about values and compile cost, by their examples, on each target that runs here, or
// on the GPU that HOTFUSE_DEVICE names. CTest also runs them in the interpreter alone.
#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "../support/change_options.hpp"
#include "../support/small_stack.hpp"
#include "codegen/target.hpp"
#include "expect.hpp"
#include "frontend/trace.hpp"
#include "ir/pipeline.hpp"
#include "ir/simplify.hpp"

namespace hotfuse {
namespace {

class OnEachTarget : public ::testing::TestWithParam<std::string> {
 protected:
  OnEachTarget() {
    change_options([](Options& next) { next.cpu_target = GetParam(); });
  }
  ~OnEachTarget() override {
    if (saved_.compile == CompileMode::Off) {
      EXPECT_EQ(stats().compiles + stats().cache_hits, 0) << "it was not all interpreted";
    }
    set_options(saved_);
  }

 private:
  Options saved_ = options();
};

using Values = OnEachTarget;
using CompileCost = OnEachTarget;

auto runnable_targets() {
  std::vector<std::string> names;
  for (const codegen::Target& target : codegen::targets()) {
    if (codegen::runs_here(target)) names.emplace_back(target.name);
  }
  if (options().device != "cpu") names = {"host"};
  return ::testing::ValuesIn(names);
}

std::string label(const ::testing::TestParamInfo<std::string>& info) {
  std::string text = info.param;
  std::ranges::replace(text, '-', '_');
  return text;
}

INSTANTIATE_TEST_SUITE_P(, Values, runnable_targets(), label);
INSTANTIATE_TEST_SUITE_P(, CompileCost, runnable_targets(), label);

TEST_P(Values, FusionContractsNoMultiplyAdd) {
  const auto f = jit([](Array a, Array b, Array c, Array d) { return (a * b) - (c * d); });
  const Array x = full({37}, 4097.0);
  EXPECT_TRUE(near(f(x, x, x, x), Doubles(37, 0)));
}

TEST_P(Values, FastMathContractsOneWhereTheTargetCan) {
  const auto f = jit([](Array a, Array b, Array c) { return (a * b) - c; });
  const Array x = full({37}, 4097.0);
  const Array rounded_square = full({37}, 16'785'408.0);
  EXPECT_TRUE(near(f(x, x, rounded_square), Doubles(37, 0)));
  change_options([](Options& next) { next.fast_math = true; });
  const bool has_fma = codegen::find_target(GetParam()).arithmetic.has_fma;
  EXPECT_TRUE(near(f(x, x, rounded_square), Doubles(37, has_fma || x.device().is_gpu() ? 1 : 0)));
}

TEST_P(Values, NanInfinityAndTheSignOfZeroSurvive) {
  for (const std::int64_t copies : {1, 19}) {
    const auto tiled = [&](const Doubles& pair) {
      return reshape(broadcast_to(floats(pair), {copies, 2}), -1);
    };
    EXPECT_TRUE(near(maximum(tiled({kNan, 1}), tiled({1, kNan})), Doubles(2 * copies, kNan)));
  }
  EXPECT_TRUE(near(jit([](const Array& x) { return 1 / (x + 0.0); })(floats({-0.0})), {kInf}));
  EXPECT_TRUE(near(argmax(floats({3, kNan, 7})), {1}));
}

TEST_P(Values, ACastAlwaysRoundsAndConstantsKeepTheirBits) {
  const auto lost = jit([](const Array& x) { return astype(astype(x, bfloat16), float32) - x; });
  EXPECT_TRUE(near(lost(floats({1 + 0x1p-9})), {-0x1p-9}, 0));
  EXPECT_TRUE(near(jit([](const Array& x) { return x * 0.1; })(ones({1}, float64)), {0.1}, 0));
  EXPECT_TRUE(near(jit([](const Array& x) { return 1 / (x * -0.0); })(ones({1})), {-kInf}));
}

TEST_P(Values, MathIsAccurateAtTheEndsOfItsDomain) {
  EXPECT_TRUE(near(sin(asarray({1e22})), {-0.8522008497671888}, 4 * 0x1p-53));
  EXPECT_TRUE(near(sin(floats({1e22})), {std::sin(double{1e22F})}, 4 * 0x1p-23));
  EXPECT_TRUE(near(log1p(floats({1e-30})), {1e-30}));
  const Array x = asarray(1000.0);
  EXPECT_TRUE(near(nn::softplus(x), {1000}));
  EXPECT_TRUE(near(grad(nn::softplus)(x), {1}));
  EXPECT_TRUE(near(grad(grad(nn::softplus))(x), {0}));
}

TEST_P(Values, ReductionsAccumulateWidely) {
  EXPECT_TRUE(is(sum(ones({3000}, float16)), float16, {}, {3000}));
  EXPECT_TRUE(is(mean(ones({1 << 25})), float32, {}, {1}));
}

TEST_P(Values, TrainingEndsInTheSameBitsOnAnyNumberOfThreads) {
  using Layers = std::vector<nn::Dense>;
  // Enough rows for several threads. A GPU has no such setting, and its stand-in is slow.
  const Array x =
      nn::dense(20'000, 2, 1).weight[Slice(0, default_device().is_gpu() ? 100 : 20'000)] * 100;
  const Array y = sin(x[{Slice(), Slice(0, 1)}]);
  const auto loss = [&](const Layers& net) {
    return nn::mean_squared_error(net[1](nn::relu(net[0](x))), y);
  };
  const auto adam = optim::adam(1e-2);
  const auto step =
      jit([&](const auto& state) { return adam.update(state, grad(loss)(state.params)); });
  const auto train = [&](int threads) {
    change_options([&](Options& next) { next.threads = threads; });
    auto state = adam.init(nn::dense_layers({2, 10, 1}, 2));
    const double before = loss(state.params).item();
    for (int i = 0; i < 200; ++i) state = step(state);
    EXPECT_LT(loss(state.params).item(), before / 4);
    return state.params[0].weight.to_vector<float>();
  };
  const std::vector<float> first = train(1);
  if (options().compile == CompileMode::Wait) {
    change_options([](Options& next) { next.compile = CompileMode::Forbid; });
  }
  EXPECT_EQ(train(3), first);
}

TEST_P(Values, EveryIntegerOperationIsDefinedAndWraps) {
  const Array lowest = asarray<std::int64_t>({INT64_MIN});
  EXPECT_EQ(floor_divide(lowest, -1).item<std::int64_t>(), INT64_MIN);
  EXPECT_TRUE(near(floor_divide(lowest, 0), {0}));
  EXPECT_TRUE(near(asarray({5}) << 32, {0}));
  // Again with operands that no kernel can know beforehand.
  const Array divisors = asarray<std::int64_t>({-1, 0});
  EXPECT_EQ(floor_divide(lowest, divisors).to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{INT64_MIN, 0}));
  EXPECT_TRUE(near(lowest % divisors, {0, 0}));
  EXPECT_TRUE(near(asarray({5}) << asarray({32, -1, 1}), {0, 0, 10}));
  const auto halved = jit([](const Array& x) { return floor_divide(x + 100, 2); });
  EXPECT_TRUE(is(halved(asarray<std::uint8_t>({200})), uint8, {1}, {22}));
}

TEST_P(Values, SizesZeroAndOneAreOrdinary) {
  const Array x = ones({1, 3}) + ones({0, 1});
  EXPECT_EQ(x.shape(), (Shape{0, 3}));
  EXPECT_TRUE(is(sum(x, 0), float32, {3}, {0, 0, 0}));
  EXPECT_ERROR(max(x, 0), Value, "max: axis 0 of float32(0, 3) is empty");
}

TEST_P(Values, OffsetsAreWideAndNeedNoAlignment) {
  constexpr std::int64_t kStride = 1 << 30;
  constexpr std::size_t kBytes = (3 * kStride) + 1;
  void* const pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  auto* const bytes = static_cast<std::uint8_t*>(pages);
  for (std::int64_t i = 0; i < 4; ++i) bytes[i * kStride] = static_cast<std::uint8_t>(i + 1);
  const Array far = borrow(bytes, {4}, {kStride});
  EXPECT_TRUE(near(far * 2, {2, 4, 6, 8}));
  EXPECT_TRUE(near(flip(far) * 2, {8, 6, 4, 2}));
  munmap(pages, kBytes);

  EXPECT_TRUE(near(counting({100})[Slice(1, {})] - 1, counting({99}).to_vector<double>()));
  const Array rows = counting({3, 1027})[{Slice(), Slice(0, 1024)}];
  EXPECT_TRUE(near(sum(rows, 1), {523'776, 523'776 + (1027 * 1024), 523'776 + (2054 * 1024)}, 0));
}

TEST_P(Values, AnIndexOutOfRangeReadsZerosAndWritesNothing) {
  // Four elements between others that must stay unread and unwritten.
  std::vector<float> memory(64, 7);
  std::iota(memory.begin() + 30, memory.begin() + 34, 1.0F);
  const auto middle = [&] { return borrow({.data = &memory[30], .writable = true}, float32, {4}); };
  const Array wide = asarray<std::int64_t>({4, -5, (1LL << 32) + 1, INT64_MAX, INT64_MIN, -1});
  const Array positive = asarray<std::uint64_t>({4, 33, 1ULL << 62, 1ULL << 63, UINT64_MAX, 3});
  const Array narrow = asarray<std::int8_t>({4, -5, 20, INT8_MAX, INT8_MIN, -1});
  for (const Array& indices : {wide, positive, narrow}) {
    EXPECT_TRUE(near(take(middle(), indices, 0), {0, 0, 0, 0, 0, 4}));
    EXPECT_TRUE(
        near(grad([&](const Array& x) { return sum(x[indices]); })(middle()), {0, 0, 0, 1}));
    for (const auto scatter : {scatter_add, scatter_set}) {
      const auto update =
          jit([&](const Array& x, const Array& at) { return scatter(x, at, 10, 0); },
              {.donate_argnums = {0}});
      EXPECT_TRUE(near(update(middle(), indices), {1, 2, 3, scatter == scatter_add ? 14.0 : 10.0}));
      memory[33] = 4;
    }
  }
  EXPECT_EQ(std::ranges::count(memory, 7), 60);
}

TEST_P(Values, AnUpdateInPlaceEqualsTheUpdateOutOfPlace) {
  constexpr int kSide = 1500;
  const JitOptions donating{.donate_argnums = {0}};
  std::vector<int> expected(kSide * kSide);

  const auto shift =
      jit([](const Array& x) { return slice_update(x, Slice(2, {}), x[Slice({}, -2)] * 10); },
          donating);
  for (int i = 0; i < kSide * kSide; ++i) expected[i] = i < 2 ? i : (i - 2) * 10;
  EXPECT_TRUE(shift(counting<int>({kSide * kSide})).to_vector<int>() == expected);

  const Array m = counting<int>({kSide, kSide});
  for (int i = 0; i < kSide * kSide; ++i) expected[i] = ((i % kSide) * kSide) + (i / kSide) - i;
  EXPECT_TRUE(jit([](const Array& x) { return x.T() - x; }, donating)(m).to_vector<int>() ==
              expected);
  EXPECT_ERROR(m + 1, State, "add: this int32(1500, 1500) was donated");
}

TEST_P(Values, OneBufferMayBePassedTwice) {
  const auto mix = [](const Array& a, const Array& b) { return std::pair{a + flip(b), b * 2}; };
  for (const JitOptions& options : {JitOptions{{0}}, JitOptions{{1}}, JitOptions{{0, 1}}}) {
    const Array x = counting({1000});
    const auto [sums, doubled] = jit(mix, options)(x, x);
    EXPECT_TRUE(near(sums, Doubles(1000, 999)));
    EXPECT_TRUE(near(doubled / 2, counting({1000}).to_vector<double>()));
  }
}

TEST_P(Values, RandomNumbersHaveTheSameBitsFusedOrNotAndInTheBackwardPass) {
  // JAX 0.10.2: jax.random.bits(jax.random.key(0x13198a2e03707344), (3,))
  const Doubles words{0x90101073, 0xcbf4aa01, 0x70c84c97};
  const auto draw = jit([](const Array& key) {
    const auto dropped = [&](const Array& x) { return nn::dropout(key, x, 0.5); };
    const Array slope = grad([&](const Array& x) { return sum(dropped(x)); })(ones({37}));
    return std::vector{flip(random::bits(key, 37)[Slice(0, 3)]), dropped(ones({37})), slope,
                       random::uniform(key, 37), random::normal(key, 37)};
  });
  const auto run = [&] {
    std::vector<Doubles> all;
    for (const Array& x : draw(random::key(0x13198a2e03707344)))
      all.push_back(x.to_vector<double>());
    return all;
  };
  const std::vector<Doubles> found = run();
  EXPECT_EQ(found[0], Doubles(words.rbegin(), words.rend()));
  EXPECT_EQ(std::set(found[1].begin(), found[1].end()), (std::set{0.0, 2.0}));
  EXPECT_EQ(found[2], found[1]);
  change_options([](Options& next) { next.fusion = false; });
  EXPECT_EQ(run(), found);
  // Only normal numbers may differ on a CPU with no FMA.
  if (!codegen::find_target(GetParam()).arithmetic.has_fma) return;
  change_options([](Options& next) {
    next.device = "cpu";
    next.cpu_target = "host";
  });
  EXPECT_EQ(run(), found);
}

TEST_P(Values, SubnormalsAreKeptUnlessAnOptionFlushesThem) {
  EXPECT_TRUE(near(floats({0x1p-126}) * 0.25, {0x1p-128}, 0));
  change_options([](Options& next) { next.flush_subnormals = true; });
  EXPECT_TRUE(near(floats({0x1p-126}) * 0.25, {0}));
}

TEST_P(Values, MomentsOfDeadUnitsNeverTurnSubnormal) {
  // One gradient of -1 and then zeros. The distances are those of the formulas in exact arithmetic.
  constexpr int kSteps = 1100;
  double adam_distance = 0;
  for (int t = 1; t <= kSteps; ++t) {
    const double moment = 0.1 * std::pow(0.9, t - 1) / (1 - std::pow(0.9, t));
    adam_distance += moment / (std::sqrt(moment) + 1e-8);
  }
  const std::vector<std::pair<optim::Optimizer, double>> cases{
      {optim::adam(1, {.b2 = 0.9}), adam_distance},
      {optim::sgd(1, {.momentum = 0.9}), 10},
      {optim::rmsprop(1), std::sqrt(10)},
      {optim::lion(1, {.b2 = 0.9}), kSteps}};
  for (const auto& each : cases) {
    const auto step =
        jit([&](const auto& state, const Array& g) { return each.first.update(state, g); });
    auto state = each.first.init(zeros({1}));
    for (int i = 0; i < kSteps; ++i) {
      state = step(state, floats({i == 0 ? -1.0 : 0.0}));
      for (const Array& moment : state.moments) {
        ASSERT_NE(std::fpclassify(moment.item<float>()), FP_SUBNORMAL);
      }
    }
    EXPECT_TRUE(near(state.params, {each.second}, 1e-5));
  }
}

TEST_P(CompileCost, ChangingScalarsCompileNothing) {
  using State = optim::State<Array>;
  const auto update = [](const State& state, Array rate, Array b1, Array b2, Array decay) {
    return optim::adamw(rate, {b1, b2, 1e-8, decay}).update(state, state.params);
  };
  const auto step = jit(update);
  State state = optim::adamw(0).init(ones({100}));
  state = update(step(state, 0.1, 0.5, 0.5, 0.1), 0.1, 0.5, 0.5, 0.1);
  const Counts counts;
  for (int i = 0; i < 1000; ++i) {
    const double t = i / 1000.0;
    state = i % 10 == 0 ? update(state, 1e-3 * t, t, t, t) : step(state, 1e-3 * t, t, t, t);
  }
  EXPECT_EQ(counts.kernels(), 0);
  EXPECT_EQ(counts.traces(), 0);
  EXPECT_EQ(state.step.item(), 1002);
}

TEST_P(CompileCost, EveryLengthSharesAHandfulOfKernels) {
  const auto f = jit([](const Array& x) { return sum(x * x); });
  const Counts counts;
  for (int length = 0; length <= 2000; ++length) ASSERT_EQ(f(full(length, 2.0)).item(), 4 * length);
  EXPECT_LE(counts.kernels(), 5);
}

Array smoothed_energy(Array x, int rounds) {
  for (int i = 0; i < rounds; ++i) x = (roll(x, 1) + roll(x, -1)) * 0.5;
  return sum(x * x);
}

/// The instructions in all the launches of the gradient's plan.
std::size_t planned_size(int rounds) {
  const frontend::Traced traced = frontend::trace(
      std::array{frontend::ArrayType{float32, {64}}},
      [&](detail::Leaves x) { return std::vector{grad(smoothed_energy)(x[0], rounds)}; });
  const ir::Plan plan = ir::make_plan(traced.graph, std::array{ir::InputLayout()},
                                      codegen::find_target(options().cpu_target).machine);
  std::size_t size = 0;
  for (const ir::Launch& launch : plan.launches) {
    for (const auto& program : plan.kernels[std::get<ir::KernelLaunch>(launch).kernel].programs) {
      for (const ir::Stage& stage : program.stages) size += stage.body.instructions.size();
    }
  }
  return size;
}

TEST_P(CompileCost, IsLinearInTheSizeOfTheGraph) {
  EXPECT_LE(planned_size(400), 12 * planned_size(40));
  for (const int rounds : {40, 400}) {
    // The smoothing is symmetric, so the gradient is twice the input smoothed twice over.
    Doubles x = counting({64}).to_vector<double>();
    for (int i = 0; i < 2 * rounds; ++i) {
      const Doubles old = x;
      for (std::size_t j = 0; j < 64; ++j) x[j] = (old[(j + 1) % 64] + old[(j + 63) % 64]) / 2;
    }
    EXPECT_TRUE(near(grad(smoothed_energy)(counting({64}), rounds) / 2, x, 1e-4));
  }
}

/// The arithmetic at one point of an elementwise function of two vectors, in the op table's units.
int point_cost(const std::function<Array(Array, Array)>& function) {
  const frontend::ArrayType type{float32, {64}};
  const frontend::Traced traced = frontend::trace(
      std::array{type, type}, [&](detail::Leaves x) { return std::vector{function(x[0], x[1])}; });
  const ir::Graph graph = ir::simplify(traced.graph);
  int cost = 0;
  for (std::uint32_t id = 0; id < graph.size(); ++id) cost += info(graph[ir::NodeId{id}].op).cost;
  return cost;
}

TEST(DerivativeCost, OfTheLogisticLossIsWithinFifteenPercentOfTheHandDerivedForm) {
  const auto loss = [](Array w, Array t) { return sum(((1 - t) * w) + nn::softplus(-w)); };
  EXPECT_LE(point_cost(grad(loss)),
            1.15 * point_cost([](Array w, Array t) { return nn::sigmoid(w) - t; }));
}

TEST_P(CompileCost, DepthNeedsNoStack) {
  harness::on_a_stack_of(harness::kSmallStack, [] {
    const auto chain = [](Array x, const Array& y) {
      for (int i = 0; i < 100'000; ++i) x = x + y;
      return sum(x);
    };
    const auto [value, gradient] = jit(value_and_grad<1>(chain))(zeros({4}), ones({4}));
    EXPECT_TRUE(near(value, {400'000}, 0));
    EXPECT_TRUE(near(gradient, Doubles(4, 100'000), 0));
  });
}

TEST_P(CompileCost, ASumOfManyArraysNeedsFewKernels) {
  std::vector<Array> arrays;
  for (int i = 0; i < 10'000; ++i) arrays.push_back(full({3}, i % 7, float32));
  const Counts counts;
  const Array total = jit([](const std::vector<Array>& xs) {
    return std::accumulate(xs.begin() + 1, xs.end(), xs[0]);
  })(arrays);
  EXPECT_TRUE(near(total, Doubles(3, 29'994), 0));
  EXPECT_LE(counts.kernels(), 5);
}

TEST_P(CompileCost, AdamOverManyTensorsNeedsFewKernels) {
  std::vector<Array> params;
  for (int i = 0; i < 10'000; ++i) params.push_back(ones({i % 5, 3}));
  const auto adam = optim::adam(0.25);
  const auto start = adam.init(params);
  const Counts counts;
  const auto state = jit([&](const auto& s) { return adam.update(s, s.params); })(start);
  EXPECT_LE(counts.kernels(), 2);
  // On a GPU the table of their addresses is copied first.
  EXPECT_EQ(counts.launches(), default_device().is_gpu() ? 2 : 1);
  for (const Array& p : state.params) ASSERT_TRUE(near(p, Doubles(p.size(), 0.75)));
}

}  // namespace
}  // namespace hotfuse
