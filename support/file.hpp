// File descriptors and whole files. A function that fails leaves the reason in errno.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace hotfuse {

/// Owns a descriptor. A negative one, as from a failed `open`, makes it empty.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(other.release()) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  /// Leaves errno as it was.
  ~FileDescriptor();

  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Reads until `buffer` is full or the input ends. Returns how many bytes that was.
std::optional<std::size_t> read_all(int fd, std::span<char> buffer);

/// Writes all of `bytes`. A closed pipe or a file-size limit is a failure, and raises no signal.
bool write_all(int fd, std::string_view bytes);

/// All of a file, a pipe or an entry of /proc. Past `max_bytes` it fails with EFBIG.
std::optional<std::string> read_file(const std::string& path, std::size_t max_bytes);

/// What `strerror` says, safely from any thread.
std::string errno_text(int error);

}  // namespace hotfuse
