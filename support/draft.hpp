// A file that takes its name only once it is whole. A function that fails leaves the reason in
// errno.
//
// While it is written it has no name at all, so a writer that is killed leaves nothing. Only a
// rename can replace a file, so it is then STEM.whole.hftmp for a moment, and locked; the next
// draft of that stem removes one that has lost its writer. Where the file system has no unnamed
// files, as over NFS, it is STEM.UNIQUE.hftmp throughout, and that can stay behind.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "support/file.hpp"

namespace hotfuse {

class Draft {
 public:
  static constexpr std::string_view kSuffix = ".hftmp";

  /// In the open `folder`, which must outlive it. It is empty if it cannot be made.
  Draft(int folder, std::string stem, mode_t mode);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  /// Removes it unless it was published. Leaves errno as it was.
  ~Draft();

  [[nodiscard]] int get() const { return file_.get(); }
  explicit operator bool() const { return static_cast<bool>(file_); }

  /// Makes it the folder's file `name` in one step, in place of any other. It does not sync.
  [[nodiscard]] bool publish(const std::string& name);

 private:
  [[nodiscard]] bool link_as(const std::string& name) const;
  [[nodiscard]] bool take_temporary_name();

  int folder_;
  std::string stem_;
  std::string temporary_;  ///< Empty unless the file has this name.
  FileDescriptor file_;
};

}  // namespace hotfuse
