#include "runtime/cpu/blas.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cmath>
#include <random>
#include <thread>
#include <vector>

#include "../support/harness.hpp"
#include "runtime/cpu/openblas.hpp"

namespace hotfuse::runtime {
namespace {

using namespace harness;

/// An operand with padded rows. It holds small integers, so that every order of summing is exact.
template <class T>
struct Operand {
  Operand(std::int64_t rows, std::int64_t columns, bool transposed, int matrices, unsigned seed) {
    layout.transposed = transposed;
    layout.leading = (transposed ? rows : columns) + 3;
    matrix_step = layout.leading * (transposed ? columns : rows);
    values.resize(matrix_step * matrices);
    std::minstd_rand random(seed);
    for (T& value : values) value = static_cast<T>(random() % 9) - 4;
  }

  T& at(std::int64_t matrix, std::int64_t row, std::int64_t column) {
    return values[matrix * matrix_step + (layout.transposed ? column * layout.leading + row
                                                            : row * layout.leading + column)];
  }

  ir::GemmLaunch::Operand layout;
  std::int64_t matrix_step = 0;
  std::vector<T> values;
};

struct Case {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool a_transposed = false;
  bool b_transposed = false;
  int a_matrices = 1;  ///< The first batch axis, along which b is broadcast.
  int b_matrices = 1;  ///< The second, along which a is.
  unsigned seed = 1;
};

template <class T>
struct Product {
  explicit Product(const Case& of)
      : shape(of),
        a(of.m, of.k, of.a_transposed, of.a_matrices, of.seed),
        b(of.k, of.n, of.b_transposed, of.b_matrices, of.seed + 100) {
    a.layout.batch_strides = {a.matrix_step, 0};
    b.layout.batch_strides = {0, b.matrix_step};
  }

  [[nodiscard]] ir::GemmLaunch launch() const {
    return {.dtype = sizeof(T) == 4 ? DType::Float32 : DType::Float64,
            .batch = {shape.a_matrices, shape.b_matrices},
            .m = shape.m,
            .n = shape.n,
            .k = shape.k,
            .a = a.layout,
            .b = b.layout};
  }

  void run_into(const ir::GemmLaunch& launch, std::vector<T>& c) const {
    run_gemm(launch, reinterpret_cast<const std::byte*>(a.values.data()),
             reinterpret_cast<const std::byte*>(b.values.data()),
             reinterpret_cast<std::byte*>(c.data()));
  }

  [[nodiscard]] std::vector<T> run() const {
    std::vector<T> c(shape.m * shape.n * shape.a_matrices * shape.b_matrices, NAN);
    run_into(launch(), c);
    return c;
  }

  std::vector<T> expected() {
    std::vector<T> c;
    for (int pair = 0; pair < shape.a_matrices * shape.b_matrices; ++pair) {
      for (std::int64_t cell = 0; cell < shape.m * shape.n; ++cell) {
        T& sum = c.emplace_back();
        for (std::int64_t i = 0; i < shape.k; ++i) {
          sum += a.at(pair / shape.b_matrices, cell / shape.n, i) *
                 b.at(pair % shape.b_matrices, i, cell % shape.n);
        }
      }
    }
    return c;
  }

  Case shape;
  Operand<T> a;
  Operand<T> b;
};

template <class T>
bool is_right(const Case& shape) {
  Product<T> product(shape);
  return product.run() == product.expected();
}

std::ptrdiff_t running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(Blas, AgreesWithPlainLoopsInEveryLayoutOnAnyNumberOfThreads) {
  ASSERT_TRUE(has_blas()) << describe_blas();
  for (const int count : {1, 2, 6}) {
    const ScopedThreads threads(count);
    for (const auto [m, n, k] : {std::array{1, 1, 1},
                                 {3, 5, 7},
                                 {131, 109, 127},
                                 {17, 1001, 40},
                                 {1001, 2, 300},
                                 {1, 1001, 600},
                                 {1001, 1, 600},
                                 {900, 700, 1},
                                 {4, 3, 0},
                                 {0, 3, 2},
                                 {3, 0, 2}}) {
      for (const int layout : {0, 1, 2, 3}) {
        const Case shape{
            .m = m, .n = n, .k = k, .a_transposed = layout % 2 == 1, .b_transposed = layout >= 2};
        EXPECT_TRUE(is_right<float>(shape) && is_right<double>(shape))
            << m << 'x' << n << 'x' << k << ", layout " << layout << ", threads " << count;
      }
    }
  }
}

TEST(Blas, BatchAxesBroadcast) {
  const ScopedThreads threads(4);
  for (const auto& [a_matrices, b_matrices] : {std::pair{3, 1}, {2, 3}, {7, 5}, {0, 2}}) {
    EXPECT_TRUE(is_right<float>(
        {.m = 70, .n = 90, .k = 60, .a_matrices = a_matrices, .b_matrices = b_matrices}));
  }
}

TEST(Blas, ASingleStoredRowNeedsNoStep) {
  Product<float> product({.m = 40, .n = 50, .k = 1, .a_transposed = true});
  product.a.layout.leading = product.b.layout.leading = 0;
  EXPECT_EQ(product.run(), product.expected());
}

TEST(Blas, ZeroTimesInfinityIsNan) {
  for (const auto& [m, n] : {std::pair{1, 40}, {40, 1}, {40, 40}}) {
    for (const int layout : {0, 1, 2, 3}) {
      for (const float in_a : {0.0F, INFINITY}) {
        Product<float> product({.m = m,
                                .n = n,
                                .k = 33,
                                .a_transposed = layout % 2 == 1,
                                .b_transposed = layout >= 2});
        product.a.at(0, 0, 32) = in_a;
        product.b.at(0, 32, 0) = in_a == 0 ? INFINITY : 0;
        EXPECT_TRUE(std::isnan(product.run()[0])) << m << 'x' << n << ", layout " << layout;
      }
    }
  }
}

TEST(Blas, ConcurrentProductsDoNotDisturbEachOther) {
  std::array<std::jthread, 4> callers;
  for (unsigned seed = 1; std::jthread& caller : callers) {
    caller = std::jthread([seed = seed++] {
      Product<float> product({.m = 104, .n = 104, .k = 104, .seed = seed});
      const std::vector<float> expected = product.expected();
      for (int round = 0; round < 200; ++round) ASSERT_TRUE(product.run() == expected);
    });
  }
}

TEST(Blas, NoMoreThreadsAreInsideThanThereAreSeats) {
  for (const int seats : {1, 3}) {
    std::atomic<int> inside = 0;
    std::array<std::jthread, 6> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int round = 0; round < 30; ++round) {
          const BlasSeat seat(seats);
          EXPECT_LE(++inside, seats);
          usleep(50);
          --inside;
        }
      });
    }
  }
}

TEST(Blas, TheLibraryStartsNoThreadAndLeavesTheHostsCopyAlone) {
  EXPECT_EQ(in_child([] {
              setenv("OPENBLAS_NUM_THREADS", "2", 1);
              const std::ptrdiff_t before = running_threads();
              ASSERT_GT(load_openblas("libopenblas.so.0").seats, 0);
              EXPECT_EQ(running_threads(), before);
              EXPECT_STREQ(std::getenv("OPENBLAS_NUM_THREADS"), "2");
              EXPECT_EQ(dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_NOLOAD), nullptr);

              void* hosts = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_GLOBAL);
              const auto host_threads =
                  reinterpret_cast<int (*)()>(dlsym(hosts, "openblas_get_num_threads"));
              const int chosen = host_threads();
              const OpenBlas ours = load_openblas("libopenblas.so.0");
              EXPECT_NE(reinterpret_cast<void*>(ours.float32.gemm), dlsym(hosts, "cblas_sgemm"));
              EXPECT_TRUE(is_right<float>({.m = 128, .n = 128, .k = 128}));
              EXPECT_EQ(host_threads(), chosen);
            }),
            kQuietSuccess);
}

TEST(Blas, AMissingLibraryIsDescribed) {
  const OpenBlas missing = load_openblas("libabsent.so.0");
  EXPECT_EQ(missing.seats, 0);
  EXPECT_TRUE(missing.description.starts_with("OpenBLAS did not load: libabsent.so.0"))
      << missing.description;
}

TEST(Blas, AChildForkedDuringAProductComputesAndExitsDuringOne) {
  const ScopedThreads threads(2);
  Product<float> product({.m = 200, .n = 200, .k = 200});
  const std::vector<float> expected = product.expected();
  const auto multiply = [&] {
    if (product.run() != expected) _exit(2);
  };
  // The busy thread owns no memory, which the child's leak checker would find abandoned.
  const ir::GemmLaunch launch = product.launch();
  std::vector<float> result = expected;
  std::atomic<int> done = 0;
  const std::jthread busy([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++done) product.run_into(launch, result);
  });
  while (done == 0) usleep(100);
  for (int round = 0; round < 5; ++round) {
    const Outcome outcome = in_child([&] {
      multiply();
      std::thread([&] {
        for (;;) multiply();
      }).detach();
      usleep(2000);
      std::exit(0);
    });
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
  }
}

// The program's own destructors run after OpenBLAS's.
bool multiply_at_exit = false;
[[gnu::destructor]] void last_product() {
  if (!multiply_at_exit) return;
  _exit(is_right<double>({.m = 130, .n = 70, .k = 90, .a_transposed = true}) ? 42 : 1);
}

TEST(Blas, ADestructorMayMultiplyAfterTheLibraryHasShutDown) {
  ASSERT_TRUE(has_blas());
  EXPECT_EQ(in_child([] {
              multiply_at_exit = true;
              std::exit(0);
            }).status,
            42);
}

}  // namespace
}  // namespace hotfuse::runtime
