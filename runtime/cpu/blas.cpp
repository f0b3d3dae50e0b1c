// Each product is cut into a grid of tiles, and each tile is one single-threaded call to OpenBLAS.
#include "runtime/cpu/blas.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "runtime/cpu/openblas.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/gemm.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {
namespace {

/// Multiply-adds that make another thread worth its while: some microseconds' worth.
constexpr double kWorkPerThread = 1 << 18;

/// Tiles begin at multiples of this, so that they hold whole vectors and whole cache lines.
constexpr std::int64_t kTileStep = 16;

/// A matrix as BLAS takes it.
template <class T>
struct Matrix {
  const T* data;
  bool transposed;
  int leading;

  [[nodiscard]] int row_step() const { return transposed ? 1 : leading; }
  [[nodiscard]] int column_step() const { return transposed ? leading : 1; }
  [[nodiscard]] T at(std::int64_t row, std::int64_t column) const {
    return data[row * row_step() + column * column_step()];
  }
  [[nodiscard]] BlasTranspose flag() const {
    return transposed ? BlasTranspose::Yes : BlasTranspose::No;
  }
  [[nodiscard]] Matrix flipped() const { return {data, !transposed, leading}; }
  [[nodiscard]] Matrix shifted(std::int64_t elements) const {
    return {data + elements, transposed, leading};
  }
};

template <class T>
Matrix<T> matrix_of(const ir::GemmLaunch::Operand& operand, const std::byte* data,
                    std::int64_t rows, std::int64_t columns) {
  return {reinterpret_cast<const T*>(data), operand.transposed,
          leading_dimension(operand, rows, columns)};
}

struct TileShape {
  std::int64_t rows;
  std::int64_t columns;
};

/// Cuts an m by n result into at most `pieces` tiles. Each call packs its own part of both
/// operands, so a tile costs its area plus a multiple of its sides.
TileShape tile_shape(std::int64_t m, std::int64_t n, std::int64_t pieces) {
  const auto side = [](std::int64_t extent, std::int64_t parts) {
    return std::min(extent, ir::round_up(ir::ceil_div(extent, parts), kTileStep));
  };
  const auto cost = [](TileShape tile) {
    return tile.rows * tile.columns + 16 * (tile.rows + tile.columns);
  };
  TileShape best{.rows = m, .columns = n};
  for (std::int64_t down = pieces; down >= 1; --down) {
    const TileShape tile{.rows = side(m, down), .columns = side(n, pieces / down)};
    if (cost(tile) < cost(best)) best = tile;
  }
  return best;
}

/// y = a @ x, where `a` is `rows` by `k` and y is dense. GEMM would first copy all of `a`.
template <class T>
void matrix_vector(const BlasRoutines<T>& blas, Matrix<T> a, int rows, int k, const T* x,
                   int x_step, T* y) {
  // Some releases scale y by beta even when that is 0, which would keep a NaN.
  std::fill_n(y, rows, T{0});
  blas.gemv(BlasOrder::RowMajor, a.flag(), a.transposed ? k : rows, a.transposed ? rows : k, 1,
            a.data, a.leading, x, x_step, 1, y, 1);
}

/// For threads and destructors that still compute while the process exits.
template <class T>
void plain_product(Matrix<T> a, Matrix<T> b, TileShape tile, std::int64_t k, T* c,
                   std::int64_t c_row_step) {
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    for (std::int64_t column = 0; column < tile.columns; ++column) {
      double sum = 0;
      for (std::int64_t i = 0; i < k; ++i) {
        sum += static_cast<double>(a.at(row, i)) * b.at(i, column);
      }
      c[row * c_row_step + column] = static_cast<T>(sum);
    }
  }
}

template <class T>
void multiply(const BlasRoutines<T>& blas, int seats, const ir::GemmLaunch& launch,
              const std::byte* a_data, const std::byte* b_data, std::byte* c_data) {
  const std::int64_t m = launch.m;
  const std::int64_t n = launch.n;
  const auto k = static_cast<int>(launch.k);
  const std::int64_t products = ir::element_count(launch.batch);
  if (products == 0 || m == 0 || n == 0) return;
  T* const c = reinterpret_cast<T*>(c_data);
  if (k == 0) {
    std::fill_n(c, products * m * n, T{0});
    return;
  }
  const Matrix<T> a = matrix_of<T>(launch.a, a_data, m, k);
  const Matrix<T> b = matrix_of<T>(launch.b, b_data, k, n);

  const double work = static_cast<double>(products * m * n) * k;
  const auto threads = static_cast<int>(
      std::clamp<double>(work / kWorkPerThread, 1, std::min(thread_count(), seats)));
  // Enough tiles that the threads get equal numbers, unless there are too many products to matter.
  const std::int64_t pieces =
      products >= std::int64_t{8} * threads ? 1 : threads / std::gcd(products, threads);
  const TileShape tile = tile_shape(m, n, pieces);
  const std::int64_t across = ir::ceil_div(n, tile.columns);
  const std::int64_t tiles = ir::ceil_div(m, tile.rows) * across;

  parallel_for(products * tiles, threads, [&](std::int64_t begin, std::int64_t end, int) {
    const BlasSeat seat(seats);
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t product = task / tiles;
      const std::int64_t row = task % tiles / across * tile.rows;
      const std::int64_t column = task % across * tile.columns;
      const auto rows = static_cast<int>(std::min(tile.rows, m - row));
      const auto columns = static_cast<int>(std::min(tile.columns, n - column));
      const Matrix<T> left =
          a.shifted(batch_offset(launch.a, launch.batch, product) + row * a.row_step());
      const Matrix<T> right =
          b.shifted(batch_offset(launch.b, launch.batch, product) + column * b.column_step());
      T* const out = c + (product * m + row) * n + column;
      if (!seat) {
        plain_product(left, right, {.rows = rows, .columns = columns}, k, out, n);
      } else if (n == 1) {
        matrix_vector(blas, left, rows, k, right.data, right.row_step(), out);
      } else if (m == 1) {
        matrix_vector(blas, right.flipped(), columns, k, left.data, left.column_step(), out);
      } else {
        blas.gemm(BlasOrder::RowMajor, left.flag(), right.flag(), rows, columns, k, 1, left.data,
                  left.leading, right.data, right.leading, 0, out, static_cast<int>(n));
      }
    }
  });
}

}  // namespace

bool has_blas() { return openblas().seats > 0; }

std::string describe_blas() { return openblas().description; }

void run_gemm(const ir::GemmLaunch& launch, const std::byte* a, const std::byte* b, std::byte* c) {
  const OpenBlas& blas = openblas();
  ensure(blas.seats > 0, "a library product is planned only when the library is present");
  if (launch.dtype == DType::Float32) {
    multiply(blas.float32, blas.seats, launch, a, b, c);
  } else {
    ensure(launch.dtype == DType::Float64, "a library product is float32 or float64");
    multiply(blas.float64, blas.seats, launch, a, b, c);
  }
}

}  // namespace hotfuse::runtime
