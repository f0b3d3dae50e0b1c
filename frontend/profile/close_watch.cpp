#include "frontend/profile/close_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "support/timeline/timeline.hpp"

namespace hotfuse::profile {

CloseWatch::CloseWatch(const std::string& folder)
    : events_(inotify_init1(IN_CLOEXEC)),
      watch_(inotify_add_watch(events_.get(), folder.c_str(), IN_CLOSE_WRITE)) {
  if (watch_ >= 0) listener_ = std::thread([this] { listen(); });
}

const CloseWatch::Moments& CloseWatch::stop() {
  if (listener_.joinable()) {
    inotify_rm_watch(events_.get(), watch_);  // Its last event is IN_IGNORED.
    listener_.join();
  }
  return moments_;
}

void CloseWatch::listen() {
  std::array<char, 4096> buffer{};
  for (;;) {
    const ssize_t size = read(events_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) return;
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      inotify_event event{};
      std::memcpy(&event, next, sizeof event);
      if ((event.mask & (IN_IGNORED | IN_Q_OVERFLOW)) != 0) return;
      if (event.len > 0) moments_[next + sizeof event] = timeline::now();
      next += sizeof event + event.len;
    }
  }
}

}  // namespace hotfuse::profile
