// The members of Stats, by the names that a saved profile has for them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "hotfuse/stats.hpp"

namespace hotfuse::profile {

struct CountField {
  std::string_view name;
  std::uint64_t Stats::* member;
};

constexpr std::array<CountField, 7> kCountFields{{
    {"traces", &Stats::traces},
    {"compiles", &Stats::compiles},
    {"cache_hits", &Stats::cache_hits},
    {"cache_misses", &Stats::cache_misses},
    {"launches", &Stats::launches},
    {"interpreted_launches", &Stats::interpreted_launches},
    {"allocations", &Stats::allocations},
}};

}  // namespace hotfuse::profile
