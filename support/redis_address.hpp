// The text of HOTFUSE_REMOTE_CACHE. It can hold a password anywhere once it is mistyped, so no
// message quotes any of it until it has been understood.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace hotfuse {

struct RedisAddress {
  std::string user;
  std::string password;
  std::string host;  ///< A name or a number, without brackets.
  std::uint16_t port = 6379;
  std::uint32_t database = 0;
  bool read_only = false;
  std::chrono::milliseconds timeout{500};  ///< For one whole visit, from the host's name onwards.
  std::chrono::milliseconds expire{0};     ///< How long an unused entry stays. 0 is for ever.
  std::chrono::milliseconds wait{2000};    ///< For a kernel that another process is compiling.

  /// "redis://HOST:PORT/DATABASE", which is safe to show.
  [[nodiscard]] std::string shown() const;
};

/// Reads redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?NAME=VALUE&...]. The error for anything
/// else begins with `what`.
RedisAddress parse_redis_address(std::string_view text, std::string_view what);

/// Such as "500ms" or "7d", as an address takes it.
std::string format_duration(std::chrono::milliseconds duration);

}  // namespace hotfuse
