#include "support/draft.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>

namespace hotfuse {
namespace {

/// An unnamed file can be given a name only through here.
constexpr const char* kDescriptors = "/proc/thread-self/fd";

/// The clock tells apart the threads of different containers or hosts, whose ids can be equal.
std::string unique_name(const std::string& stem) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return fmt::format("{}.{}-{}{}", stem, gettid(), now.tv_nsec, Draft::kSuffix);
}

/// Only the holder of a draft's lock takes its name away, so the name cannot change meanwhile.
bool remove_if_abandoned(int folder, const std::string& name) {
  const FileDescriptor file(
      openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat held{};
  struct stat named{};
  return file && flock(file.get(), LOCK_EX | LOCK_NB) == 0 && fstat(file.get(), &held) == 0 &&
         fstatat(folder, name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         held.st_ino == named.st_ino && unlinkat(folder, name.c_str(), 0) == 0;
}

}  // namespace

Draft::Draft(int folder, std::string stem, mode_t mode) : folder_(folder), stem_(std::move(stem)) {
  if (access(kDescriptors, X_OK) == 0) {
    file_ = FileDescriptor(openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  }
  if (file_) return;
  std::string name = unique_name(stem_);
  file_ =
      FileDescriptor(openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (file_) temporary_ = std::move(name);
}

Draft::~Draft() {
  const int error = errno;
  if (!temporary_.empty()) unlinkat(folder_, temporary_.c_str(), 0);
  // Closing is not enough, since a child that was forked meanwhile shares the lock.
  if (file_) flock(file_.get(), LOCK_UN);
  errno = error;
}

bool Draft::link_as(const std::string& name) const {
  const std::string source = fmt::format("{}/{}", kDescriptors, file_.get());
  return linkat(AT_FDCWD, source.c_str(), folder_, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool Draft::take_temporary_name() {
  std::string name = fmt::format("{}.whole{}", stem_, kSuffix);
  const bool is_linked = flock(file_.get(), LOCK_EX | LOCK_NB) == 0 &&
                         (link_as(name) || (remove_if_abandoned(folder_, name) && link_as(name)));
  if (!is_linked) {
    name = unique_name(stem_);
    if (!link_as(name)) return false;
  }
  temporary_ = std::move(name);
  return true;
}

bool Draft::publish(const std::string& name) {
  // A network file system reports a failed write only when some descriptor of the file is closed.
  const int copy = fcntl(file_.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0 || close(copy) != 0) return false;
  if (temporary_.empty()) {
    if (link_as(name)) return true;
    if (errno != EEXIST || !take_temporary_name()) return false;
  }
  if (renameat(folder_, temporary_.c_str(), folder_, name.c_str()) != 0) return false;
  temporary_.clear();
  return true;
}

}  // namespace hotfuse
