// One load or store by a wave: checked, counted and carried out.
#pragma once

#include <array>

#include "standins/common/memory.hpp"
#include "standins/hip/executor/program.hpp"

namespace standin::amd {

/// A bit for each lane.
using Mask = uint64_t;

constexpr unsigned kMostLanes = 64;

/// The memory that a running block sees.
struct Memories {
  Stats& counts;
  Access global;
  standin::Block shared;
  standin::Block arguments;
};

class Places {
 public:
  /// Faults unless every active lane's address is valid for `instruction`.
  Places(Memories& memories, const Instruction& instruction, const Word* addresses, unsigned lanes,
         Mask active);

  void load(const Part& part, Word* row) const;
  void store(const Part& part, const Word* row, bool backwards) const;

 private:
  unsigned lanes_;
  Mask active_;
  /// On the host. An idle lane has that of the first active one, so that loops need no branch.
  std::array<uintptr_t, kMostLanes> places_;
};

}  // namespace standin::amd
