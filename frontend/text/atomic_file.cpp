#include "frontend/text/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::text {
namespace {

bool write_parts(int fd, std::initializer_list<std::string_view> parts) {
  return std::ranges::all_of(parts, [&](std::string_view part) { return write_all(fd, part); });
}

/// Creates a new file in the folder of `path`, and gives its name in `temporary`.
FileDescriptor create_beside(const std::string& path, std::string& temporary) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  for (int attempt = 0;; ++attempt) {
    temporary = fmt::format("{}.hotfuse-{}-{}.tmp", folder, getpid(), attempt);
    FileDescriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file || errno != EEXIST) return file;
  }
}

}  // namespace

void replace_file(const std::string& path, std::initializer_list<std::string_view> parts,
                  std::string_view what) {
  const auto refuse = [&](int error) { fail(ErrorKind::Io, "{}: {}", what, errno_text(error)); };
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // A pipe or a device has no old content to keep, and must not be replaced by a file.
    const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file || !write_parts(file.get(), parts)) refuse(errno);
    return;
  }
  std::array<char, PATH_MAX> resolved{};
  if (exists && (realpath(path.c_str(), resolved.data()) == nullptr ||
                 faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0)) {
    refuse(errno);
  }
  const std::string target = exists ? resolved.data() : path;
  std::string temporary;
  FileDescriptor file = create_beside(target, temporary);
  if (!file) refuse(errno);
  // Some file systems have no permissions, which is no reason to fail.
  if (exists) fchmod(file.get(), old.st_mode & 0777);
  if (!write_parts(file.get(), parts) || fdatasync(file.get()) != 0 || close(file.release()) != 0 ||
      std::rename(temporary.c_str(), target.c_str()) != 0) {
    const int error = errno;
    unlink(temporary.c_str());
    refuse(error);
  }
}

}  // namespace hotfuse::text
