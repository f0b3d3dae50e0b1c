#include "frontend/files/atomic_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <tuple>

#include "hotfuse/replace.hpp"
#include "support/draft.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"

namespace hotfuse {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// A link in /proc stands for an open file, and its text is only a description of that.
bool is_in_proc(const fs::path& path) {
  struct statfs system{};
  return statfs(folder_of(path).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/// Where the file is or would be. It stops at a link in /proc, as /dev/stdout leads to.
fs::path end_of_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code error;
    const fs::path text = fs::read_symlink(path, error);
    if (error || is_in_proc(path)) break;
    path = folder_of(path) / text;
  }
  return path;
}

/// To write after what is there. One of our own descriptors is shared, so that its offset moves on,
/// and since a socket cannot be opened again. But not one that would refuse to wait for its reader.
FileDescriptor open_stream(const fs::path& path) {
  const std::string name = path.filename();
  std::error_code ignored;
  int number = 0;
  const bool is_shared =
      fs::equivalent(folder_of(path), "/proc/self/fd", ignored) &&
      std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc() &&
      (fcntl(number, F_GETFL) & O_NONBLOCK) == 0;
  return FileDescriptor(is_shared ? fcntl(number, F_DUPFD_CLOEXEC, 0)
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
  const fs::path target = end_of_links(path);
  if (exists && (!S_ISREG(old.st_mode) || is_in_proc(target))) {
    // A pipe, a device, or a log that standard output was sent to, must not be replaced by a file.
    const FileDescriptor stream = open_stream(target);
    return stream && write(stream.get());
  }
  if (exists && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return false;
  const FileDescriptor folder(open(folder_of(target).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return false;
  const std::string name = target.filename();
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
