// Refusing this process's requests for memory, mappings, sockets and child processes.
#pragma once

#include <cstdint>

namespace hotfuse::harness {

/// While it lives, the requests of all threads are numbered from 0. That numbered `first` fails,
/// and if the shortage `lasts`, so does each later one.
class Shortage {
 public:
  Shortage(std::int64_t first, bool lasts);
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage();

  /// How many the latest one saw.
  static std::int64_t requests();
};

}  // namespace hotfuse::harness
