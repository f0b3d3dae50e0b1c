// The short way to a plan, for a call of hotfuse_run whose buffers differ from those of an earlier
// one only in their addresses. It makes no arrays, and checks only what an address can change. It
// reports no errors: whatever it does not know to be right takes the long way.
#pragma once

#include <span>
#include <vector>

#include "frontend/calls/jit_cache.hpp"
#include "hotfuse/hotfuse.h"

namespace hotfuse::c {

/// What the long way found out about buffers on the CPU.
struct Shortcut {
  /// The bytes of a buffer, from its `data`.
  struct Reach {
    std::intptr_t low;
    std::intptr_t high;
    std::intptr_t alignment;
  };

  Digest plan;
  std::vector<Reach> reaches;
};

struct Shortcuts : frontend::RecentCache<Shortcut> {
  Shortcuts() : RecentCache(frontend::kMaxPlansPerFunction) {}
};

/// One call. It keeps its memory for the next.
class ShortCall {
 public:
  /// Runs the call, or returns false and does nothing.
  bool run(Shortcuts& shortcuts, detail::JitCache& cache, std::span<const hotfuse_buffer> outputs,
           std::span<const hotfuse_buffer> inputs);

  /// After `run` returned false: `arrays`, the outputs and then the inputs, led to the key `plan`.
  void remember(Shortcuts& shortcuts, std::span<const Array> arrays, const Digest& plan);

  /// Lets go of the call's memory.
  void clear();

 private:
  struct Place {
    std::intptr_t data;
    std::size_t next;  ///< For an input, how many outputs have a lower `data`.
  };

  struct Output {
    std::intptr_t data;
    std::size_t number;
  };

  bool describe(std::span<const hotfuse_buffer> buffers);
  void locate_inputs();
  /// The output that has the same `data` as an input, if any.
  [[nodiscard]] const Output* twin_of(const Place& input) const;
  [[nodiscard]] bool fits(std::span<const Shortcut::Reach> reaches) const;

  std::vector<std::int64_t> words_;
  std::optional<Digest> unknown_;  ///< The key of a call that has no shortcut yet.
  std::vector<Place> places_;
  std::vector<Output> outputs_;  ///< By address.
  Shortcut found_;
  std::vector<runtime::Tensor> tensors_;
  detail::Arrays results_;
};

}  // namespace hotfuse::c
