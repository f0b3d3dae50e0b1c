// The cache's folder and the names in it. Files are reached through the open folder, never by path,
// so the folder that was checked is the one that is used. Failures are Io errors.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/file.hpp"
#include "support/hash.hpp"

namespace hotfuse::cache {

std::string entry_name(const Digest& key);

/// Whether nobody but this user and root can change the file or folder.
bool is_private(const struct stat& status);

/// A file of the cache's own, as a scan found it.
struct StoredFile {
  std::string name;
  Digest key;
  bool temporary = false;
  std::uint64_t bytes = 0;
  std::int64_t modified_ns = 0;  ///< Since 1970.
};

struct OpenFile {
  FileDescriptor descriptor;
  struct stat status{};
};

class Folder {
 public:
  /// Nothing if it does not exist.
  static std::optional<Folder> open(const std::string& path, bool shared);
  /// Makes it, and any parent, if it does not exist.
  static Folder create(const std::string& path, bool shared);

  /// Whether the folder is private or sharing was chosen.
  [[nodiscard]] bool is_trusted() const { return shared_ || is_private(status_); }
  /// Throws unless it is.
  void require_trust() const;
  /// The same for one of its files.
  void require_trust(const std::string& name, const OpenFile& file) const;

  /// Opens a regular file, following no link. Nothing if it does not exist.
  [[nodiscard]] std::optional<OpenFile> open_file(const std::string& name, int flags) const;
  /// Opens a file for appending, and makes it if it does not exist.
  [[nodiscard]] FileDescriptor open_for_append(const std::string& name) const;
  [[nodiscard]] std::string read(const std::string& name, const OpenFile& file) const;

  /// Makes `bytes` the entry for `key` in one step. It does not sync: what a crash leaves unwritten
  /// fails its checksum. False if the cache was cleared meanwhile.
  [[nodiscard]] bool publish(const Digest& key, std::string_view bytes) const;

  /// Replaces `to`. It does nothing if `from` has gone.
  void rename(const std::string& from, const std::string& to) const;

  /// False if it was gone already.
  bool remove(const std::string& name) const;

  /// The entries and temporary files, most recently modified first.
  [[nodiscard]] std::vector<StoredFile> scan() const;

  /// Throws "cannot ACTION PATH/NAME", with the reason in errno.
  [[noreturn]] void fail_on(std::string_view action, std::string_view name) const;

 private:
  Folder(std::string path, FileDescriptor descriptor, bool shared);

  /// Whoever may use a shared folder may use its files, whatever this process's umask is.
  void share(int file) const;

  std::string path_;
  FileDescriptor descriptor_;
  struct stat status_{};
  bool shared_;
};

}  // namespace hotfuse::cache
