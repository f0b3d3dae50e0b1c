#include "cache/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <memory>
#include <tuple>

#include "cache/entry.hpp"
#include "support/draft.hpp"
#include "support/error.hpp"

namespace hotfuse::cache {
namespace {

constexpr std::string_view kEntrySuffix = ".hfk";

/// Fills in the key and kind from a name that the cache could have made. Nothing for any other.
std::optional<StoredFile> parse_name(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != 32) return std::nullopt;
  const std::string_view rest = name.substr(32);
  const bool temporary = rest.starts_with('.') && rest.ends_with(Draft::kSuffix);
  if (!temporary && rest != kEntrySuffix) return std::nullopt;
  StoredFile file{.name = std::string(name), .temporary = temporary};
  std::from_chars(name.data(), name.data() + 16, file.key.high, 16);
  std::from_chars(name.data() + 16, name.data() + 32, file.key.low, 16);
  return file;
}

/// Like `mkdir -p`. It tries the deepest first, since the parents usually exist.
void make_folders(const std::string& path, mode_t mode) {
  const auto make = [&](std::size_t length) {
    return mkdir(path.substr(0, length).c_str(), mode) == 0 || errno == EEXIST;
  };
  std::size_t length = path.size();
  bool made = make(length);
  while (!made && errno == ENOENT) {
    length = path.rfind('/', length - 1);
    if (length == 0 || length == std::string::npos) break;
    made = make(length);
  }
  while (made && length < path.size()) {
    length = std::min(path.find('/', length + 1), path.size());
    made = make(length);
  }
  if (!made) fail(ErrorKind::Io, "cache: cannot create {}: {}", path, errno_text(errno));
}

struct CloseDirectory {
  void operator()(DIR* directory) const { closedir(directory); }
};

}  // namespace

std::string entry_name(const Digest& key) { return key.hex().append(kEntrySuffix); }

bool is_private(const struct stat& status) {
  return (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         (status.st_uid == 0 || status.st_uid == geteuid());
}

Folder::Folder(std::string path, FileDescriptor descriptor, bool shared)
    : path_(std::move(path)), descriptor_(std::move(descriptor)), shared_(shared) {
  if (fstat(descriptor_.get(), &status_) != 0) fail_on("examine", "");
}

std::optional<Folder> Folder::open(const std::string& path, bool shared) {
  if (path.empty()) {
    fail(ErrorKind::Io,
         "cache: there is no folder for it, as HOME is not set; set HOTFUSE_CACHE_DIR");
  }
  FileDescriptor descriptor(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (descriptor) return Folder(path, std::move(descriptor), shared);
  if (errno == ENOENT) return std::nullopt;
  fail(ErrorKind::Io, "cache: cannot open {}: {}", path, errno_text(errno));
}

Folder Folder::create(const std::string& path, bool shared) {
  if (auto folder = open(path, shared)) return std::move(*folder);
  make_folders(path, shared ? 0777 : 0700);
  if (auto folder = open(path, shared)) return std::move(*folder);
  fail(ErrorKind::Io, "cache: cannot open {}: {}", path, errno_text(ENOENT));
}

void Folder::require_trust() const {
  if (is_trusted()) return;
  fail(ErrorKind::Io,
       "cache: {} is not used, because another user can write to it and it holds executable code; "
       "make it yours alone (chmod 700), or set HOTFUSE_CACHE_SHARED=1",
       path_);
}

void Folder::require_trust(const std::string& name, const OpenFile& file) const {
  if (shared_ || is_private(file.status)) return;
  fail(ErrorKind::Io, "cache: {}/{} is not used, because another user can write to it", path_,
       name);
}

std::optional<OpenFile> Folder::open_file(const std::string& name, int flags) const {
  // O_NONBLOCK, or a FIFO under this name would stop the process.
  OpenFile file{.descriptor = FileDescriptor(openat(descriptor_.get(), name.c_str(),
                                                    flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC))};
  if (!file.descriptor && errno == ENOENT) return std::nullopt;
  if (!file.descriptor || fstat(file.descriptor.get(), &file.status) != 0) fail_on("open", name);
  if (!S_ISREG(file.status.st_mode)) {
    fail(ErrorKind::Io, "cache: {}/{} is not a regular file", path_, name);
  }
  return file;
}

void Folder::share(int file) const {
  if (shared_) fchmod(file, 0600 | (status_.st_mode & 0066));
}

FileDescriptor Folder::open_for_append(const std::string& name) const {
  // Another process can make the file, or remove it, between the two steps.
  for (int attempt = 0; attempt < 4; ++attempt) {
    if (auto file = open_file(name, O_WRONLY | O_APPEND)) return std::move(file->descriptor);
    FileDescriptor file(openat(descriptor_.get(), name.c_str(),
                               O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file) {
      share(file.get());
      return file;
    }
    if (errno != EEXIST) break;
  }
  fail_on("create", name);
}

std::string Folder::read(const std::string& name, const OpenFile& file) const {
  const auto size = static_cast<std::size_t>(file.status.st_size);
  if (size > kMaxEntryBytes) fail(ErrorKind::Io, "cache: {}/{} is too large", path_, name);
  std::string bytes(size, '\0');
  const auto got = read_all(file.descriptor.get(), bytes);
  if (!got) fail_on("read", name);
  bytes.resize(*got);
  return bytes;
}

bool Folder::publish(const Digest& key, std::string_view bytes) const {
  const std::string name = entry_name(key);
  Draft draft(descriptor_.get(), key.hex(), 0600);
  if (!draft) fail_on("write to", "");
  share(draft.get());
  if (write_all(draft.get(), bytes) && draft.publish(name)) return true;
  if (errno == ENOENT) return false;
  fail_on("write", name);
}

void Folder::rename(const std::string& from, const std::string& to) const {
  const int folder = descriptor_.get();
  if (renameat(folder, from.c_str(), folder, to.c_str()) != 0 && errno != ENOENT) {
    fail_on("rename", from);
  }
}

bool Folder::remove(const std::string& name) const {
  if (unlinkat(descriptor_.get(), name.c_str(), 0) == 0) return true;
  if (errno != ENOENT) fail_on("remove", name);
  return false;
}

std::vector<StoredFile> Folder::scan() const {
  FileDescriptor readable(openat(descriptor_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const std::unique_ptr<DIR, CloseDirectory> directory(readable ? fdopendir(readable.get())
                                                                : nullptr);
  if (!directory) fail_on("list", "");
  readable.release();

  std::vector<StoredFile> files;
  for (;;) {
    errno = 0;
    const dirent* item = readdir(directory.get());
    if (item == nullptr) break;
    auto file = parse_name(item->d_name);
    struct stat status{};
    if (!file || fstatat(descriptor_.get(), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode)) {
      continue;
    }
    // Clamped to the years that 64 bits of nanoseconds can hold.
    const std::int64_t seconds = std::clamp<std::int64_t>(status.st_mtim.tv_sec, 0, 9'000'000'000);
    file->modified_ns = seconds * 1'000'000'000 + status.st_mtim.tv_nsec;
    file->bytes = static_cast<std::uint64_t>(status.st_size);
    files.push_back(std::move(*file));
  }
  if (errno != 0) fail_on("list", "");
  std::ranges::sort(files, [](const StoredFile& a, const StoredFile& b) {
    return std::tie(a.modified_ns, a.name) > std::tie(b.modified_ns, b.name);
  });
  return files;
}

void Folder::fail_on(std::string_view action, std::string_view name) const {
  fail(ErrorKind::Io, "cache: cannot {} {}/{}: {}", action, path_, name, errno_text(errno));
}

}  // namespace hotfuse::cache
