// `hotfuse doctor --check`: each kind of kernel beside the same sums in plain float64 C++. The
// sizes are odd, so that every vector loop has a tail.
#include <algorithm>
#include <cmath>
#include <functional>

#include "codegen/gpu_target.hpp"
#include "codegen/target.hpp"
#include "frontend/command/commands.hpp"
#include "frontend/command/words.hpp"
#include "hotfuse/hotfuse.hpp"

namespace hotfuse::command {
namespace {

constexpr std::int64_t kRows = 2051;
constexpr std::int64_t kColumns = 67;
constexpr std::int64_t kWidth = 5;
constexpr std::int64_t kSide = 301;

/// Element (i, j) of the test matrix: a multiple of 1/32 in [-2, 2], exact in every float dtype.
double at(std::int64_t i, std::int64_t j) {
  return static_cast<double>(((i * 37) + (j * 101) + (i * j)) % 127 - 63) / 32;
}

Array matrix(std::int64_t rows, std::int64_t columns) {
  std::vector<float> elements;
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    elements.push_back(static_cast<float>(at(i / columns, i % columns)));
  }
  return asarray(elements, {rows, columns});
}

template <class Term>
double total(std::int64_t count, const Term& term) {
  double sum = 0;
  for (std::int64_t k = 0; k < count; ++k) sum += term(k);
  return sum;
}

using I = std::int64_t;

struct Case {
  std::string_view kind;
  /// From the test matrix to a matrix.
  std::function<Array(const Array&)> compute;
  std::function<double(I, I)> expected;
  I rows = kRows;
  I columns = kColumns;
};

Array update_three_tensors(const Array& x) {
  const std::vector<Array> params{x[Slice(0, 3)], x[3], x[Slice(4, kRows)]};
  const auto adam = optim::adam(0.125);
  const auto step = jit([&](const optim::State<std::vector<Array>>& state,
                            const std::vector<Array>& grads) { return adam.update(state, grads); });
  const std::vector<Array> next = step(adam.init(params), params).params;
  return concat({next[0], next[1][newaxis], next[2]});
}

Array shift_in_place(const Array& x) {
  const auto shift = [](const Array& y) {
    return slice_update(y, Slice(2, {}), y[Slice({}, -2)] * 10);
  };
  return jit(shift, {.donate_argnums = {0}})(x + 1);
}

std::vector<Case> cases() {
  const auto whole = [](auto function) {
    return [function](const Array& x) { return jit(function)(x); };
  };
  const auto product = [](I depth) {
    return [depth](I i, I j) { return total(depth, [&](I k) { return at(i, k) * at(j, k); }); };
  };
  return {
      {"broadcast", whole([](const Array& x) { return (x * x[0]) + x[{ellipsis, Slice(1, 2)}]; }),
       [](I i, I j) { return (at(i, j) * at(0, j)) + at(i, 1); }},
      {"math", whole([](const Array& x) { return tanh(x) + (sin(x) * exp(x)) + log1p(x * x); }),
       [](I i, I j) {
         const double x = at(i, j);
         return std::tanh(x) + (std::sin(x) * std::exp(x)) + std::log1p(x * x);
       }},
      {"integers", whole([](const Array& x) { return floor_divide(astype(x * 32, int32), 5); }),
       [](I i, I j) { return std::floor(at(i, j) * 32 / 5); }},
      {"16-bit floats", whole([](const Array& x) {
         return astype(astype(astype(x, float16) * 2, bfloat16), float64);
       }),
       [](I i, I j) { return at(i, j) * 2; }},
      {"strided views", whole([](const Array& x) { return flip(x, 0).T() + 1; }),
       [](I i, I j) { return at(kRows - 1 - j, i) + 1; }, kColumns, kRows},
      {"pad and roll",
       whole([](const Array& x) { return pad(roll(x, 1, 1), {{1, 0}, {0, 0}}, 7); }),
       [](I i, I j) { return i == 0 ? 7 : at(i - 1, (j + kColumns - 1) % kColumns); }, kRows + 1},
      {"row reduction", whole([](const Array& x) { return x - mean(x * x, 1, true); }),
       [](I i, I j) {
         return at(i, j) - (total(kColumns, [&](I k) { return at(i, k) * at(i, k); }) / kColumns);
       }},
      {"column reduction", whole([](const Array& x) { return sum(x, 0, true); }),
       [](I, I j) { return total(kRows, [&](I k) { return at(k, j); }); }, 1},
      {"full reduction", whole([](const Array& x) { return sum(abs(x), {}, true); }),
       [](I, I) {
         return total(kRows * kColumns,
                      [](I k) { return std::fabs(at(k / kColumns, k % kColumns)); });
       },
       1, 1},
      {"argmax", whole([](const Array& x) { return argmax(x, 1, true); }),
       [](I i, I) {
         I best = 0;
         for (I k = 1; k < kColumns; ++k) best = at(i, k) > at(i, best) ? k : best;
         return static_cast<double>(best);
       },
       kRows, 1},
      {"small product", whole([](const Array& x) { return matmul(x, x[Slice(0, kWidth)].T()); }),
       product(kColumns), kRows, kWidth},
      {"large product",
       [](const Array&) { return matmul(matrix(kSide, kSide), matrix(kSide, kSide).T()); },
       product(kSide), kSide, kSide},
      // Adam's first step moves each element by the rate, against the gradient's sign.
      {"update of many tensors", update_three_tensors,
       [](I i, I j) { return at(i, j) == 0 ? 0 : at(i, j) - std::copysign(0.125, at(i, j)); }},
      {"update in place", shift_in_place,
       [](I i, I j) { return i < 2 ? at(i, j) + 1 : (at(i - 2, j) + 1) * 10; }},
  };
}

/// What is wrong, or nothing.
std::optional<std::string> try_case(const Case& check) {
  constexpr double kTolerance = 1e-5;
  const Array result = check.compute(matrix(kRows, kColumns));
  if (result.shape() != Shape{check.rows, check.columns}) return "the shape is wrong";
  const std::vector<double> found = result.to_vector<double>();
  for (I k = 0; k < std::ssize(found); ++k) {
    const double value = found[static_cast<std::size_t>(k)];
    const double wanted = check.expected(k / check.columns, k % check.columns);
    if (std::fabs(value - wanted) <= kTolerance * std::max(1.0, std::fabs(wanted))) continue;
    return fmt::format("element ({}, {}) is {}, not {}", k / check.columns, k % check.columns,
                       value, wanted);
  }
  return std::nullopt;
}

/// On wherever the options now send arrays.
bool check_device(std::string_view name) {
  const std::vector<Case> all = cases();
  std::size_t passed = 0;
  for (const Case& check : all) {
    std::optional<std::string> fault;
    try {
      const std::uint64_t interpreted = stats().interpreted_launches;
      fault = try_case(check);
      if (!fault && stats().interpreted_launches != interpreted && codegen::llvm_major() != 0) {
        fault = "it could not be compiled, and was interpreted";
      }
    } catch (const Error& error) {
      fault = error.what();
    }
    if (fault) fmt::print("check {}: {} FAILED: {}\n", name, check.kind, *fault);
    passed += fault ? 0 : 1;
  }
  fmt::print("check {}: {} of {} kinds of kernel are right\n", name, passed, all.size());
  return passed == all.size();
}

}  // namespace

bool check_kernels() {
  bool passed = true;
  Options chosen = options();
  chosen.compile = CompileMode::Wait;
  const Options before = chosen;
  chosen.device = "cpu";
  for (const codegen::Target& target : codegen::targets()) {
    if (!codegen::runs_here(target)) continue;
    chosen.cpu_target = target.name;
    set_options(chosen);
    if (!check_device(target.name)) passed = false;
  }
  chosen = before;
  for (const Device device : devices()) {
    if (!device.is_gpu()) continue;
    chosen.device = to_string(device);
    set_options(chosen);
    if (!check_device(chosen.device)) passed = false;
  }
  return passed;
}

}  // namespace hotfuse::command
