// Results that go straight to the caller's strided memory.
#pragma once

#include "ir/fusion/piece.hpp"

namespace hotfuse::ir {

/// A piece that copies a dense array of this shape to memory with these strides, in that memory's
/// order. Empty strides mean dense.
Piece storing_piece(const Pieces& all, BufferId from, BufferId to, Ints shape, Ints strides);

/// Gives each result that goes to a strided destination, and need not wait, a buffer that is laid
/// out as that destination is. Such a buffer can lie nowhere else.
void lay_out_for_destinations(Pieces& all, const Graph& graph, std::span<const InputLayout> inputs);

/// If one of those `results` was given another address, since its destination is still needed when
/// it is made, the layouts to plan with again.
std::optional<std::vector<InputLayout>> postpone_destinations(std::span<const InputLayout> inputs,
                                                              std::span<const BufferId> results,
                                                              std::span<const Address> addresses);

}  // namespace hotfuse::ir
