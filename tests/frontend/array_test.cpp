#include <cstring>
#include <sstream>

#include "expect.hpp"

namespace hotfuse {
namespace {

TEST(Creation, AsarrayCopiesAndKeepsTheElementType) {
  std::vector<std::int16_t> values{1, -2, 3, 4, 5, 6};
  const Array x = asarray(values, {2, 3});
  values[0] = 9;
  EXPECT_TRUE(is(x, int16, {2, 3}, {1, -2, 3, 4, 5, 6}));
  EXPECT_TRUE(is(asarray({0.1, 0.2}), float64, {2}, {0.1, 0.2}));
  EXPECT_TRUE(is(asarray({true, false}), bool_, {2}, {1, 0}));
  EXPECT_TRUE(is(asarray(0.5), float32, {}, {0.5}));
  EXPECT_TRUE(is(asarray(7), int64, {}, {7}));
  EXPECT_ERROR(asarray(values, {4}), Value, "asarray: int16(4,) has 4 elements, but 6 were given");
}

TEST(Creation, FillsLaunchNothing) {
  const Counts counts;
  EXPECT_TRUE(is(zeros({2, 1}), float32, {2, 1}, {0, 0}));
  EXPECT_TRUE(is(ones({}, bfloat16), bfloat16, {}, {1}));
  EXPECT_TRUE(is(full({10'001}, -3), int64, {10'001}, Doubles(10'001, -3)));
  EXPECT_TRUE(is(full_like(zeros({2}, uint8), 200), uint8, {2}, {200, 200}));
  EXPECT_TRUE(is(ones_like(zeros({0, 3}), int8), int8, {0, 3}, {}));
  EXPECT_EQ(counts.launches(), 0);
}

TEST(Creation, Ranges) {
  EXPECT_TRUE(is(arange(3), int64, {3}, {0, 1, 2}));
  EXPECT_TRUE(is(arange(5, -2, -3), int64, {3}, {5, 2, -1}));
  EXPECT_TRUE(is(arange(5, 2), int64, {0}, {}));
  EXPECT_TRUE(is(arange(0.5, 1.5, 0.25), float32, {4}, {0.5, 0.75, 1, 1.25}));
  EXPECT_TRUE(is(linspace(1, 2, 3), float32, {3}, {1, 1.5, 2}));
  EXPECT_TRUE(is(linspace(1, 2, 2, float64, false), float64, {2}, {1, 1.5}));
  EXPECT_TRUE(is(linspace(1, 2, 1), float32, {1}, {1}));
  EXPECT_EQ(linspace(0, 0.9, 8, float64)[-1].item(), 0.9);
  EXPECT_TRUE(is(eye(2, 3, 1), float32, {2, 3}, {0, 1, 0, 0, 0, 1}));
  EXPECT_ERROR(arange(0, 1, 0), Value, "arange: the step is 0");
  EXPECT_ERROR(arange(0, 1e30), Limit, "arange:");
}

TEST(Creation, ShapesPastTheLimitsAreRefused) {
  EXPECT_ERROR(zeros({2, -1}), Value, "zeros: the shape (2, -1) has a negative extent");
  EXPECT_ERROR(ones({1LL << 40, 1LL << 40}), Limit, "ones:");
  EXPECT_ERROR(zeros(std::vector<std::int64_t>(33, 1)), Limit, "shape: 33 axes");
  EXPECT_EQ((ones(std::vector<std::int64_t>(32, 1)) + 1).item(), 2);
}

TEST(Borrow, ReadsTheCallersMemoryAtEachUse) {
  std::array<float, 6> memory{0, 1, 2, 3, 4, 5};
  const Array x = borrow(&memory[2], {3, 2}, {-1, 3});
  EXPECT_EQ(x.data(), &memory[2]);
  EXPECT_TRUE(is(x * 2, float32, {3, 2}, {4, 10, 2, 8, 0, 6}));
  memory[0] = 7;
  EXPECT_TRUE(near(x * 2, {4, 10, 2, 8, 14, 6}));
}

TEST(Borrow, KeepsItsOwnerAsLongAsAnyView) {
  auto owner = std::make_shared<std::vector<int>>(4, 1);
  const std::weak_ptr<void> watch = owner;
  Array view = borrow(owner->data(), {4}, {}, owner)[Slice(1, 3)];
  owner.reset();
  EXPECT_FALSE(watch.expired());
  view = Array();
  EXPECT_TRUE(watch.expired());
}

TEST(Borrow, RefusesMemoryThatCannotBeRead) {
  alignas(8) const std::array<char, 16> bytes{};
  EXPECT_ERROR(borrow(&bytes[1], float32, {2}), Value, "borrow: the memory of float32(2,) is not");
  EXPECT_ERROR(borrow(nullptr, float32, {2}), Value, "borrow:");
  EXPECT_ERROR(borrow(bytes.data(), {2, 2}, {1}), Value, "borrow: the strides (1,)");
  EXPECT_ERROR(borrow(bytes.data(), {4}, {1LL << 62}), Limit, "borrow:");
  EXPECT_EQ(borrow(nullptr, float32, {0, 2}).size(), 0);
}

TEST(Reading, ConvertsAsAstypeDoes) {
  const Array x = floats({-1.5, 300, kNan});
  EXPECT_EQ(x.to_vector<std::int8_t>(), (std::vector<std::int8_t>{-1, 127, 0}));
  EXPECT_EQ(floats({0, 0.5}).to_vector<bool>(), (std::vector<bool>{false, true}));
  EXPECT_EQ(asarray({UINT64_MAX}).item<float>(), 0x1p64F);
  EXPECT_EQ(asarray({INT64_MAX - 1}).item<std::int64_t>(), INT64_MAX - 1);
  EXPECT_ERROR(x.item(), Value, "item: float32(3,) has 3 elements, not 1");
  EXPECT_ERROR(Array().item(), State, "item: the Array holds nothing");

  std::array<std::uint8_t, 4> bytes{};
  counting<std::uint8_t>({2, 2}).T().copy_to(std::as_writable_bytes(std::span(bytes)));
  EXPECT_EQ(bytes, (std::array<std::uint8_t, 4>{0, 2, 1, 3}));
}

TEST(Reading, PrintsValuesAndType) {
  std::ostringstream text;
  text << floats({1, 0.1, -kInf, 4}, Shape{2, 2});
  EXPECT_EQ(text.str(), "[[1, 0.1],\n [-inf, 4]] float32(2, 2)");
  EXPECT_EQ(to_string(counting<int>({2000})), "[0, 1, 2, ..., 1997, 1998, 1999] int32(2000,)");
  EXPECT_EQ(to_string(2.5), "2.5");
  EXPECT_LT(to_string(broadcast_to(zeros({}), std::vector<std::int64_t>(30, 2))).size(), 100'000);
}

TEST(Views, ShareMemoryAndLaunchNothing) {
  const Array x = counting({2, 3});
  const Counts counts;
  EXPECT_TRUE(is(x.T(), float32, {3, 2}, {0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(x.T().strides(), (Shape{1, 3}));
  EXPECT_EQ(reshape(x, {-1, 2}).data(), x.data());
  EXPECT_EQ(x[1].data(), static_cast<const float*>(x.data()) + 3);
  EXPECT_TRUE(is(reshape(flip(x), -1), float32, {6}, {5, 4, 3, 2, 1, 0}));
  EXPECT_TRUE(is(broadcast_to(x[{0, Slice(1, {})}], {2, 2}), float32, {2, 2}, {1, 2, 1, 2}));
  EXPECT_EQ(squeeze(expand_dims(x.T(), -2)).shape(), (Shape{3, 2}));
  EXPECT_EQ(counts.launches(), 0);
}

/// Checks a view of 0, 1, ... both on stored arrays and on tracers.
void expect_view(const std::function<Array(const Array&)>& view, const Shape& from,
                 const Shape& shape, const Doubles& values) {
  EXPECT_TRUE(is(view(counting(from)), float32, shape, values));
  EXPECT_TRUE(is(jit(view)(counting(from)), float32, shape, values));
}

TEST(Views, SlicesFollowPython) {
  const auto expect = [](Slice slice, const Doubles& values) {
    expect_view([&](const Array& x) { return x[slice]; }, {5}, values.size(), values);
  };
  expect({1, 4}, {1, 2, 3});
  expect({-2, {}}, {3, 4});
  expect({-9, 9, 2}, {0, 2, 4});
  expect({{}, {}, -2}, {4, 2, 0});
  expect({3, -9, -1}, {3, 2, 1, 0});
  expect({9, 1, -1}, {4, 3, 2});
  expect({3, 1}, {});
  expect({-9, {}, -1}, {});
  expect({1, {}, INT64_MAX}, {1});
  expect({{}, {}, INT64_MIN}, {4});
}

TEST(Views, AgreeInsideAndOutsideJit) {
  expect_view([](const Array& x) { return x[{-1, ellipsis, newaxis, 1}]; }, {2, 2, 2}, {2, 1},
              {5, 7});
  expect_view([](const Array& x) { return reshape(x.T(), -1); }, {2, 2}, {4}, {0, 2, 1, 3});
  expect_view([](const Array& x) { return reshape(x[{Slice(), Slice(0, 4)}], {2, 2, 2}); }, {2, 5},
              {2, 2, 2}, {0, 1, 2, 3, 5, 6, 7, 8});
  expect_view([](const Array& x) { return reshape(x[{Slice(), Slice(0, 3)}], {3, 2}); }, {2, 5},
              {3, 2}, {0, 1, 2, 5, 6, 7});
  expect_view([](const Array& x) { return permute_dims(x, {-1, 0, 1}); }, {1, 2, 2}, {2, 1, 2},
              {0, 2, 1, 3});
  expect_view([](const Array& x) { return flip(x.mT(), 1); }, {1, 2, 2}, {1, 2, 2}, {1, 3, 0, 2});
  expect_view([](const Array& x) { return flip(x.T())[newaxis]; }, {}, {1}, {0});
  EXPECT_TRUE(is(broadcast_to(1.5, {2}), float32, {2}, {1.5, 1.5}));
}

TEST(Views, MistakesNameTheOperationAndTheArray) {
  const Array x = counting({2, 3});
  EXPECT_ERROR(x[2], Index, "index: 2 is out of range for axis 0 of float32(2, 3)");
  EXPECT_ERROR((x[{0, 0, 0}]), Index, "index: 3 indices are too many for float32(2, 3)");
  EXPECT_ERROR((x[{ellipsis, ellipsis}]), Index, "index:");
  EXPECT_ERROR(x[Slice(0, 1, 0)], Value, "index: a slice's step is 0");
  EXPECT_ERROR(reshape(x, {4, -1}), Value, "reshape: float32(2, 3) has 6 elements");
  EXPECT_ERROR(reshape(x, {-1, -1}), Value, "reshape:");
  EXPECT_ERROR(reshape(zeros({0}), {0, -1}), Value, "reshape:");
  EXPECT_ERROR(transpose(x, {0, 0}), Value, "transpose: axis 0 of float32(2, 3) is named twice");
  EXPECT_ERROR(permute_dims(x, {0}), Value, "permute_dims:");
  EXPECT_ERROR(squeeze(x, 0), Value, "squeeze:");
  EXPECT_ERROR(expand_dims(x, 3), Value, "expand_dims: axis 3 is out of range");
  EXPECT_ERROR(broadcast_to(x, {3}), Value, "broadcast_to: float32(2, 3)");
}

TEST(Assembly, SliceUpdateChangesNoOtherArray) {
  const Array x = counting({2, 3});
  EXPECT_TRUE(near(slice_update(x, {Slice(), 1}, asarray({7, 8})), {0, 7, 2, 3, 8, 5}));
  EXPECT_TRUE(near(slice_update(x, {1, Slice({}, {}, -2)}, floats({7, 8})), {0, 1, 2, 8, 4, 7}));
  EXPECT_TRUE(is(slice_update(x, 0, 9), float32, {2, 3}, {9, 9, 9, 3, 4, 5}));
  EXPECT_TRUE(near(x, {0, 1, 2, 3, 4, 5}));
  EXPECT_ERROR(slice_update(x, 0, x), Value,
               "slice_update: float32(2, 3) does not broadcast to the slice (3,) of float32(2, 3)");
}

TEST(Assembly, ConcatStackPadAndRoll) {
  const Array x = counting({2, 2});
  EXPECT_TRUE(is(concat({x, zeros({2, 0}), ones({2, 1}, float64)}, -1), float64, {2, 3},
                 {0, 1, 1, 2, 3, 1}));
  EXPECT_TRUE(is(stack({x[0], x[1]}, 1), float32, {2, 2}, {0, 2, 1, 3}));
  EXPECT_TRUE(is(stack({1, 2.5}), float32, {2}, {1, 2.5}));
  EXPECT_TRUE(is(pad(x, {{1, 0}, {0, 1}}, -1), float32, {3, 3}, {-1, -1, -1, 0, 1, -1, 2, 3, -1}));
  EXPECT_TRUE(is(pad(zeros({0}), {{1, 1}}, 5), float32, {2}, {5, 5}));
  EXPECT_TRUE(is(roll(x, 1), float32, {2, 2}, {3, 0, 1, 2}));
  EXPECT_TRUE(near(roll(counting({2, 3}), {1, -4}, {0, -1}), {4, 5, 3, 1, 2, 0}));
  EXPECT_EQ(roll(zeros({0}), 3).size(), 0);
  EXPECT_ERROR(concat({x, ones({1, 3})}), Value, "concat: float32(2, 2) and float32(1, 3)");
  EXPECT_ERROR(stack({x, x[0]}), Value, "stack: float32(2, 2) and float32(2,)");
  EXPECT_ERROR(concat({}), Value, "concat:");
  EXPECT_ERROR(pad(x, {{-1, 0}}), Value, "pad:");
  EXPECT_ERROR(roll(x, {1, 2}), Value, "roll:");
}

TEST(Matmul, FollowsNumPyForVectorsAndBatches) {
  const Array v = floats({1, 2});
  const Array m = counting({2, 2});
  const Array batch = counting({2, 2, 2});
  EXPECT_TRUE(is(matmul(v, v), float32, {}, {5}));
  EXPECT_TRUE(is(matmul(m, v), float32, {2}, {2, 8}));
  EXPECT_TRUE(is(matmul(v, m), float32, {2}, {4, 7}));
  EXPECT_TRUE(is(matmul(batch, m), float32, {2, 2, 2}, {2, 3, 6, 11, 10, 19, 14, 27}));
  EXPECT_TRUE(is(matmul(m, batch), float32, {2, 2, 2}, {2, 3, 6, 11, 6, 7, 26, 31}));
  EXPECT_TRUE(is(matmul(v, batch), float32, {2, 2}, {4, 7, 16, 19}));
  EXPECT_TRUE(is(matmul(counting({2, 1, 1, 2}), counting({3, 2, 1})), float32, {2, 3, 1, 1},
                 {1, 3, 5, 3, 13, 23}));
  EXPECT_TRUE(is(matmul(zeros({2, 0}), zeros({0, 1})), float32, {2, 1}, {0, 0}));
  EXPECT_TRUE(is(matmul(counting<int>({2, 2}), counting<std::int8_t>({2})), int32, {2}, {1, 3}));
  EXPECT_TRUE(is(matmul(ones({256}, bool_), ones({256}, bool_)), bool_, {}, {1}));
}

TEST(Matmul, MistakesNameBothOperands) {
  EXPECT_ERROR(matmul(zeros({500, 2}), zeros({10, 10})), Value,
               "matmul: (500, 2) and (10, 10) do not match: 2 != 10");
  EXPECT_ERROR(matmul(zeros({2, 1, 1}), zeros({3, 1, 1})), Value,
               "matmul: float32(2, 1, 1) and float32(3, 1, 1) do not broadcast: 2 != 3");
  EXPECT_ERROR(matmul(2, zeros({1})), Value, "matmul: () and (1,)");
}

TEST(Reductions, TakeAnyAxes) {
  const Array x = counting({2, 3, 2});
  EXPECT_TRUE(is(sum(x), float32, {}, {66}));
  EXPECT_TRUE(is(sum(x, {-1, 0}, true), float32, {1, 3, 1}, {14, 22, 30}));
  EXPECT_TRUE(is(sum(x[0], std::vector<std::int64_t>()), float32, {3, 2}, {0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(is(prod(x, 1), float32, {2, 2}, {0, 15, 480, 693}));
  EXPECT_TRUE(is(mean(x, {1, 2}), float32, {2}, {2.5, 8.5}));
  EXPECT_TRUE(is(max(x, {0, 1}), float32, {2}, {10, 11}));
  EXPECT_TRUE(is(min(x, {}, true), float32, {1, 1, 1}, {0}));
  EXPECT_TRUE(is(any(x > 9, {0, 2}), bool_, {3}, {0, 0, 1}));
  EXPECT_TRUE(is(all(x, {1, 2}), bool_, {2}, {0, 1}));
  EXPECT_ERROR(sum(x, 3), Value, "sum: axis 3 is out of range for float32(2, 3, 2)");
  EXPECT_ERROR(mean(x, {0, -3}), Value, "mean: axis 0 of float32(2, 3, 2) is named twice");
}

TEST(Reductions, WidenSmallIntegers) {
  EXPECT_TRUE(is(sum(full({3}, 100, int8)), int64, {}, {300}));
  EXPECT_TRUE(is(sum(full({3}, 100, int8), {}, false, int8), int8, {}, {44}));
  EXPECT_TRUE(is(prod(full({2}, 200, uint8)), uint64, {}, {40'000}));
  EXPECT_TRUE(is(sum(ones({3}, bool_)), int64, {}, {3}));
  EXPECT_TRUE(is(mean(asarray({true, false})), float32, {}, {0.5}));
}

TEST(Reductions, VarianceSurvivesALargeMean) {
  const Array x = floats({1e6 + 1, 1e6 + 2, 1e6 + 3});
  EXPECT_TRUE(near(var(x), {2.0 / 3}));
  EXPECT_TRUE(near(hotfuse::std(x, 0, false, 1), {1}));
  EXPECT_TRUE(near(var(x, 0, false, 4), {kInf}));
  EXPECT_TRUE(is(var(asarray({1 << 30, (1 << 30) + 2})), float32, {}, {1}));
  EXPECT_TRUE(is(mean(full({1000}, 1000, float16)), float16, {}, {1000}));
  EXPECT_TRUE(is(hotfuse::std(astype(floats({-1000, 1000}), float16)), float16, {}, {1000}));
}

TEST(Reductions, ArgmaxFindsTheFirstExtreme) {
  const Array x = floats({1, 5, 5, 0, kNan, kNan}, Shape{2, 3});
  EXPECT_TRUE(is(argmax(x, 1), int64, {2}, {1, 1}));
  EXPECT_TRUE(is(argmin(x, -2, true), int64, {1, 3}, {1, 1, 1}));
  EXPECT_TRUE(is(argmin(x.T()), int64, {}, {3}));
  EXPECT_TRUE(is(argmax(asarray({false, true, true})), int64, {}, {1}));
  EXPECT_TRUE(is(argmax(zeros({})), int64, {}, {0}));
}

TEST(Reductions, OfNothingAreTheIdentityOrAnError) {
  const Array x = zeros({0, 2});
  EXPECT_TRUE(is(prod(x, 0), float32, {2}, {1, 1}));
  EXPECT_TRUE(is(mean(x), float32, {}, {kNan}));
  EXPECT_TRUE(is(any(x), bool_, {}, {0}));
  EXPECT_TRUE(is(all(x, 0), bool_, {2}, {1, 1}));
  EXPECT_TRUE(is(max(x, 1), float32, {0}, {}));
  EXPECT_ERROR(argmin(x, 0), Value, "argmin: axis 0 of float32(0, 2) is empty");
}

}  // namespace
}  // namespace hotfuse
