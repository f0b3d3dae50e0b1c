#include <map>
#include <thread>

#include "expect.hpp"
#include "frontend/calls/program.hpp"

namespace hotfuse {
namespace {

enum class Mode : std::uint8_t { Add, Multiply };

struct Model {
  std::vector<nn::Dense> layers;
  std::map<std::string, Array> named;
  std::optional<Array> extra;
  std::array<Array, 2> two;
  std::tuple<Array, int> mixed;
  Mode mode = Mode::Add;
};

class Private {
 public:
  explicit Private(Array value) : value_(std::move(value)) {}
  [[nodiscard]] const Array& value() const { return value_; }
  auto fields() { return std::tie(value_); }

 private:
  Array value_;
};

Model make_model() {
  return {{{floats({1}), floats({2})}},
          {{"b", floats({4})}, {"a", floats({3})}},
          floats({5}),
          {floats({6}), floats({7})},
          {floats({8}), 42}};
}

Array twice(const Array& x) { return x * 2; }

TEST(Jit, TakesAndReturnsNestedTrees) {
  const auto f = jit([](const Model& model, const Private& by) {
    const auto apply = [&](const Array& x) {
      return model.mode == Mode::Add ? x + by.value() : x * by.value();
    };
    return std::pair{tree_map(apply, model), by};
  });
  Model model = make_model();
  const auto [added, kept] = f(model, Private(floats({10})));
  EXPECT_TRUE(near(concat(tree_leaves(added)), {11, 12, 13, 14, 15, 16, 17, 18}));
  EXPECT_TRUE(near(added.named.at("b"), {14}));
  EXPECT_EQ(std::get<1>(added.mixed), 42);
  EXPECT_TRUE(near(kept.value(), {10}));

  model.mode = Mode::Multiply;
  model.extra.reset();
  EXPECT_TRUE(
      near(concat(tree_leaves(f(std::move(model), kept).first)), {10, 20, 30, 40, 60, 70, 80}));
}

TEST(Jit, AResultMayDifferInStructureFromTheArgumentThatItRecycles) {
  const auto grow = jit([](std::vector<Array> list) {
    list.push_back(list.back() + 1);
    return list;
  });
  EXPECT_TRUE(near(concat(grow(grow(std::vector{floats({1})}))), {1, 2, 3}));
}

TEST(Jit, TracesAgainOnlyForANewKindOfArgument) {
  const auto f = jit([](const auto& tree) { return twice(tree_leaves(tree).back()); });
  const auto traces = [&](const auto& tree) {
    const Counts counts;
    f(tree);
    return counts.traces();
  };
  const Array x = counting({2, 2});
  EXPECT_EQ(traces(x), 1);
  EXPECT_EQ(traces(ones({2, 2})), 0);
  EXPECT_EQ(traces(counting({3, 2})[Slice(1, 3)]), 0);
  EXPECT_EQ(traces(x.T()), 1);
  EXPECT_EQ(traces(ones({2, 2}, float64)), 1);
  EXPECT_EQ(traces(ones({4})), 1);
  EXPECT_EQ(traces(1.5), 1);
  EXPECT_EQ(traces(2.5F), 0);
  EXPECT_EQ(traces(zeros({}, float64)), 1);
  EXPECT_EQ(traces(std::vector{x}), 1);
  EXPECT_EQ(traces(std::map<std::string, Array>{{"a", x}}), 1);
  EXPECT_EQ(traces(std::map<std::string, Array>{{"b", x}}), 1);
  EXPECT_EQ(traces(x), 0);

  const Options saved = options();
  Options changed = saved;
  changed.flush_subnormals = !saved.flush_subnormals;
  set_options(changed);
  EXPECT_EQ(traces(x), 1);
  set_options(saved);
}

TEST(Jit, ANumberIsAWeakRunTimeValue) {
  const auto f =
      jit([](const Array& x, const Array& beta) { return std::pair{x * (1 - beta), beta}; });
  const Counts counts;
  for (const double beta : {0.9, 0.999, 0.0}) {
    const auto [scaled, same] = f(ones({1}), beta);
    EXPECT_TRUE(is(scaled, float32, {1}, {static_cast<float>(1 - beta)}));
    EXPECT_TRUE(same.is_weak());
    EXPECT_EQ(same.item(), beta);
  }
  EXPECT_EQ(counts.traces(), 1);
}

TEST(Jit, ARunTimeIntegerMustFitExceptInComparisons) {
  const auto f = jit([](const Array& x, const Array& n) { return x + n; });
  EXPECT_TRUE(is(f(ones({1}, int8), 100), int8, {1}, {101}));
  EXPECT_ERROR(f(ones({1}, int8), 300), Value, "add: the number 300 does not fit int8");
  EXPECT_TRUE(near(jit(less)(full({1}, 100, int8), 300), {1}));
  EXPECT_TRUE(near(jit(less)(ones({1}, uint64), -1), {0}));
}

TEST(Jit, StaticArgumentsShapeTheGraph) {
  const auto repeat = [](Array x, int times, const std::string& how) {
    for (int i = 0; i < times; ++i) x = how == "square" ? x * x : x + x;
    return x;
  };
  const auto f = jit(repeat, {.static_argnums = {1}});
  const Counts counts;
  EXPECT_TRUE(near(f(floats({3}), 2, "square"), {81}));
  EXPECT_TRUE(near(f(floats({3}), 1, "square"), {9}));
  EXPECT_TRUE(near(f(floats({3}), 2, "double"), {12}));
  EXPECT_TRUE(near(f(floats({2}), 2, "square"), {16}));
  EXPECT_EQ(counts.traces(), 3);
  EXPECT_ERROR(jit(repeat)(floats({3}), 2, "square"), Type, "jit: a number is a run-time value");
  EXPECT_ERROR(jit(twice, {.static_argnums = {0}})(ones({1})), Type, "jit: static argument 0");
  EXPECT_ERROR(jit(twice, {.donate_argnums = {1}})(ones({1})), Value, "jit: donate_argnums");
}

TEST(Jit, CapturesArraysAndInlinesInnerCalls) {
  const Array table = counting({2, 2});
  const auto inner = jit([&](const Array& x) { return x + table.T(); });
  const auto outer =
      jit([&](const Array& x) { return std::tuple{inner(inner(x)), table[1], Array(2)}; });
  const Counts counts;
  const auto [result, row, two] = outer(ones({2, 2}));
  EXPECT_EQ(counts.traces(), 1);
  EXPECT_TRUE(near(result, {1, 5, 3, 7}));
  EXPECT_TRUE(near(row, {2, 3}));
  EXPECT_EQ(two.item(), 2);
}

TEST(Jit, AnArgumentThatIsReturnedKeepsItsStrides) {
  const Array x = counting({2, 3}).T();
  const auto same = jit([](const Array& v) { return v; });
  EXPECT_TRUE(is(same(x), float32, {3, 2}, {0, 3, 1, 4, 2, 5}));
  const Array strong = jit([](const Array& v) { return astype(v, float64); })(0.1);
  EXPECT_TRUE(is(reshape(strong, {1}) + strong, float64, {1}, {0.2}));
}

TEST(Jit, TracersCannotBeReadOrKept) {
  EXPECT_ERROR(jit([](const Array& x) { return x > 0 ? x : -x; })(ones({})), State,
               "item: this bool() is being traced");
  Array kept;
  jit([&](const Array& x) { return kept = x + 1; })(ones({2}));
  EXPECT_ERROR(kept * 2, State, "multiply: this float32(2,) escaped");
  EXPECT_ERROR(jit(twice)(kept), State, "jit: this float32(2,) escaped");
  EXPECT_ERROR(jit([&](const Array& x) { return x + kept; })(ones({2})), State, "add: this");
  EXPECT_TRUE(near(twice(ones({2})), {2, 2}));
}

TEST(Jit, KeepsABoundedNumberOfPlans) {
  const auto f = jit([](const Array& x) { return x; });
  for (int size = 0; size < 300; ++size) f(zeros(size));
  const Counts counts;
  f(zeros(299));
  EXPECT_EQ(counts.traces(), 0);
  f(zeros(0));
  EXPECT_EQ(counts.traces(), 1);
}

TEST(Donation, ReusesTheMemoryAndRetiresTheArray) {
  const auto f = jit(twice, {.donate_argnums = {0}});
  const Array x = counting({100});
  const Array copy = x;  // NOLINT(performance-unnecessary-copy-initialization)
  const void* memory = x.data();
  const Array y = f(x);
  EXPECT_EQ(y.data(), memory);
  EXPECT_EQ(y[99].item(), 198);
  EXPECT_ERROR(x + 1, State, "add: this float32(100,) was donated");
  EXPECT_ERROR(copy[0], State, "index: this float32(100,) was donated");
  EXPECT_ERROR(f(x), State, "jit: this float32(100,) was donated");
}

TEST(Donation, NeverOverwritesWhatSomethingElseCanSee) {
  const auto f = jit(twice, {.donate_argnums = {0}});
  const Array viewed = floats({1, 2});
  const Array view = viewed[Slice(1, 2)];
  EXPECT_TRUE(near(f(viewed), {2, 4}));
  EXPECT_TRUE(near(view, {2}));

  const std::array<float, 2> memory{1, 2};
  EXPECT_TRUE(near(f(borrow(memory.data(), {2})), {2, 4}));
  EXPECT_EQ(memory[1], 2);

  const Array captured = floats({1, 2});
  const auto reader = jit([&](const Array& x) { return x + captured; });
  reader(zeros({2}));
  f(captured);
  EXPECT_TRUE(near(reader(zeros({2})), {1, 2}));
  EXPECT_TRUE(near(f(counting({2, 2}).T()), {0, 4, 2, 6}));
}

TEST(Donation, ARefusedCallLeavesItsArgumentsIntact) {
  const auto f =
      jit([](std::vector<Array> xs, const Array& y) { return xs[0] + y; }, {.donate_argnums = {0}});
  std::vector xs{asarray<std::int8_t>({1, 2})};
  EXPECT_ERROR(f(std::move(xs), ones({3})), Value, "add:");
  EXPECT_ERROR(f(std::move(xs), 300), Value, "add:");
  // The plan is made, but the memory for its result is not to be had.
  EXPECT_ERROR(f(std::move(xs), broadcast_to(ones({}), {1LL << 46, 1})), Memory, "");
  EXPECT_TRUE(near(xs.at(0), {1, 2}));
}

TEST(Eager, AChangingNumberNeitherPlansNorCompiles) {
  const Array x = counting({8});
  const auto work = [&](double k) {
    const auto weighted = [&](const Array& v) { return sum(nn::softplus(v) * k); };
    EXPECT_EQ((x * k)[2].item<float>(), static_cast<float>(2 * k));
    EXPECT_TRUE(near(grad(weighted)(x)[0], {k / 2}));
    EXPECT_EQ(pad(x, {{1, 1}}, k)[0].item<float>(), static_cast<float>(k));
  };
  work(0.25);
  const std::uint64_t plans = frontend::plans_made();
  const Counts counts;
  for (const double k : {0.0, 1.0, 0.3, -7.0}) work(k);
  EXPECT_EQ(frontend::plans_made(), plans);
  EXPECT_EQ(counts.kernels(), 0);
}

TEST(Eager, ACompositeRunsAsOneGraph) {
  const Array x = counting({16, 32});
  const Counts counts;
  nn::softmax(x);
  var(x, 1);
  const auto [sine, cosine] = fused([&] { return std::pair{sin(x * 2), cos(x * 2)}; });
  EXPECT_EQ(counts.launches(), 3);
  EXPECT_TRUE(near(cosine[{0, 1}], {std::cos(2)}));
}

TEST(Threads, EachTracesOnItsOwnAndAllShareThePlansAndKernels) {
  const auto f =
      jit([](const Array& x, const Array& k) { return tan(x * 0) + floor_divide(x, 1) * k; });
  const Array shared = counting({1000});
  const Counts counts;
  std::vector<Array> results(8);
  {
    std::vector<std::jthread> threads;
    for (std::size_t k = 0; k < results.size(); ++k) {
      threads.emplace_back([&, k] {
        for (int i = 0; i < 50; ++i) results[k] = f(shared, k);
      });
    }
  }
  EXPECT_EQ(counts.kernels(), 1);
  EXPECT_LE(counts.traces(), 8);
  for (std::size_t k = 0; k < results.size(); ++k) EXPECT_EQ(results[k][999].item(), 999 * k);
}

TEST(Threads, AnotherThreadIsOutsideTheTrace) {
  jit([](const Array& x) {
    std::jthread([&] {
      EXPECT_TRUE(near(twice(ones({1})), {2}));
      EXPECT_ERROR(twice(x), State, "multiply: this float32(1,) escaped");
    });
    return x;
  })(ones({1}));
}

}  // namespace
}  // namespace hotfuse
