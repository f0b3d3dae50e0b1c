#include "frontend/profile/trace_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <ctime>
#include <optional>

#include "frontend/files/atomic_file.hpp"
#include "frontend/profile/chrome.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/log.hpp"

namespace hotfuse::profile {
namespace {

constexpr std::size_t kLongestTrace = std::size_t{1} << 30;

double seconds(const timespec& time) {
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return seconds(time);
}

/// On the clock of files' times.
std::optional<double> start_of(pid_t process) {
  constexpr int kFieldsAfterName = 20;
  const std::optional<std::string> line = read_file(fmt::format("/proc/{}/stat", process), 4096);
  if (!line) return {};
  std::size_t at = line->rfind(')');
  for (int i = 0; i < kFieldsAfterName && at != std::string::npos; ++i)
    at = line->find(' ', at + 1);
  if (at == std::string::npos) return {};
  std::uint64_t ticks = 0;
  std::from_chars(line->data() + at + 1, line->data() + line->size(), ticks);
  return read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME) +
         (static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

bool is_of_this_job(const struct stat& file) {
  std::optional<double> start = start_of(getpgrp());
  if (!start) start = start_of(getpid());
  return start && seconds(file.st_mtim) >= *start;
}

/// The file that `path` names once the lock is held, since a writer renames a new one over it.
FileDescriptor lock(const std::string& path, struct stat& status) {
  for (;;) {
    FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file) fail(ErrorKind::Io, "trace: cannot write {}: {}", path, errno_text(errno));
    // A file system without locks still gets a whole trace.
    while (flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
    struct stat named{};
    if (fstat(file.get(), &status) != 0 || stat(path.c_str(), &named) != 0 ||
        named.st_ino == status.st_ino) {
      return file;
    }
  }
}

void save(std::string trace, const std::string& path) {
  struct stat status{};
  const FileDescriptor file = lock(path, status);
  if (S_ISREG(status.st_mode) && is_of_this_job(status)) {
    trace = join_traces(read_file(path, kLongestTrace).value_or(""), trace);
  }
  frontend::replace_file(path, {trace}, "trace: cannot write " + path);
}

}  // namespace

void save_trace(const Recorder& recorder, const std::string& path) noexcept {
  try {
    // On the monotonic clock, so that processes line up.
    save(chrome_trace(recorder.profile(), static_cast<double>(recorder.begin()) / 1e9), path);
  } catch (const std::exception& error) {
    warn_once("trace", error.what());
  }
}

}  // namespace hotfuse::profile
