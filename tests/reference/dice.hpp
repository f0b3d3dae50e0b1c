// Random choices that depend on the seed alone, and not on the standard library.
#pragma once

#include <random>
#include <vector>

namespace hotfuse::reference {

/// Never throw them twice among the arguments of one call: compilers differ in their order.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  std::uint64_t any() { return random_(); }
  std::size_t below(std::size_t count) { return any() % count; }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(any() % static_cast<std::uint64_t>(high - low + 1));
  }
  /// From -1 to 1.
  double real() { return (static_cast<double>(any() >> 11) * 0x1p-52) - 1; }
  bool chance(int percent) { return between(1, 100) <= percent; }

  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace hotfuse::reference
