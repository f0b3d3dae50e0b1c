// The two ways to get a Profile: of this process for a while, or of a command and its children.
#pragma once

#include <memory>
#include <string>

#include "frontend/profile/close_watch.hpp"
#include "frontend/profile/model.hpp"

namespace hotfuse::profile {

namespace tape {
class Writer;
}

/// Records every thread of this process, from its construction on. Several may live at once.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Waits for the GPUs' launches, and records nothing more.
  void stop();

  /// By `timeline::now`.
  [[nodiscard]] std::int64_t begin() const;

  /// All so far. It has no command or exit status, and no process if nothing used Hotfuse.
  [[nodiscard]] Profile profile() const;

 private:
  std::unique_ptr<tape::Writer> writer_;
};

/// Names a folder, by an absolute path, in which each process that uses Hotfuse keeps a record.
constexpr const char* kFolderVariable = "HOTFUSE_INTERNAL_PROFILE";

/// Of the processes that recorded in `folder`, however they ended. `begin` and `end` are
/// `timeline::now()` around the command. The caller fills in that and its exit status. A record of
/// another build of Hotfuse is an error.
Profile read_folder(const std::string& folder, std::int64_t begin, std::int64_t end,
                    const CloseWatch::Moments& closed);

}  // namespace hotfuse::profile
