#include "frontend/files/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "hotfuse/replace.hpp"
#include "support/draft.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"

namespace hotfuse {
namespace {

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// For a path that leads to no file: where it would be, at the end of any symbolic links.
std::string end_of_links(std::string path) {
  constexpr int kMostLinks = 40;
  std::array<char, PATH_MAX> text{};
  for (int i = 0; i < kMostLinks; ++i) {
    const ssize_t length = readlink(path.c_str(), text.data(), text.size());
    if (length <= 0) break;
    path = text[0] == '/' ? "" : folder_of(path);
    path.append(text.data(), static_cast<std::size_t>(length));
  }
  return path;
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
  std::array<char, PATH_MAX> resolved{};
  if (exists && (realpath(path.c_str(), resolved.data()) == nullptr ||
                 faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0)) {
    return false;
  }
  const std::string target = exists ? resolved.data() : end_of_links(path);
  const std::string name = target.substr(target.rfind('/') + 1);
  const FileDescriptor folder(
      open(folder_of(target).append(".").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return false;
  Draft draft(folder.get(), fmt::format(".hotfuse-{:016x}", digest(name).low), 0666);
  if (!draft) return false;
  // Some file systems have no permissions, which is no reason to fail.
  if (exists) fchmod(draft.get(), old.st_mode & 0777);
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
