#include "frontend/files/atomic_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <tuple>

#include "hotfuse/replace.hpp"
#include "support/draft.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"

namespace hotfuse {
namespace {

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// A link in /proc stands for an open file, and its text is only a description of that.
bool is_in_proc(const std::string& path) {
  struct statfs system{};
  return statfs(folder_of(path).append(".").c_str(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

/// Where the file is or would be. It stops at a link in /proc, as /dev/stdout leads to.
std::string end_of_links(std::string path) {
  constexpr int kMostLinks = 40;
  std::array<char, PATH_MAX> text{};
  for (int i = 0; i < kMostLinks; ++i) {
    const ssize_t length = readlink(path.c_str(), text.data(), text.size());
    if (length <= 0 || is_in_proc(path)) break;
    path = text[0] == '/' ? "" : folder_of(path);
    path.append(text.data(), static_cast<std::size_t>(length));
  }
  return path;
}

/// To write after what is there. One of our own descriptors is shared, so that its offset moves on.
FileDescriptor open_stream(const std::string& path, const std::string& name) {
  struct stat folder{};
  struct stat ours{};
  int number = 0;
  const bool is_ours =
      stat(folder_of(path).append(".").c_str(), &folder) == 0 &&
      stat("/proc/self/fd", &ours) == 0 && folder.st_dev == ours.st_dev &&
      folder.st_ino == ours.st_ino &&
      std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc();
  return FileDescriptor(is_ours ? fcntl(number, F_DUPFD_CLOEXEC, 0)
                                : open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
}

/// As far as we may. Some file systems have no owners or permissions, which is no reason to fail.
void inherit_access(int fd, const struct stat& old) {
  if (fchown(fd, old.st_uid, old.st_gid) != 0) {
    std::ignore = fchown(fd, static_cast<uid_t>(-1), old.st_gid);
  }
  fchmod(fd, old.st_mode & 0777);
}

}  // namespace

bool detail::replace_file(const std::string& path, const std::function<bool(int)>& write) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return false;
  if (exists && !S_ISREG(old.st_mode)) {
    // A pipe or a device has no old content to keep, and must not be replaced by a file.
    const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file && write(file.get());
  }
  const std::string target = end_of_links(path);
  const std::string name = target.substr(target.rfind('/') + 1);
  if (exists && is_in_proc(target)) {
    // Such as a log that standard output was sent to.
    const FileDescriptor file = open_stream(target, name);
    return file && write(file.get());
  }
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return false;
  const FileDescriptor folder(
      open(folder_of(target).append(".").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return false;
  Draft draft(folder.get(), fmt::format(".hotfuse-{:016x}", digest(name).low), 0666);
  if (!draft) return false;
  if (exists) inherit_access(draft.get(), old);
  return write(draft.get()) && fdatasync(draft.get()) == 0 && draft.publish(name);
}

void frontend::replace_file(const std::string& path, std::initializer_list<std::string_view> parts,
                            std::string_view what) {
  const auto write = [&](int fd) {
    return std::ranges::all_of(parts, [&](std::string_view part) { return write_all(fd, part); });
  };
  if (!detail::replace_file(path, write)) fail(ErrorKind::Io, "{}: {}", what, errno_text(errno));
}

}  // namespace hotfuse
