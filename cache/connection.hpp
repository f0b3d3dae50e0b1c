// A TCP connection that nothing can keep past its deadline: not the resolver, not a silent peer and
// not one that drips. It raises no signal, and no program that the host starts inherits it.
// Failures are Io errors, worded to follow "because".
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "support/file.hpp"

namespace hotfuse::cache {

class Connection {
 public:
  /// `allowed` covers the whole life of the connection.
  Connection(const std::string& host, std::uint16_t port, std::chrono::milliseconds allowed);

  /// Sends what the peer will take of `outgoing`, which it shortens, until some bytes arrive in
  /// `buffer`. Returns how many. Doing both at once keeps a long pipeline from blocking either end.
  std::size_t exchange(std::string_view& outgoing, std::span<char> buffer);

 private:
  [[noreturn]] void fail_late() const;

  std::chrono::milliseconds allowed_;
  std::chrono::steady_clock::time_point deadline_;
  FileDescriptor socket_;
};

}  // namespace hotfuse::cache
