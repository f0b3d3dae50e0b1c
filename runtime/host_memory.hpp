// Memory from the system, placed for kernels that stream through several arrays at once.
#pragma once

#include <cstddef>

namespace hotfuse::runtime {

struct HostMemory {
  /// Room before `data` for the owner's own record.
  static constexpr std::size_t kHeaderBytes = 64;

  std::byte* data = nullptr;     ///< Aligned to 64 bytes. Null if the system refused.
  void* base = nullptr;          ///< What the system returned.
  std::size_t mapped_bytes = 0;  ///< 0 if it came from malloc.
};

HostMemory acquire_host_memory(std::size_t bytes);

void release_host_memory(HostMemory memory);

}  // namespace hotfuse::runtime
