// Results that end in an input's memory: the caller's destinations, and the carries of a loop that
// the host repeats.
#pragma once

#include "ir/fusion/fuse.hpp"

namespace hotfuse::ir {

/// Gives each result that goes to a strided destination, and need not wait, a buffer that is laid
/// out as that destination is. Such a buffer can lie nowhere else.
void lay_out_for_destinations(Pieces& all, const Graph& graph, std::span<const InputLayout> inputs);

/// Adds a last level that copies an output for each of the `carried` inputs to a buffer that takes
/// its place among the outputs. The memory plan puts that where the input with the same number is.
void add_returns(Pieces& pieces, Partition& partition, const Graph& graph,
                 std::span<const InputLayout> carried);

/// If one of those `results` was given another address, since its destination is still needed when
/// it is made, the layouts to plan with again.
std::optional<std::vector<InputLayout>> postpone_destinations(std::span<const InputLayout> inputs,
                                                              std::span<const BufferId> results,
                                                              std::span<const Address> addresses);

}  // namespace hotfuse::ir
