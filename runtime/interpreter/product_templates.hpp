// The loops of contractions.
#pragma once

#include "ir/kernel.hpp"
#include "runtime/interpreter/vector_templates.hpp"

namespace hotfuse::runtime::interpreter {
namespace {  // Each instruction set has its own.

template <class T, int kCount, int kRows>
void product_block(T* out, int64_t pitch, Factor a, Factor b, int64_t row_stride, int64_t terms) {
  using Sums = Row<T, kCount>;
  Sums sums[kRows] = {};
  for (int64_t term = 0; term < terms; ++term, a.data += a.next, b.data += b.next) {
    const Sums x = Sums::load(a.data);
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const T y = *reinterpret_cast<const T*>(b.data + (row * row_stride));
      sums[row].add_product(x, Sums::of([y](int) { return y; }));
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) sums[row].store(out + (row * pitch));
}

/// The last block of each axis begins early, and writes some results a second time.
template <class T, int kCount>
void product(std::byte* out, Factor a, Factor b, int64_t row_stride, int64_t rows, int64_t count,
             int64_t terms) {
  if constexpr (kCount > 1) {
    if (count < kCount) return product<T, kCount / 2>(out, a, b, row_stride, rows, count, terms);
  }
  constexpr int kRows = 4;
  const int64_t height = rows < kRows ? 1 : kRows;
  const auto block = rows < kRows ? product_block<T, kCount, 1> : product_block<T, kCount, kRows>;
  for (int64_t column = 0; column < count; column += kCount) {
    const int64_t i = column + kCount > count ? count - kCount : column;
    for (int64_t top = 0; top < rows; top += height) {
      const int64_t row = top + height > rows ? rows - height : top;
      block(reinterpret_cast<T*>(out) + (row * count) + i, count, {a.data + (i * kSize<T>), a.next},
            {b.data + (row * row_stride), b.next}, row_stride, terms);
    }
  }
}

template <class T, int kCount>
[[gnu::always_inline]] inline T add_halves(const Row<T, kCount>& row) {
  if constexpr (kCount == 1) {
    return row[0];
  } else {
    using Half = Row<T, kCount / 2>;
    Half low = Half::of([&](int i) { return row[i]; });
    const Half high = Half::of([&](int i) { return row[i + (kCount / 2)]; });
#pragma GCC unroll 16
    for (int v = 0; v < Half::kVectors; ++v) low.vectors[v] += high.vectors[v];
    return add_halves(low);
  }
}

/// Adds terms [term, end) to the sums of each result.
template <class T, int kLanes, int kResults>
[[gnu::always_inline]] inline void add_terms(Row<T, kLanes>* sums, Factor a, Factor b, int64_t term,
                                             int64_t end) {
  using Sums = Row<T, kLanes>;
  for (; term + kLanes <= end; term += kLanes) {
#pragma GCC unroll 4
    for (int i = 0; i < kResults; ++i) {
      sums[i].add_product(Sums::load(a.data + (i * a.next) + (term * kSize<T>)),
                          Sums::load(b.data + (i * b.next) + (term * kSize<T>)));
    }
  }
  const int64_t left = end - term;
  if (left == 0) return;
#pragma GCC unroll 4
  for (int i = 0; i < kResults; ++i) {
    const T* x = reinterpret_cast<const T*>(a.data + (i * a.next)) + term;
    const T* y = reinterpret_cast<const T*>(b.data + (i * b.next)) + term;
    // Adding -0 changes nothing, not even a zero's sign.
    sums[i].add_product(Sums::of([&](int lane) { return lane < left ? x[lane] : -T{}; }),
                        Sums::of([&](int lane) { return lane < left ? y[lane] : T{}; }));
  }
}

template <class T, int kLanes, int kResults>
void dot_block(T* out, Factor a, Factor b, const Terms& terms) {
  using Sums = Row<T, kLanes>;
  const int64_t length = terms.has_blocks ? kLanes * ir::kSumBlockSteps : terms.count;
  Sums totals[kResults] = {};
  Sums sums[kResults] = {};
  for (int64_t run = 0; run < terms.runs;
       ++run, a.data += terms.a_stride, b.data += terms.b_stride) {
    for (int64_t term = 0; term < terms.count; term += length) {
      add_terms<T, kLanes, kResults>(sums, a, b, term,
                                     terms.count - term < length ? terms.count : term + length);
      if (!terms.has_blocks) break;
#pragma GCC unroll 4
      for (int i = 0; i < kResults; ++i) {
#pragma GCC unroll 16
        for (int v = 0; v < Sums::kVectors; ++v) totals[i].vectors[v] += sums[i].vectors[v];
        sums[i] = {};
      }
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kResults; ++i)
    out[i] = terms.has_blocks ? add_halves(totals[i]) : add_halves(sums[i]);
}

template <class T, int kLanes>
void dots(std::byte* out, Factor a, Factor b, int64_t count, const Terms& terms) {
  constexpr int kResults = 4;
  const int64_t height = count < kResults ? 1 : kResults;
  const auto block = count < kResults ? dot_block<T, kLanes, 1> : dot_block<T, kLanes, kResults>;
  for (int64_t top = 0; top < count; top += height) {
    const int64_t i = top + height > count ? count - height : top;
    block(reinterpret_cast<T*>(out) + i, {a.data + (i * a.next), a.next},
          {b.data + (i * b.next), b.next}, terms);
  }
}

/// For vectors of 16, 32 and 64 bytes.
template <class T>
DotLoop dots_for(std::uint32_t lanes) {
  constexpr int kLeast = 16 / sizeof(T);
  if (lanes == kLeast) return dots<T, kLeast>;
  if (lanes == 2 * kLeast) return dots<T, 2 * kLeast>;
  return lanes == 4 * kLeast ? dots<T, 4 * kLeast> : nullptr;
}

}  // namespace
}  // namespace hotfuse::runtime::interpreter
