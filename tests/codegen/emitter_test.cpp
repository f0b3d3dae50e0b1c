// The LLVM emitter's code, executed and compared with plain C++.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "emitted.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;

struct EmitterTest : TargetTest {
  [[nodiscard]] unsigned native_lanes() const { return target.machine.vector_bytes / 4; }
};

INSTANTIATE_TEST_SUITE_P(Cpu, EmitterTest, testing::ValuesIn(compilable_targets(runs_here)),
                         TargetTest::label);

template <class T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, bool>) return DType::Bool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  const DType narrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
  return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
}

template <class T>
Bits bits_of(T value) {
  Bits bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
T from_bits(Bits bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

/// Sixteen values, the awkward ones among them.
template <class T>
std::vector<Bits> samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, 2, 3, 7, 100, Limits::max(), Limits::lowest()};
  if constexpr (std::is_floating_point_v<T>) {
    values.insert(values.end(), {T(-0.0), T(2.5), T(-1.5), T(0.1), T(3e9), Limits::denorm_min(),
                                 Limits::infinity(), Limits::quiet_NaN()});
  } else {
    values.insert(values.end(),
                  {T(-1), T(-2), T(-7), T(Limits::max() - 1), T((Limits::max() / 2) + 1),
                   T(0x0100000100000001), T(0x8000008000000001), T(0x123456789abcdef5)});
  }
  std::vector<Bits> bits;
  for (const T value : values) bits.push_back(bits_of(value));
  return bits;
}

/// An op on (x), (x, y) or (x, y, x), and its result wherever that is defined.
struct Case {
  Op op;
  DType result;
  std::function<std::optional<Bits>(Bits, Bits)> expected;
};

template <class T, class Function>
Case make_case(Op op, Function function) {
  using Result = decltype(function(T(), T()));
  return {op, dtype_of<Result>(), [function](Bits x, Bits y) {
            return bits_of(function(from_bits<T>(x), from_bits<T>(y)));
          }};
}

template <class From, class To>
Case cast_case() {
  return {Op::Cast, dtype_of<To>(), [](Bits bits, Bits /*unused*/) -> std::optional<Bits> {
            const From x = from_bits<From>(bits);
            if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
              const long double whole = std::trunc(x);
              using Limits = std::numeric_limits<To>;
              if (!(whole >= Limits::lowest() && whole <= Limits::max())) return {};
            }
            return bits_of(static_cast<To>(x));
          }};
}

template <class T>
std::vector<Case> common_cases() {
  return {make_case<T>(Op::Equal, std::equal_to<T>()),
          make_case<T>(Op::NotEqual, std::not_equal_to<T>()),
          make_case<T>(Op::Less, std::less<T>()),
          make_case<T>(Op::LessEqual, std::less_equal<T>()),
          cast_case<T, std::int8_t>(),
          cast_case<T, std::uint16_t>(),
          cast_case<T, std::int32_t>(),
          cast_case<T, std::uint32_t>(),
          cast_case<T, std::int64_t>(),
          cast_case<T, std::uint64_t>(),
          cast_case<T, float>(),
          cast_case<T, double>()};
}

template <std::floating_point T>
std::vector<Case> cases(const ir::Arithmetic& arithmetic) {
  std::vector<Case> all = common_cases<T>();
  const auto add = [&](Op op, T (*function)(T, T)) { all.push_back(make_case<T>(op, function)); };
  add(Op::Neg, [](T x, T) { return -x; });
  add(Op::Abs, [](T x, T) { return std::abs(x); });
  add(Op::Sqrt, [](T x, T) { return std::sqrt(x); });
  add(Op::Add, [](T x, T y) { return x + y; });
  add(Op::Sub, [](T x, T y) { return x - y; });
  add(Op::Mul, [](T x, T y) { return x * y; });
  add(Op::Div, [](T x, T y) { return x / y; });
  add(Op::CopySign, [](T x, T y) { return std::copysign(x, y); });
  if (arithmetic.has_fma) add(Op::Fma, [](T x, T y) { return std::fma(x, y, x); });
  if (arithmetic.has_rounding) {
    add(Op::Floor, [](T x, T) { return std::floor(x); });
    add(Op::Ceil, [](T x, T) { return std::ceil(x); });
    add(Op::Trunc, [](T x, T) { return std::trunc(x); });
    add(Op::Round, [](T x, T) { return std::nearbyint(x); });
  }
  return all;
}

template <std::integral T>
std::vector<Case> cases(const ir::Arithmetic& /*arithmetic*/) {
  std::vector<Case> all = common_cases<T>();
  const auto add = [&](Op op, T (*function)(T, T)) { all.push_back(make_case<T>(op, function)); };
  add(Op::Neg, [](T x, T) { return T(-Bits(x)); });
  add(Op::Not, [](T x, T) { return T(~x); });
  add(Op::Add, [](T x, T y) { return T(Bits(x) + Bits(y)); });
  add(Op::Sub, [](T x, T y) { return T(Bits(x) - Bits(y)); });
  add(Op::Mul, [](T x, T y) { return T(Bits(x) * Bits(y)); });
  add(Op::And, [](T x, T y) { return T(x & y); });
  add(Op::Or, [](T x, T y) { return T(x | y); });
  add(Op::Xor, [](T x, T y) { return T(x ^ y); });
  add(Op::Max, [](T x, T y) { return std::max(x, y); });
  add(Op::Min, [](T x, T y) { return std::min(x, y); });
  // These are given (y & 6) + 1, which is a valid count and a valid divisor.
  add(Op::ShiftLeft, [](T x, T y) { return T(Bits(x) << ((y & 6) + 1)); });
  add(Op::ShiftRight, [](T x, T y) { return T(x >> ((y & 6) + 1)); });
  add(Op::TruncDiv, [](T x, T y) { return T(x / ((y & 6) + 1)); });
  add(Op::TruncRemainder, [](T x, T y) { return T(x % ((y & 6) + 1)); });
  return all;
}

bool same(DType dtype, Bits got, Bits expected) {
  return got == expected || (is_float(dtype) && std::isnan(bits_to_double(dtype, got)) &&
                             std::isnan(bits_to_double(dtype, expected)));
}

/// Applies each case to each pair of `values`, in one kernel.
void check_cases(const Target& target, unsigned lanes, DType dtype, const std::vector<Bits>& values,
                 const std::vector<Case>& cases) {
  const std::size_t count = values.size() * values.size();
  const std::size_t size = itemsize(dtype);
  std::vector<Bits> xs(count);
  std::vector<Bits> ys(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(reinterpret_cast<char*>(xs.data()) + (i * size), &values[i / values.size()], size);
    std::memcpy(reinterpret_cast<char*>(ys.data()) + (i * size), &values[i % values.size()], size);
  }
  std::vector<Bits> results(count * cases.size());

  const Emitted kernel(target, [&](const Writer& w) {
    w->set_lanes(lanes);
    const Value i = w->begin_loop(w.number(0), w.number(std::ssize(xs)), w.number(lanes));
    const Value x = w->load(w->advance(w.pointer(0), i, dtype), dtype, kContiguous);
    const Value y = w->load(w->advance(w.pointer(1), i, dtype), dtype, kContiguous);
    std::int64_t row = 0;
    for (const auto& [op, result, expected] : cases) {
      std::array operands = {x, y, x};
      if (op == Op::ShiftLeft || op == Op::ShiftRight || op == Op::TruncDiv ||
          op == Op::TruncRemainder) {
        operands[1] = w.apply(
            Op::Add, dtype, {w.apply(Op::And, dtype, {y, w.number(6, dtype)}), w.number(1, dtype)});
      }
      const Value value = w->apply(op, result, std::span(operands).first(ir::info(op).arity));
      const Value out = w.at(w.pointer(2), row++ * std::ssize(xs), DType::Int64);
      w->store(w->advance(out, i, result), value, kContiguous);
    }
    w->end_loop();
  });
  kernel({address(xs.data()), address(ys.data()), address(results.data())});

  for (std::size_t row = 0; row < cases.size(); ++row) {
    const Case& one = cases[row];
    for (std::size_t i = 0; i < count; ++i) {
      const Bits x = values[i / values.size()];
      const Bits y = values[i % values.size()];
      Bits got = 0;
      std::memcpy(&got, reinterpret_cast<char*>(&results[row * count]) + (i * itemsize(one.result)),
                  itemsize(one.result));
      const std::optional<Bits> expected = one.expected(x, y);
      ASSERT_TRUE(!expected || same(one.result, got, *expected))
          << ir::info(one.op).name << " of " << name(dtype) << " " << format_bits(dtype, x) << ", "
          << format_bits(dtype, y) << " as " << name(one.result) << " on " << lanes << " lanes is "
          << format_bits(one.result, got);
    }
  }
}

template <class... Types>
void check_types(const Target& target, unsigned lanes) {
  (check_cases(target, lanes, dtype_of<Types>(), samples<Types>(), cases<Types>(target.arithmetic)),
   ...);
}

TEST_P(EmitterTest, FloatOpsAreThoseOfIeee754) {
  for (const unsigned lanes : {1U, 2U, native_lanes()}) check_types<float, double>(target, lanes);
}

TEST_P(EmitterTest, IntegerOpsWrapAtTheirOwnWidth) {
  for (const unsigned lanes : {1U, native_lanes()}) {
    check_types<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                std::uint32_t, std::uint64_t>(target, lanes);
  }
}

TEST_P(EmitterTest, AnyByteButZeroIsTrueAndIsStoredAsOne) {
  const auto on_bools = [](Op op, bool (*function)(bool, bool)) {
    return Case{op, DType::Bool, [=](Bits x, Bits y) { return function(x != 0, y != 0); }};
  };
  const std::vector<Case> cases = {
      on_bools(Op::Not, [](bool x, bool) { return !x; }),
      on_bools(Op::And, [](bool x, bool y) { return x && y; }),
      on_bools(Op::Or, [](bool x, bool y) { return x || y; }),
      on_bools(Op::Xor, [](bool x, bool y) { return x != y; }),
      on_bools(Op::Equal, [](bool x, bool y) { return x == y; }),
      on_bools(Op::Select, [](bool x, bool y) { return x ? y : x; }),
      {Op::Cast, DType::Int8, [](Bits x, Bits) { return x != 0 ? 1 : 0; }},
      {Op::Cast, DType::Float32, [](Bits x, Bits) { return bits_of(x != 0 ? 1.0F : 0.0F); }}};
  for (const unsigned lanes : {1U, native_lanes()}) {
    check_cases(target, lanes, DType::Bool, {0, 1, 2, 255}, cases);
  }
}

TEST_P(EmitterTest, AMultiplyAndASubtractAreNotContracted) {
  std::array<float, 16> data{};
  data.fill(4097);
  Emitted(target, [&](const Writer& w) {
    w->set_lanes(native_lanes());
    const auto square = [&](int word) {
      const Value x = w->load(w.pointer(word), DType::Float32, kContiguous);
      return w.apply(Op::Mul, DType::Float32, {x, x});
    };
    w->store(w.pointer(0), w.apply(Op::Sub, DType::Float32, {square(0), square(1)}), kContiguous);
  })({address(data.data()), address(data.data())});
  EXPECT_EQ(data[0], 0);
}

/// A page between two that cannot be touched.
class FencedPage {
 public:
  FencedPage() { mprotect(begin(), size_, PROT_READ | PROT_WRITE); }
  FencedPage(const FencedPage&) = delete;
  FencedPage& operator=(const FencedPage&) = delete;
  ~FencedPage() { munmap(mapping_, 3 * size_); }

  [[nodiscard]] char* begin() const { return static_cast<char*>(mapping_) + size_; }
  [[nodiscard]] char* end() const { return begin() + size_; }

 private:
  std::size_t size_ = getpagesize();
  void* mapping_ = mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

/// Exchanges the lanes at word 0, with the stride in word 1, and the dense vector at word 2. The
/// mask is the bools at word 3.
Emitted swapper(const Target& target, unsigned count, DType dtype, Lanes::Kind kind, bool masked) {
  return {target, [=](const Writer& w) {
            w->set_lanes(count);
            Lanes lanes{.kind = kind, .stride = w.word(1)};
            if (masked) lanes.mask = w->load(w.pointer(3), DType::Bool, kContiguous);
            const Value loaded = w->load(w.pointer(0), dtype, lanes);
            w->store(w.pointer(0), w->load(w.pointer(2), dtype, kContiguous), lanes);
            w->store(w.pointer(2), loaded, kContiguous);
          }};
}

/// Puts the first `inside` lanes on a page, against its edge, and masks off the rest and some more.
void check_swap(const Emitted& swap, unsigned lanes, std::int64_t size, std::int64_t stride,
                unsigned inside, Bits pattern) {
  const FencedPage page;
  std::minstd_rand random(lanes + inside);
  const auto nonzero = [&] { return static_cast<char>(random() | 1); };
  std::generate(page.begin(), page.end(), nonzero);
  std::string dense(lanes * size, '\0');
  std::ranges::generate(dense, nonzero);
  char* const edge = stride > 0 ? page.end() - size : page.begin();
  char* const first = edge - ((static_cast<std::int64_t>(inside) - 1) * stride * size);

  std::string expected_page(page.begin(), page.end());
  std::string expected_dense(dense.size(), '\0');
  std::string mask(lanes, '\0');
  for (unsigned lane = 0; lane < inside; ++lane) {
    if (((pattern >> lane) & 1) == 0) continue;
    mask[lane] = 1;
    const char* element = first + (lane * stride * size);
    expected_dense.replace(lane * size, size, element, size);
    expected_page.replace(element - page.begin(), size, dense, lane * size, size);
  }
  swap({address(first), stride, address(dense.data()), address(mask.data())});
  EXPECT_EQ(dense, expected_dense);
  EXPECT_TRUE(std::equal(page.begin(), page.end(), expected_page.begin()));
}

TEST_P(EmitterTest, LoadsAndStoresTouchExactlyTheirActiveLanes) {
  constexpr Bits kAll = ~Bits{0};
  for (const unsigned lanes : {1U, 2U, 4U, 8U, 16U, 64U}) {
    for (const DType dtype : {DType::UInt8, DType::Int16, DType::Float32, DType::Int64}) {
      if (lanes == 64 && dtype != DType::UInt8) continue;
      const auto size = static_cast<std::int64_t>(itemsize(dtype));
      for (const Lanes::Kind kind : {Lanes::Kind::Contiguous, Lanes::Kind::Strided}) {
        const Emitted plain = swapper(target, lanes, dtype, kind, false);
        const Emitted masked = swapper(target, lanes, dtype, kind, true);
        for (const std::int64_t stride : {1, 3, -1, -5}) {
          if (kind == Lanes::Kind::Contiguous && stride != 1) continue;
          SCOPED_TRACE(fmt::format("{} lanes of {}, stride {}", lanes, name(dtype), stride));
          check_swap(plain, lanes, size, stride, lanes, kAll);
          for (const unsigned inside : {0U, 1U, lanes / 2, lanes - 1, lanes}) {
            check_swap(masked, lanes, size, stride, inside, kAll);
            check_swap(masked, lanes, size, stride, inside, 0x9e3779b97f4a7c16);
          }
        }
      }
    }
  }
}

TEST_P(EmitterTest, StridesReachPastFourGigabytes) {
  constexpr std::int64_t kStride = (std::int64_t{1} << 31) + 3;
  const unsigned lanes = native_lanes();
  const std::size_t bytes = lanes * kStride * sizeof(float);
  void* const space = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(space, MAP_FAILED);
  auto* const far = static_cast<float*>(space);
  for (unsigned lane = 0; lane < lanes; ++lane) {
    ASSERT_EQ(mprotect(far + (lane * (kStride - 3)), getpagesize(), PROT_READ | PROT_WRITE), 0);
  }
  for (const bool masked : {false, true}) {
    std::vector<float> dense(lanes, -1);
    const std::string mask(lanes, 1);
    for (unsigned lane = 0; lane < lanes; ++lane) far[lane * kStride] = static_cast<float>(lane);
    swapper(target, lanes, DType::Float32, Lanes::Kind::Strided,
            masked)({address(far), kStride, address(dense.data()), address(mask.data())});
    for (unsigned lane = 0; lane < lanes; ++lane) {
      EXPECT_EQ(dense[lane], static_cast<float>(lane));
      EXPECT_EQ(far[lane * kStride], -1);
    }
  }
  munmap(space, bytes);
}

TEST_P(EmitterTest, AMaskedOffUniformAccessTouchesNothing) {
  const Emitted increment(target, [](const Writer& w) {
    w->set_lanes(4);
    const Lanes lanes{.mask = w.apply(Op::NotEqual, DType::Bool, {w.word(0), w.number(0)})};
    const Value loaded = w->load(w.pointer(0), DType::Int64, lanes);
    w->prefetch(w.pointer(0));
    w->store(w.pointer(0), w.apply(Op::Add, DType::Int64, {loaded, w.number(1)}), lanes);
    w->store(w.pointer(1), loaded, {});
  });
  std::int64_t counter = 41;
  std::int64_t seen = -1;
  increment({0, address(&seen)});
  EXPECT_EQ(seen, 0);
  increment({address(&counter), address(&seen)});
  EXPECT_EQ(seen, 41);
  EXPECT_EQ(counter, 42);
}

TEST_P(EmitterTest, AddressesAndPointersConvertBothWays) {
  const Emitted kernel(target, [](const Writer& w) {
    const Value second = w->to_address(w.at(w.pointer(0), 1, DType::Int64));
    w->store(w->to_pointer(second), second, {});
    w->store(w.pointer(0), w.entry.thread, {});
  });
  std::array<std::int64_t, 2> words = {-1, -1};
  kernel({address(words.data())});
  EXPECT_EQ(words, (std::array<std::int64_t, 2>{0, address(&words[1])}));
}

TEST_P(EmitterTest, ConstantsKeepTheirValuesInUnlikelyBranches) {
  const Emitted kernel(target, [](const Writer& w) {
    w->set_lanes(4);
    w->begin_if(w.apply(Op::NotEqual, DType::Bool, {w.word(0), w.number(0)}), /*unlikely=*/true);
    const Value lane = w.apply(Op::Cast, DType::Float64, {w->lane_index()});
    w->store(w.pointer(0), w.apply(Op::Mul, DType::Float64, {lane, w.number(-3, DType::Float64)}),
             kContiguous);
    w->end_if();
  });
  std::array<double, 4> products{};
  kernel({address(products.data())});
  EXPECT_EQ(products, (std::array<double, 4>{0, -3, -6, -9}));
}

TEST_P(EmitterTest, AnIndexedLoadSkipsTheLanesThatAreMaskedOff) {
  const Emitted kernel(target, [](const Writer& w) {
    w->set_lanes(4);
    const Value indices = w->load(w.pointer(0), DType::Int64, kContiguous);
    const Lanes lanes{.kind = Lanes::Kind::Indexed,
                      .stride = indices,
                      .mask = w.apply(Op::Less, DType::Bool, {indices, w.number(3)})};
    w->store(w.pointer(2), w->load(w.pointer(1), DType::Float32, lanes), kContiguous);
  });
  const std::array<std::int64_t, 4> indices = {2, std::int64_t{1} << 50, -1, 2};
  const std::array<float, 4> table = {10, 20, 30, 40};
  std::array<float, 4> found{};
  kernel({address(indices.data()), address(&table[1]), address(found.data())});
  EXPECT_EQ(found, (std::array<float, 4>{40, 0, 10, 40}));
}

TEST_P(EmitterTest, AShuffleTakesLanesFromBothOperands) {
  const Emitted kernel(target, [](const Writer& w) {
    w->set_lanes(4);
    const Value mixed =
        w->shuffle(w->lane_index(), w.number(9, DType::Int32), std::array{3, 4, 0, 7});
    w->store(w.pointer(0), mixed, kContiguous);
  });
  std::array<std::int32_t, 4> mixed{};
  kernel({address(mixed.data())});
  EXPECT_EQ(mixed, (std::array<std::int32_t, 4>{3, 9, 0, 9}));
}

TEST_P(EmitterTest, ALoopIsLeftEarlyAndABranchTakesOneSide) {
  const Emitted kernel(target, [](const Writer& w) {
    const Variable total = w->declare(w.number(0));
    const Value i = w->begin_loop(w.entry.first, w.entry.bound, w.number(1));
    w->leave_loop_if(w.apply(Op::Equal, DType::Bool, {i, w.number(5)}));
    w->begin_if(w.apply(Op::Less, DType::Bool, {i, w.number(2)}), /*unlikely=*/false);
    w->set(total, w.apply(Op::Add, DType::Int64, {w->get(total), w.number(100)}));
    w->begin_else();
    w->set(total, w.apply(Op::Add, DType::Int64, {w->get(total), i}));
    w->end_if();
    w->end_loop();
    w->store(w.pointer(0), w->get(total), {});
  });
  for (const auto& [end, expected] : {std::pair{0, 0}, {4, 205}, {50, 209}}) {
    std::int64_t total = -1;
    kernel({address(&total)}, 0, end);
    EXPECT_EQ(total, expected);
  }
}

TEST_P(EmitterTest, LanesExchangeAndVote) {
  const unsigned lanes = native_lanes();
  const Emitted kernel(target, [&](const Writer& w) {
    w->set_lanes(lanes);
    const Value index = w.apply(Op::Cast, DType::Int64, {w->lane_index()});
    const Value swapped = w->exchange(index, lanes / 2);
    w->store(w.pointer(0), swapped, kContiguous);
    w->store(w.pointer(1), w->first_lane(swapped), {});
    w->store(w.pointer(2), w->any(w.apply(Op::Equal, DType::Bool, {index, w.word(3)})), {});
  });
  std::vector<std::int64_t> swapped(lanes);
  std::int64_t first = 0;
  for (unsigned sought = 0; sought <= lanes; ++sought) {
    bool found = false;
    kernel({address(swapped.data()), address(&first), address(&found), sought});
    EXPECT_EQ(found, sought < lanes);
  }
  EXPECT_EQ(first, lanes / 2);
  for (unsigned lane = 0; lane < lanes; ++lane) EXPECT_EQ(swapped[lane], lane ^ (lanes / 2));
}

TEST_P(EmitterTest, VariablesCarryValuesThroughLoopsAndBranches) {
  const Emitted kernel(target, [&](const Writer& w) {
    w->set_lanes(4);
    const Variable total = w->declare(w->spread(w.number(0)));
    const Value i = w->begin_loop(w.entry.first, w.entry.bound, w.number(1));
    const Variable inner = w->declare(w.number(100));
    const Value j = w->begin_loop(w.number(0), i, w.number(3));
    w->begin_if(w.apply(Op::NotEqual, DType::Bool, {j, w.number(6)}), /*unlikely=*/true);
    w->set(inner, w.apply(Op::Add, DType::Int64, {w->get(inner), j}));
    w->end_if();
    w->end_loop();
    const Value lane = w.apply(Op::Cast, DType::Int64, {w->lane_index()});
    const Value term = w.apply(Op::Mul, DType::Int64, {lane, w->get(inner)});
    w->set(total, w.apply(Op::Add, DType::Int64, {w->get(total), term}));
    w->end_loop();
    w->store(w.entry.scratch, w->get(total), kContiguous);
  });
  for (const auto& [first, end] : {std::pair{0, 0}, {5, 2}, {0, 1}, {-3, 14}}) {
    std::int64_t sum = 0;
    for (int i = first; i < end; ++i) {
      sum += 100;
      for (int j = 0; j < i; j += 3) sum += j == 6 ? 0 : j;
    }
    std::array<std::int64_t, 4> total = {-1, -1, -1, -1};
    kernel({}, first, end, reinterpret_cast<std::byte*>(total.data()));
    EXPECT_EQ(total, (std::array<std::int64_t, 4>{0, sum, 2 * sum, 3 * sum}));
  }
}

}  // namespace
}  // namespace hotfuse::codegen
