// What the library needs of the settings beyond the public `options()`.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "hotfuse/options.hpp"

namespace hotfuse {

/// The most threads that the settings may ask for.
constexpr int kMaxThreads = 1024;

namespace detail {
inline constinit std::atomic<std::uint64_t> options_generation{1};
}

/// Never 0, and grows whenever `set_options` changes something. To keep a value derived from the
/// options, read this first and `options()` second.
inline std::uint64_t options_generation() {
  return detail::options_generation.load(std::memory_order_acquire);
}

/// Reads the HOTFUSE_* variables now. An empty variable counts as unset.
Options options_from_environment();

/// Bytes from text such as "4096", "500M", "2g" or "1.5 GiB". Units are powers of 1024. The error
/// for anything else begins with `what`.
std::uint64_t parse_size(std::string_view text, std::string_view what);

/// Such as "312 B" or "1.5 GiB", which `parse_size` reads.
std::string format_size(std::uint64_t bytes);

}  // namespace hotfuse
