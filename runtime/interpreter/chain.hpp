// Finds the chains of a routine.
#pragma once

#include <functional>

#include "runtime/interpreter/routine.hpp"

namespace hotfuse::runtime::interpreter {

/// Marks the first step of each, and gives only their lengths.
std::vector<Chain> find_chains(std::span<Step> steps);

/// Fills in `chain`, which begins at the first of `steps`, once they have their registers.
/// `is_used_later` says of a value whether anything after the chain needs it.
void link_chain(Chain& chain, std::span<const Step> steps,
                const std::function<bool(std::uint32_t)>& is_used_later);

}  // namespace hotfuse::runtime::interpreter
