// Transposes in a CPU's registers.
#pragma once

#include <utility>

#include "codegen/builder.hpp"

namespace hotfuse::codegen {

/// Takes the lanes in blocks of `distance`, and swaps the odd blocks of `a` with the even ones of
/// `b`.
std::pair<Value, Value> swap_blocks(const Builder& builder, Value a, Value b, std::uint32_t lanes,
                                    std::uint32_t distance);

/// For as many vectors as each has lanes.
void transpose_square(const Builder& builder, std::span<Value> vectors);

}  // namespace hotfuse::codegen
