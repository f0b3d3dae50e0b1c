// hotfuse_run, from the caller's memory to the caller's memory.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "host/binding.hpp"

namespace binding {
namespace {

using ::testing::HasSubstr;

Floats counting(std::size_t count) {
  Floats all(count);
  std::iota(all.begin(), all.end(), 0.F);
  return all;
}

std::uint64_t launches_of(const std::function<void()>& work) {
  const std::uint64_t before = counts().launches;
  work();
  return counts().launches - before;
}

Value times_ten() {
  return jit([](const Values& in) { return op("multiply", {in[0], integer(10)}); });
}

TEST(CRun, WritesAnyStridesInOneLaunchAndNothingBetweenThem) {
  constexpr std::int64_t kRows = 37;
  constexpr std::int64_t kColumns = 53;
  constexpr std::int64_t kMiddle = 5000;
  Floats x = counting(kRows * kColumns);
  const Value f = times_ten();
  for (const Longs& strides : {Longs{kColumns, 1}, {60, 1}, {1, kRows}, {-120, 2}, {-1, 40}}) {
    Floats y(2 * kMiddle, -1);
    Floats expected = y;
    for (std::int64_t i = 0; i < kRows * kColumns; ++i) {
      expected[kMiddle + (i / kColumns * strides[0]) + (i % kColumns * strides[1])] = 10 * x[i];
    }
    EXPECT_EQ(launches_of([&] {
                run(f, {{x.data(), {kRows, kColumns}}},
                    {{&y[kMiddle], {kRows, kColumns}, strides}});
              }),
              1);
    EXPECT_TRUE(y == expected) << strides[0] << ", " << strides[1];
  }
}

TEST(CRun, BuffersThatOnlyMoveAreCheckedAgain) {
  constexpr std::int64_t kCount = 100;
  constexpr std::int64_t kOutput = 3 * kCount;
  const Value f = times_ten();
  for (const std::int64_t in_step : {1, -1, 2}) {
    for (const std::int64_t out_step : {1, -1}) {
      for (std::int64_t input = kCount; input <= 5 * kCount; ++input) {
        Floats x = counting(8 * kCount);
        Floats expected = x;
        for (std::int64_t i = 0; i < kCount; ++i) {
          expected[kOutput + (i * out_step)] = 10 * x[input + (i * in_step)];
        }
        run(f, {{&x[input], {kCount}, {in_step}}}, {{&x[kOutput], {kCount}, {out_step}}});
        ASSERT_TRUE(x == expected) << in_step << ", " << out_step << ", " << input;
      }
    }
  }

  Floats x = counting(4 * kCount);
  const Value both = jit([](const Values& in) { return list({in[0], op("negative", {in[0]})}); });
  const auto run_at = [&](void* input, std::int64_t second) {
    run(both, {{static_cast<float*>(input), {kCount}}},
        {{x.data(), {kCount}}, {&x[second], {kCount}}});
  };
  run_at(&x[2 * kCount], kCount);
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [&] { run_at(&x[2 * kCount], kCount - 1); }),
              HasSubstr("overlap"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE,
                      [&] { run_at(reinterpret_cast<char*>(&x[2 * kCount]) + 1, kCount); }),
              HasSubstr("not aligned"));
}

TEST(CRun, AnOutputMayOverlapTheInputsInAnyWay) {
  constexpr std::int64_t kCount = 1'000'000;
  const Value f = times_ten();
  for (const std::int64_t shift : {0, 2, -2, 0}) {
    Floats x = counting(kCount + 4);
    Floats expected = x;
    for (std::int64_t i = 2; i < kCount + 2; ++i) expected[i + shift] = 10 * x[i];
    EXPECT_EQ(launches_of([&] { run(f, {{&x[2], {kCount}}}, {{&x[2 + shift], {kCount}}}); }),
              shift == 0 ? 1 : 2);
    EXPECT_TRUE(x == expected) << shift;
  }

  Floats moved = counting(kCount + 1);
  run(jit([](const Values& in) { return in[0]; }), {{&moved[0], {kCount}}},
      {{&moved[1], {kCount}}});
  EXPECT_TRUE(std::ranges::equal(std::span(moved).subspan(1), counting(kCount)));

  constexpr std::int64_t kSide = 700;
  const Value inside =
      jit([](const Values& m) { return op("subtract", {op("transpose", {m[0]}), m[1]}); });
  const Value outside = op("jit", {builtin("subtract")});
  for (const bool by_strides : {false, true}) {
    Floats m = counting(kSide * kSide);
    Floats expected(m.size());
    for (std::int64_t i = 0; i < kSide * kSide; ++i) {
      expected[i] = m[(i % kSide * kSide) + (i / kSide)] - m[i];
    }
    const View plain{m.data(), {kSide, kSide}};
    const View transposed{m.data(), {kSide, kSide}, {1, kSide}};
    run(by_strides ? outside : inside, {by_strides ? transposed : plain, plain}, {plain});
    EXPECT_TRUE(m == expected) << by_strides;
  }
}

TEST(CRun, ResultsMayBeInputsNumbersRepeatedOrEmpty) {
  Floats a{1, 2};
  Floats b{3, 4};
  Floats rest(6, -1);
  const Value f = jit([](const Values& in) {
    const Value sum = op("add", in);
    return list({in[1], in[0], sum, sum, real(0.5), op("zeros", {integer(0)})});
  });
  const View first{a.data(), {2}};
  const View second{b.data(), {2}};
  run(f, {first, second},
      {first, second, {&rest[0], {2}, {2}}, {&rest[1], {2}, {2}}, {&rest[4], {}}, {nullptr, {0}}});
  EXPECT_EQ(a, (Floats{3, 4}));
  EXPECT_EQ(b, (Floats{1, 2}));
  EXPECT_EQ(rest, (Floats{4, 4, 6, 6, 0.5, -1}));
}

TEST(CRun, ALibraryProductMayOverwriteItsOperandOrFillColumns) {
  constexpr std::int64_t kSide = 200;
  Floats shift(kSide * kSide);
  for (std::int64_t i = 0; i < kSide; ++i) shift[(i * kSide) + ((i + 1) % kSide)] = 1;
  const Value product = op("jit", {builtin("matmul")});
  for (const Longs& strides : {Longs{kSide, 1}, {1, kSide}}) {
    Floats m = counting(kSide * kSide);
    Floats expected(m.size());
    for (std::int64_t i = 0; i < kSide * kSide; ++i) {
      expected[(i / kSide * strides[0]) + ((i + 1) % kSide * strides[1])] = m[i];
    }
    run(product, {{m.data(), {kSide, kSide}}, {shift.data(), {kSide, kSide}}},
        {{m.data(), {kSide, kSide}, strides}});
    EXPECT_TRUE(m == expected) << strides[0];
  }
}

TEST(CRun, ARefusedCallWritesNothing) {
  Floats x{1, 2, 3, 4};
  const View low{&x[0], {2}};
  const View high{&x[2], {2}};
  const Value f = times_ten();
  const Value both = jit([](const Values& in) { return list({in[0], in[0]}); });
  const hotfuse_buffer lent = high.buffer();
  const Value loan = get(hotfuse_array_borrow, &lent, 0, nullptr, nullptr);
  const Value capturing = jit([&](const Values& in) { return op("add", {in[0], loan}); });
  const auto refused = [&](const Value& function, const std::vector<View>& outputs,
                           hotfuse_status status = HOTFUSE_ERROR_VALUE) {
    return refusal(status, [&] { run(function, {low}, outputs); });
  };
  EXPECT_THAT(refused(f, {}), HasSubstr("no outputs"));
  EXPECT_THAT(refused(f, {low, high}), HasSubstr("but there are 2 outputs"));
  EXPECT_EQ(refused(f, {{&x[1], {3}}}),
            "run: output 0 is float32(3,), but the function gives float32(2,)");
  EXPECT_THAT(refused(f, {{&x[2], {2}, {0}}}), HasSubstr("overlap"));
  EXPECT_THAT(refused(f, {{nullptr, {2}}}), HasSubstr("item 0 of 'outputs'"));
  EXPECT_THAT(refused(both, {high, {&x[1], {2}}}), HasSubstr("outputs 0 and 1 overlap"));
  EXPECT_THAT(refused(both, {{&x[2], {2}, {}, "2"}}, HOTFUSE_ERROR_INDEX), HasSubstr("named '2'"));
  EXPECT_THAT(refused(capturing, {high}), HasSubstr("captures"));
  EXPECT_THAT(refused(op("jit", {builtin("isnan")}), {high}, HOTFUSE_ERROR_TYPE),
              HasSubstr("bool"));
  EXPECT_THAT(refused(builtin("exp"), {high}, HOTFUSE_ERROR_TYPE), HasSubstr("'jit'"));
  EXPECT_EQ(x, (Floats{1, 2, 3, 4}));
}

TEST(CRun, AfterACompileItNeitherTracesNorCompiles) {
  Floats x{3, 5};
  const Value f = jit([](const Values& in) { return op("floor_divide", {in[0], real(2)}); });
  const View view{x.data(), {2}};
  const hotfuse_buffer buffer = view.buffer();
  EXPECT_EQ(launches_of([&] { check(hotfuse_compile(f.get(), &buffer, 1, &buffer, 1)); }), 0);
  const hotfuse_stats before = counts();
  run(f, {view}, {view});
  EXPECT_EQ(x, (Floats{1, 2}));
  EXPECT_EQ(counts().traces, before.traces);
  EXPECT_EQ(counts().compiles, before.compiles);
  EXPECT_EQ(counts().interpreted_launches, before.interpreted_launches);
}

TEST(CRun, TrainsAProgramsStateInPlaceInTwoLaunchesAStep) {
  const Value program = get(hotfuse_load_program, HOTFUSE_SOURCE_DIR "/examples/mlp_adam.fuse", 0);
  const Value start = call(field(program, "initialize"), {});
  Floats x = elements(field(start, "x"));
  Floats y = elements(field(start, "y"));

  std::vector<hotfuse_buffer> state;
  std::map<std::string, std::vector<std::uint32_t>> memory;
  for (std::size_t i = 0; i < info(start).count; ++i) {
    const char* name = nullptr;
    check(hotfuse_get_key(start.get(), i, &name));
    if (!std::string_view(name).starts_with("model.")) continue;
    hotfuse_buffer& buffer = state.emplace_back(hotfuse_buffer{sizeof(hotfuse_buffer)});
    check(hotfuse_array_view(item(start, i).get(), &buffer));
    const auto count =
        std::accumulate(buffer.shape, buffer.shape + buffer.rank, 1L, std::multiplies());
    const auto* first = static_cast<const std::uint32_t*>(buffer.data);
    buffer.data = (memory[name] = {first, first + count}).data();
    buffer.name = name;
  }

  float loss = 0;
  std::vector<hotfuse_buffer> outputs = state;
  outputs.push_back({.struct_size = sizeof(hotfuse_buffer),
                     .data = &loss,
                     .dtype = HOTFUSE_FLOAT32,
                     .name = "loss"});
  const Value step = op("jit", {program});
  double mean_loss = 0;
  const std::uint64_t launches = launches_of([&] {
    for (std::size_t i = 0; i < 2000; ++i) {
      const std::size_t row = i % 200 * 500;
      const View batch{&x[2 * row], {500, 2}, {}, "x"};
      const View targets{&y[row], {500}, {}, "y"};
      std::vector<hotfuse_buffer> inputs = state;
      inputs.insert(inputs.end(), {batch.buffer(), targets.buffer()});
      check(hotfuse_run(step.get(), inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                        nullptr));
      if (i >= 1800) mean_loss += loss / 200;
    }
  });
  EXPECT_EQ(launches, 2 * 2000);
  EXPECT_EQ(memory.at("model.step")[0], 2000);
  EXPECT_LT(mean_loss, 0.01);
}

}  // namespace
}  // namespace binding
