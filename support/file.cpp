#include "support/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace hotfuse {
namespace {

/// Holds back, in this thread, the two signals with which a failed write would end the host.
class WriteSignalGuard {
 public:
  WriteSignalGuard() {
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGPIPE);
    sigaddset(&held, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &held, &host_mask_);
  }
  WriteSignalGuard(const WriteSignalGuard&) = delete;
  WriteSignalGuard& operator=(const WriteSignalGuard&) = delete;
  ~WriteSignalGuard() { pthread_sigmask(SIG_SETMASK, &host_mask_, nullptr); }

  /// Takes the signal that came with `error`, if one did.
  static void discard(int error) {
    if (error != EPIPE && error != EFBIG) return;
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
    const timespec no_wait{};
    sigtimedwait(&raised, nullptr, &no_wait);
    errno = error;
  }

 private:
  sigset_t host_mask_{};
};

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (fd_ < 0) return;
  const int error = errno;
  close(fd_);
  errno = error;
}

std::optional<std::size_t> read_all(int fd, std::span<char> buffer) {
  std::size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t got = read(fd, buffer.data() + done, buffer.size() - done);
    if (got == 0) break;
    if (got > 0) {
      done += static_cast<std::size_t>(got);
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
  return done;
}

bool write_all(int fd, std::string_view bytes) {
  const WriteSignalGuard guard;
  while (!bytes.empty()) {
    const ssize_t put = write(fd, bytes.data(), bytes.size());
    if (put >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(put));
    } else if (errno != EINTR) {
      WriteSignalGuard::discard(errno);
      return false;
    }
  }
  return true;
}

std::optional<std::string> read_file(const std::string& path, std::size_t max_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  struct stat status{};
  const bool is_too_long = fstat(file.get(), &status) == 0 &&
                           std::cmp_greater(status.st_size, max_bytes) && S_ISREG(status.st_mode);
  std::string content;
  while (!is_too_long && content.size() <= max_bytes) {
    const std::size_t had = content.size();
    const std::size_t step = std::clamp<std::size_t>(had, 4096, 1 << 20);
    content.resize(had + step);
    const auto got = read_all(file.get(), std::span(content).subspan(had));
    if (!got) return std::nullopt;
    content.resize(had + *got);
    if (*got < step && content.size() <= max_bytes) return content;
  }
  errno = EFBIG;
  return std::nullopt;
}

std::string errno_text(int error) { return std::generic_category().message(error); }

}  // namespace hotfuse
