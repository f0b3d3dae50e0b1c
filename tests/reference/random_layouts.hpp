// The ways in which a caller may hold the arrays of a random program.
#pragma once

#include "reference/case.hpp"
#include "reference/dice.hpp"

namespace hotfuse::reference {

/// Dense and perhaps donated, or with axes in any order, with gaps, and some of them backwards.
ir::InputLayout random_layout(Dice& dice, ir::Ints shape);

/// The same work, with each output written to memory of the caller's. Where an input has its type,
/// that is often the place.
Case with_destinations(Dice& dice, const Case& test);

}  // namespace hotfuse::reference
