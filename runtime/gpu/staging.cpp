#include "runtime/gpu/staging.hpp"

#include <algorithm>
#include <cstring>

#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime::gpu {

std::byte* Staging::claim(Buffer& buffer) {
  if (buffer.data == nullptr) buffer.data = driver_.allocate_pinned(kBufferBytes);
  if (buffer.done == nullptr) buffer.done = driver_.make_event(false);
  if (buffer.is_busy)
    timeline::during(timeline::Phase::GpuWait, [&] { driver_.wait(buffer.done); });
  buffer.is_busy = false;
  return buffer.data;
}

void Staging::hand_over(Buffer& buffer) {
  driver_.record(buffer.done, driver_.stream());
  buffer.is_busy = true;
}

void Staging::upload(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t kStep = 64;
  const std::lock_guard lock(upload_mutex_);
  // Both now, so that no later step has to allocate.
  if (outgoing_[1].done == nullptr) claim(outgoing_[1]);
  for (std::size_t done = 0; done < bytes;) {
    if (filled_ == kBufferBytes) {
      hand_over(outgoing_[current_]);
      current_ = 1 - current_;
      filled_ = 0;
    }
    std::byte* const staged = claim(outgoing_[current_]) + filled_;
    const std::size_t part = std::min(bytes - done, kBufferBytes - filled_);
    std::memcpy(staged, from + done, part);
    driver_.copy(Direction::ToDevice, to + done, staged, part);
    filled_ += (part + kStep - 1) / kStep * kStep;
    done += part;
  }
}

void Staging::download(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::lock_guard lock(download_mutex_);
  const auto buffer_at = [&](std::size_t offset) -> Buffer& {
    return incoming_[offset / kBufferBytes % 2];
  };
  const auto fetch = [&](std::size_t offset) {
    if (offset >= bytes) return;
    driver_.copy(Direction::ToHost, claim(buffer_at(offset)), from + offset,
                 std::min(bytes - offset, kBufferBytes));
    hand_over(buffer_at(offset));
  };
  fetch(0);
  for (std::size_t offset = 0; offset < bytes; offset += kBufferBytes) {
    fetch(offset + kBufferBytes);
    std::memcpy(to + offset, claim(buffer_at(offset)), std::min(bytes - offset, kBufferBytes));
  }
}

}  // namespace hotfuse::runtime::gpu
