#pragma once

#include <gmock/gmock.h>

#include "../frontend/expect.hpp"
#include "../runtime/compiler_fixture.hpp"
#include "../support/change_options.hpp"
#include "hotfuse/compile.hpp"
#include "hotfuse/host.hpp"
#include "runtime/code/chosen_target.hpp"

namespace hotfuse {

using Arrays = std::vector<Array>;

/// As CompilerFixture, and nothing outlives a test: no compile, and no hook.
class Tiers : public runtime::CompilerFixture {
 protected:
  ~Tiers() override {
    detail::set_host_hooks(nullptr);
    open_gate();
    wait_for_compiles();
  }

  /// From now on no kernel is in memory or on disk, but those in use.
  void start_cold(CompileMode mode, int threads = 4) {
    change_options([&](Options& next) {
      next.compile = mode;
      next.threads = threads;
      next.cache_dir = folder_ / fmt::format("cache{}", ++caches_);
    });
    runtime::release_unused_kernels();
    count_afresh();
  }

  void count_afresh() { before_ = stats(); }

  /// Answers the question whether to stop.
  static void on_poll(std::function<bool()> answer) {
    static std::function<bool()> current;
    static constexpr detail::HostHooks kHooks{.should_stop = [] { return current(); }};
    current = std::move(answer);
    detail::set_host_hooks(&kHooks);
  }

  [[nodiscard]] std::uint64_t compiles() const { return stats().compiles - before_.compiles; }
  [[nodiscard]] std::uint64_t launches() const { return stats().launches - before_.launches; }
  [[nodiscard]] std::uint64_t interpreted() const {
    return stats().interpreted_launches - before_.interpreted_launches;
  }

 private:
  Stats before_ = stats();
  int caches_ = 0;
};

inline std::vector<std::byte> bytes_of(const Arrays& arrays) {
  std::vector<std::byte> all;
  for (const Array& x : arrays) {
    const std::size_t size = static_cast<std::size_t>(x.size()) * itemsize(x.dtype());
    all.resize(all.size() + size);
    x.copy_to(std::span(all).last(size));
  }
  return all;
}

/// Values in (-1, 1) with no pattern, made without a kernel.
template <class T = float>
Array noise(const Shape& shape, double seed) {
  std::vector<T> values(std::accumulate(shape.begin(), shape.end(), 1UL, std::multiplies<>()));
  for (T& value : values) {
    seed += 1.7;
    value = static_cast<T>(std::sin(seed * seed));
  }
  return asarray(values, shape);
}

}  // namespace hotfuse
