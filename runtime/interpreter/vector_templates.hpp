// What the *_templates.hpp files share. They are the source of the loops, and are compiled once for
// each instruction set. Nothing in them may call an inline function of another header: the linker
// could pick the copy that needs AVX2 for all.
#pragma once

#include <type_traits>

#ifdef __FMA__
#include <immintrin.h>  // Its functions are always inlined.
#endif

#include "runtime/interpreter/loops.hpp"

namespace hotfuse::runtime::interpreter {
namespace {  // Each instruction set has its own.

using ir::Op;
using std::int64_t;
using Mask = std::int32_t;

#ifdef __AVX2__
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
constexpr int64_t kSize = sizeof(T);

template <class T>
constexpr bool kIsFloat = std::is_floating_point_v<T>;

/// In which integers wrap, and are not promoted to int.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

template <class T>
T fused(T a, T b, T c) {
  if constexpr (sizeof(T) == 4) {
    return __builtin_fmaf(a, b, c);
  } else {
    return __builtin_fma(a, b, c);
  }
}

/// The unsigned integer of the same size.
template <class T>
using BitsOf = std::make_unsigned_t<
    std::conditional_t<kIsFloat<T>, std::conditional_t<sizeof(T) == 4, std::int32_t, int64_t>, T>>;

/// For the ops that do not look at an integer's sign.
template <class T>
using Signless = std::conditional_t<kIsFloat<T>, T, BitsOf<T>>;

/// `kCount` elements in vector registers.
template <class T, int kCount>
struct Row {
  static constexpr int kLanes = kCount * sizeof(T) > kVectorBytes ? kVectorBytes / sizeof(T)
                                                                  : kCount;
  static constexpr int kVectors = kCount / kLanes;
  // GCC drops the attribute from a dependent alias.
  typedef T Vector __attribute__((vector_size(kLanes * sizeof(T))));

  template <class Element>
  [[gnu::always_inline]] static Row of(Element element) {
    Row row;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      Vector vector{};
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) vector[i] = element((v * kLanes) + i);
      row.vectors[v] = vector;
    }
    return row;
  }

  [[gnu::always_inline]] static Row load(const std::byte* from) {
    Row row;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      Vector vector;
      __builtin_memcpy(&vector, from + (v * sizeof vector), sizeof vector);
      row.vectors[v] = vector;
    }
    return row;
  }

  [[gnu::always_inline]] void store(T* to) const {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const Vector vector = vectors[v];
      __builtin_memcpy(to + (v * kLanes), &vector, sizeof vector);
    }
  }

  [[gnu::always_inline]] T operator[](int i) const { return vectors[i / kLanes][i % kLanes]; }

  [[gnu::always_inline]] void add_product(const Row& a, const Row& b) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      vectors[v] = fused_lanes(a.vectors[v], b.vectors[v], vectors[v]);
  }

  [[gnu::always_inline]] static Vector fused_lanes(Vector a, Vector b, Vector c) {
#ifdef __FMA__
    // Not every compiler finds these in the loop below.
    if constexpr (sizeof a == 32 && sizeof(T) == 4) return _mm256_fmadd_ps(a, b, c);
    if constexpr (sizeof a == 32 && sizeof(T) == 8) return _mm256_fmadd_pd(a, b, c);
#endif
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) c[i] = fused<T>(a[i], b[i], c[i]);
    return c;
  }

  Vector vectors[kVectors];
};

}  // namespace
}  // namespace hotfuse::runtime::interpreter
