// A process that is killed, or calls `_exit` or `exec`, cannot say when it ended. But its tape is a
// mapped file, which the system closes at that moment.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <thread>

#include "support/file.hpp"

namespace hotfuse::profile {

/// Notes when each file of a folder was last closed by a writer. It notes nothing if the system
/// cannot watch.
class CloseWatch {
 public:
  using Moments = std::map<std::string, std::int64_t>;  ///< By name, as of `timeline::now`.

  explicit CloseWatch(const std::string& folder);
  CloseWatch(const CloseWatch&) = delete;
  CloseWatch& operator=(const CloseWatch&) = delete;
  ~CloseWatch() { stop(); }

  const Moments& stop();

 private:
  void listen();

  FileDescriptor events_;
  int watch_;
  Moments moments_;
  std::thread listener_;
};

}  // namespace hotfuse::profile
