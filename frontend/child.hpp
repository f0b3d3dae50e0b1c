// Running a user's program, for `precompile` and `profile`. Each error begins with `who`.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hotfuse::frontend {

/// A new folder that only this user can enter. It is removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(std::string_view who);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  /// Absolute.
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

using Variables = std::map<std::string, std::string>;

/// Finds the program on PATH, and uses no shell. It gets this process's files, and its environment
/// with `changes`.
pid_t start_child(std::string_view who, std::vector<std::string> command, const Variables& changes);

}  // namespace hotfuse::frontend
