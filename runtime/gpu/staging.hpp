// Copies between the host and a device, through pinned memory so that an upload need not wait.
#pragma once

#include <mutex>

#include "runtime/gpu/driver.hpp"

namespace hotfuse::runtime::gpu {

/// Safe from several threads at once. Every call is made inside a Scope.
class Staging {
 public:
  explicit Staging(Driver& driver) : driver_(driver) {}

  /// Returns once `from` may change. It waits only if the device is a whole buffer behind.
  void upload(std::byte* to, const std::byte* from, std::size_t bytes);

  /// Waits for all earlier work.
  void download(std::byte* to, const std::byte* from, std::size_t bytes);

 private:
  static constexpr std::size_t kBufferBytes = std::size_t{2} << 20;

  /// The host fills one buffer while the device empties the other.
  struct Buffer {
    std::byte* data = nullptr;
    Handle done = nullptr;  ///< An event, after the last copy that used it.
    bool is_busy = false;
  };

  /// Waits until `buffer` is free. The first call makes it.
  std::byte* claim(Buffer& buffer);
  void hand_over(Buffer& buffer);

  Driver& driver_;
  std::mutex upload_mutex_;
  std::array<Buffer, 2> outgoing_;
  std::size_t current_ = 0;
  std::size_t filled_ = 0;
  std::mutex download_mutex_;
  std::array<Buffer, 2> incoming_;
};

}  // namespace hotfuse::runtime::gpu
