// Counts of launches and kernels, as upper bounds that hold on each kind of machine. Every graph is
// also run here and compared with the reference, so a count cannot be met by leaving work out.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/target.hpp"
#include "engine/harness.hpp"
#include "ir/fusion/budget.hpp"
#include "ir/pipeline.hpp"
#include "reference/sketch.hpp"

namespace hotfuse::testing {
namespace {

using ir::Expr;
using ir::IntVector;
using ir::Op;
using reference::like;
using reference::reshaped;
using reference::sliced;
using reference::summed;
using reference::transposed;

const ir::InputLayout kDonated{.donated = true};

class Fusion : public ::testing::Test, protected reference::Sketch {
 protected:
  /// Calls `check` with the plan for each kind of machine.
  void each_plan(const std::function<void(const ir::Plan&)>& check) const {
    for (const char* name : {"x86-64", "x86-64-v4", "aarch64", "sm_90", "gfx906"}) {
      SCOPED_TRACE(name);
      check(ir::make_plan(graph, layouts, codegen::find_target(name).machine));
    }
  }

  void expect_launches(std::size_t most) const {
    each_plan([&](const ir::Plan& plan) {
      EXPECT_LE(plan.launches.size(), most);
      EXPECT_LE(plan.kernels.size(), most);
      for (const ir::Origin& origin : plan.origins) {
        for (const ir::Cut& cut : origin.cuts) EXPECT_NE(cut.reason, "");
      }
    });
    expect_right_values();
  }

  /// Of the memory that lasts only for the call.
  void expect_temporary_bytes(std::int64_t most) const {
    each_plan([&](const ir::Plan& plan) { EXPECT_LE(plan.arena_bytes, most); });
  }

  void expect_new_arrays(std::size_t count) const {
    each_plan([&](const ir::Plan& plan) { EXPECT_EQ(plan.allocations.size(), count); });
  }

  void expect_cut(std::string_view reason) const {
    each_plan([&](const ir::Plan& plan) {
      std::vector<std::string_view> reasons;
      for (const ir::Origin& origin : plan.origins) {
        for (const ir::Cut& cut : origin.cuts) reasons.push_back(cut.reason);
      }
      EXPECT_THAT(reasons, ::testing::Contains(reason));
    });
  }

  /// One step for each shape, with a rate that all share.
  void add_adam(const std::vector<IntVector>& shapes) {
    const Expr rate = input({});
    for (const IntVector& shape : shapes) {
      const Expr p = input(shape, kDonated);
      const Expr g = input(shape);
      const Expr m = (input(shape, kDonated) * 0.9) + (g * 0.1);
      const Expr v = (input(shape, kDonated) * 0.999) + (g * g * 0.001);
      output({p - (like(rate, p) * m / (v.apply(Op::Sqrt) + 1e-8)), m, v});
    }
  }

 private:
  void expect_right_values() const {
    std::mt19937 random;
    std::uniform_real_distribution<double> uniform(0.5, 1.5);
    std::vector<reference::Values> inputs;
    for (const ir::NodeId id : graph.inputs()) {
      for (Bits& bits : inputs.emplace_back(graph[id].size())) {
        bits = bits_from_double(graph[id].dtype, uniform(random));
      }
    }
    const auto expected = reference::run(graph, inputs);
    const auto actual = execute(graph, inputs, layouts);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const DType dtype = graph[graph.outputs()[i]].dtype;
      const double tolerance = 4e-6 * largest(dtype, expected[i]);
      EXPECT_EQ(reference::difference(dtype, actual[i], {expected[i], tolerance}), "")
          << "output " << i;
    }
  }
};

TEST_F(Fusion, AChainThroughViewsIsOneLaunch) {
  const Expr a = transposed(input({60, 100})).apply(Op::Tanh);
  const Expr b = sliced(input({200, 60}) * 2, {199, -2, 100, 0, 1, 60});
  const Expr c = reshaped(input({6000}).apply(Op::Exp), {100, 60});
  output({reshaped((a * b) + c + like(input({60}), a), {10, 600}) - 1});
  expect_launches(1);
  expect_temporary_bytes(0);
}

TEST_F(Fusion, AStridedInputIsNotCopied) {
  output({input({40, 50}, {.strides = {-2, 90}}) + input({40, 50})});
  expect_launches(1);
  expect_temporary_bytes(0);
}

TEST_F(Fusion, ARollIsPartOfItsReader) {
  const Expr x = input({5000});
  output({x + sliced(x, {1, 1, 4999}).apply(Op::Concat, sliced(x, {0, 1, 1}), IntVector{0})});
  expect_launches(1);
  expect_temporary_bytes(0);
}

TEST_F(Fusion, SeveralOutputsShareOneLaunchAndWhatTheyHaveInCommon) {
  const Expr x = input({50'000});
  const Expr shared = x.apply(Op::Exp);
  output({shared * x, shared + 1, shared, x.cast(DType::Float16)});
  expect_launches(1);
  expect_temporary_bytes(0);
  each_plan([](const ir::Plan& plan) {
    std::ptrdiff_t exponentials = 0;
    for (const ir::TileProgram& program : plan.kernels.at(0).programs) {
      for (const ir::Stage& stage : program.stages) {
        exponentials += std::ranges::count(stage.body.instructions, Op::Exp, &ir::Instruction::op);
      }
    }
    EXPECT_EQ(exponentials, 1);
  });
}

TEST_F(Fusion, SoftmaxIsOneLaunch) {
  const Expr x = input({300, 200}) * 2;
  const Expr e = (x - like(x.apply(Op::ReduceMax, IntVector{1}), x)).apply(Op::Exp);
  output({e / like(summed(e, {1}), e)});
  expect_launches(1);
  expect_temporary_bytes(0);
}

TEST_F(Fusion, LayerNormIsOneLaunch) {
  const Expr x = input({300, 256});
  const Expr centred = x - like(summed(x, {1}) * 0x1p-8, x);
  const Expr spread = ((summed(centred * centred, {1}) * 0x1p-8) + 1e-5).apply(Op::Sqrt);
  output({(centred / like(spread, x) * like(input({256}), x)) + like(input({256}), x)});
  expect_launches(1);
  expect_temporary_bytes(0);
}

TEST_F(Fusion, AColumnSumStoresNeitherItsProducerNorAnythingForItsConsumer) {
  const Expr x = input({4000, 64});
  output({summed(x * input({4000, 64}), {0}).apply(Op::Sqrt) + 1});
  expect_launches(2);
  expect_temporary_bytes(x.node().size());  // A quarter of the product.
}

TEST_F(Fusion, AShortFullSumWithItsProducerAndConsumerIsOneLaunch) {
  const Expr x = input({1000});
  output({x / like(summed(x * x, {0}).apply(Op::Sqrt), x)});
  expect_launches(1);
}

TEST_F(Fusion, LongFullSumsShareTheirLaunchesAndSayWhyThereAreTwo) {
  const Expr x = input({500, 600});
  output({summed(x * x, {0, 1}).apply(Op::Sqrt), summed(x.apply(Op::Exp), {0, 1}) * 0.5});
  expect_launches(2);
  expect_temporary_bytes(x.node().size() / 8);
  expect_cut(ir::reason::kPartials);
}

TEST_F(Fusion, NormalisingALongVectorTakesThreeLaunches) {
  const Expr x = input({300'000});
  output({x / like(summed(x * x, {0}).apply(Op::Sqrt), x)});
  expect_launches(3);
  expect_temporary_bytes(x.node().size() / 8);
}

TEST_F(Fusion, AdamOverSixteenTensorsIsOneLaunchOfOneProgramInPlace) {
  std::vector<IntVector> shapes{{2, 10}, {10}, {10, 1}, {1}};
  for (int layer = 0; layer < 6; ++layer) shapes.insert(shapes.end(), {{10, 10}, {10}});
  add_adam(shapes);
  expect_launches(1);
  expect_temporary_bytes(0);
  expect_new_arrays(0);
  each_plan([](const ir::Plan& plan) { EXPECT_EQ(plan.kernels.at(0).programs.size(), 1); });
}

TEST_F(Fusion, LargeMatricesAndVectorsShareOneAdamProgram) {
  add_adam({{200, 300}, {60'000}, {30, 40, 50}});
  expect_launches(1);
  each_plan([](const ir::Plan& plan) { EXPECT_EQ(plan.kernels.at(0).programs.size(), 1); });
}

TEST_F(Fusion, ANormOverManyTensorsIsNotAddedUpAgainForEach) {
  constexpr std::size_t kTensors = 120;
  std::vector<Expr> tensors{input({20})};
  const auto total = [](Expr x) { return reshaped(summed(x, {0}), {}); };
  Expr norm = total(tensors[0]);
  while (tensors.size() < kTensors) norm = norm + total(tensors.emplace_back(input({20})));
  for (const Expr x : tensors) output({x / like(norm, x)});
  expect_launches(5);
  each_plan([&](const ir::Plan& plan) { EXPECT_LT(plan.patches.size(), 8 * kTensors); });
}

TEST_F(Fusion, AnUpdateOfADonatedArrayWritesOnlyItsPatch) {
  output({input({100'000}, kDonated).apply(Op::Update, input({10}) * 2, IntVector{5, 3, 10})});
  expect_launches(2);  // A patch is finished first, since it may read its base.
  expect_new_arrays(0);
  each_plan([](const ir::Plan& plan) {
    for (const ir::Launch& launch : plan.launches) {
      EXPECT_LT(std::get<ir::KernelLaunch>(launch).work, 10'000);
    }
  });
}

TEST_F(Fusion, AnArrayThatWasNotDonatedIsNeverUpdatedInPlace) {
  output({input({1000}) * 2});
  expect_launches(1);
  expect_new_arrays(1);
}

TEST_F(Fusion, ADonatedArrayThatIsReadOutOfStepGivesTheRightValues) {
  const Expr m = input({300, 300}, kDonated);
  output({transposed(m) - m});
  expect_launches(2);
}

TEST_F(Fusion, ASumThatCrossesTheTilesOfAnotherIsCutAndSaysWhy) {
  const Expr x = input({300, 300});
  output({summed(x * like(transposed(summed(x, {1})), x), {1})});
  expect_launches(2);
  expect_cut(ir::reason::kTiles);
}

TEST_F(Fusion, ALongChainIsCutByTheBudgetAndReusesItsMemory) {
  Expr x = input({2000});
  for (int i = 0; i < 400; ++i) x = (x + 1).apply(Op::Tanh);
  output({x});
  expect_launches(50);
  expect_temporary_bytes(2 * 2000 * sizeof(float));
  expect_cut(ir::reason::kBudget);
  each_plan([](const ir::Plan& plan) { EXPECT_LE(plan.kernels.size(), 4); });
}

TEST_F(Fusion, ScalarsPassedByValueNeedNoLaunchOfTheirOwn) {
  const Expr x = input({1000});
  const Expr scale = input({}, {.by_value = true});
  const Expr shift = input({}, {.by_value = true}, DType::Float64).cast(DType::Float32);
  output({(x * like(scale, x)) + like(shift * scale, x)});
  expect_launches(1);
}

TEST_F(Fusion, AScalarPassedByValueIsCopiedOutToBeAnOutput) {
  output({input({}, {.by_value = true})});
  expect_launches(1);
  expect_new_arrays(1);
}

}  // namespace
}  // namespace hotfuse::testing
