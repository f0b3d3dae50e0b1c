#include "standins/common/gemm.hpp"

#include <vector>

#include "standins/common/half.hpp"

namespace standin {
namespace {

int64_t width(Element element) {
  return element == Element::kFloat64 ? 8 : element == Element::kFloat32 ? 4 : 2;
}

/// One batch of a matrix, indexed after its transposition.
class View {
 public:
  View(Access& access, const Gemm::Matrix& matrix, int64_t batch, int64_t rows, int64_t columns)
      : element_(matrix.element),
        row_step_(matrix.transposed ? matrix.leading : 1),
        column_step_(matrix.transposed ? 1 : matrix.leading) {
    if (rows == 0 || columns == 0) return;
    const int64_t size = width(element_);
    address = matrix.address + batch * matrix.stride * size;
    extent = (index(rows - 1, columns - 1) + 1) * size;
    bytes_ = access.bytes(address, extent, size);
  }

  double get(int64_t row, int64_t column) const {
    if (element_ == Element::kFloat64) return at<double>(row, column);
    if (element_ == Element::kFloat32) return at<float>(row, column);
    const uint16_t bits = at<uint16_t>(row, column);
    return element_ == Element::kFloat16 ? Float16::widen(bits) : BFloat16::widen(bits);
  }

  void set(int64_t row, int64_t column, double value) const {
    if (element_ == Element::kFloat64) at<double>(row, column) = value;
    if (element_ == Element::kFloat32) at<float>(row, column) = static_cast<float>(value);
    if (element_ == Element::kFloat16) at<uint16_t>(row, column) = Float16::narrow(value);
    if (element_ == Element::kBFloat16) at<uint16_t>(row, column) = BFloat16::narrow(value);
  }

  bool overlaps(const View& other) const {
    return address < other.address + other.extent && other.address < address + extent;
  }

  uint64_t address = 0, extent = 0;

 private:
  int64_t index(int64_t row, int64_t column) const {
    return row * row_step_ + column * column_step_;
  }
  template <class T>
  T& at(int64_t row, int64_t column) const {
    return reinterpret_cast<T*>(bytes_)[index(row, column)];
  }

  Element element_;
  int64_t row_step_, column_step_;
  std::byte* bytes_ = nullptr;
};

template <class Sum>
void multiply(Access& access, const Gemm& product, int64_t batch) {
  const int64_t m = product.m, n = product.n, k = product.k;
  const View a(access, product.a, batch, m, k), b(access, product.b, batch, k, n);
  const View c(access, product.c, batch, m, n);
  if (c.overlaps(a) || c.overlaps(b)) refuse(kLaunchFailed, "gemm: c overlaps an operand");

  // Columns are padded to whole runs, which the compiler turns into vector code.
  constexpr int64_t kRun = 16;
  const int64_t padded = (m + kRun - 1) / kRun * kRun;
  std::vector<Sum> left(padded * k), right(k);
  for (int64_t p = 0; p < k; ++p) {
    for (int64_t i = 0; i < m; ++i) left[p * padded + i] = static_cast<Sum>(a.get(i, p));
  }
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t p = 0; p < k; ++p) right[p] = static_cast<Sum>(b.get(p, j));
    for (int64_t first = 0; first < m; first += kRun) {
      Sum sums[kRun] = {};
      for (int64_t p = 0; p < k; ++p) {
        for (int64_t i = 0; i < kRun; ++i) sums[i] += left[p * padded + first + i] * right[p];
      }
      for (int64_t i = first; i < std::min(m, first + kRun); ++i) {
        const double scaled = product.alpha * sums[i - first];
        c.set(i, j, product.beta == 0 ? scaled : scaled + product.beta * c.get(i, j));
      }
    }
  }
}

}  // namespace

Work gemm(Machine& machine, int device, const Gemm& product, int code) {
  if (product.m < 0 || product.n < 0 || product.k < 0 || product.batches < 0) {
    refuse(code, "a size is negative");
  }
  const auto check = [&](char name, const Gemm::Matrix& matrix, int64_t rows, int64_t columns) {
    const int64_t least = std::max<int64_t>(1, matrix.transposed ? columns : rows);
    if (matrix.leading < least) refuse(code, "ld{} is {}, below {}", name, matrix.leading, least);
    if (matrix.address == 0 && rows != 0 && columns != 0) refuse(code, "{} is null", name);
  };
  check('a', product.a, product.m, product.k);
  check('b', product.b, product.k, product.n);
  check('c', product.c, product.m, product.n);
  if (product.batches > 1 && std::abs(product.c.stride) < product.m) {
    refuse(code, "the batches of c overlap");
  }
  return [&machine, device, product] {
    ++machine.counts.gemms;
    Access access(machine.memory, device, machine.counts);
    const auto run = product.c.element == Element::kFloat64 ? multiply<double> : multiply<float>;
    for (int64_t batch = 0; batch < product.batches; ++batch) run(access, product, batch);
  };
}

}  // namespace standin
