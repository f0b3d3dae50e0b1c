#pragma once

#include <optional>
#include <string_view>

#include "frontend/profile/model.hpp"

namespace hotfuse::profile::tape {

/// What `tape` says of a profile that ran from `begin` to `end`. Whatever was under way when the
/// tape stopped counts as having ended then. Nothing, if it is of another build. Of a damaged tape,
/// it gives the records before the damage. One that does not say when it stopped did so when its
/// file was last `closed`, if that is known.
std::optional<Process> read(std::string_view tape, std::int64_t begin, std::int64_t end,
                            std::optional<std::int64_t> closed = {});

}  // namespace hotfuse::profile::tape
