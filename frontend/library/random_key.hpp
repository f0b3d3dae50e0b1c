// What random numbers and permutations both need of a key.
#pragma once

#include <string_view>

#include "hotfuse/array.hpp"

namespace hotfuse::random {

/// 2^64 divided by the golden ratio. Its multiples are spread evenly.
constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;

/// Throws unless `key` is one key.
void require_key(std::string_view operation, const Array& key);

}  // namespace hotfuse::random
