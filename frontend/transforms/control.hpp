// The loop of ir/loop.hpp on Arrays, for programs that were printed from a graph.
#pragma once

#include "hotfuse/autodiff.hpp"
#include "ir/loop.hpp"

namespace hotfuse::frontend {

/// `body` takes the round, the carries and a row of each stack, and returns the carries and then
/// rows. The counts in `form` are ignored. Without `trips` every round may run, and the rows of
/// rounds that do not are zeros.
detail::Arrays loop(const ir::Loop::Form& form, const std::optional<Array>& trips,
                    const detail::FlatFunction& body, detail::Leaves carries,
                    detail::Leaves stacks);

}  // namespace hotfuse::frontend
