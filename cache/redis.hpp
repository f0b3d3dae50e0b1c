// One visit to a Redis server. hiredis writes and reads the protocol. The socket is a Connection,
// since hiredis's own has no overall deadline and raises SIGPIPE.
//
// A server may repeat what it was sent, the password included, so none of its words are passed on.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/connection.hpp"
#include "support/redis_address.hpp"

namespace hotfuse::cache {

/// Failures are Io errors, worded to follow "because".
class Redis {
 public:
  using Command = std::vector<std::string_view>;

  struct Reply {
    enum class Kind : std::uint8_t { Nil, Bytes, Done, Refusal };
    Kind kind = Kind::Done;
    std::string text;  ///< The bytes, or the reason for a refusal.
  };

  /// Connects, logs in and selects the database.
  explicit Redis(const RedisAddress& address);

  /// A reply to each command, in one round trip. None may be answered with an array.
  std::vector<Reply> ask(std::span<const Command> commands);

 private:
  Connection connection_;
};

}  // namespace hotfuse::cache
