// The generator of random programs. A seed gives the same one on every machine.
#pragma once

#include "reference/case.hpp"

namespace hotfuse::reference {

enum class Flavour : std::uint8_t {
  Straight,  ///< All ops and dtypes but loops and indexing, special values, and sizes from empty.
  Smooth,    ///< Small float64 graphs that can be differentiated where their inputs are.
  /// As Straight, with gathers, scatters, loops, vmaps, derivatives and networks in each other, and
  /// with scalars passed by value and results that go to the caller's memory.
  Mixed,
};

/// Without its expected outputs.
Case random_program(std::uint64_t seed, Flavour flavour);

Case random_case(std::uint64_t seed, Flavour flavour = Flavour::Straight);

}  // namespace hotfuse::reference
