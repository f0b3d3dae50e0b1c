// The listeners that no line of the program starts: the record for `hotfuse profile`, the vendors'
// markers, and the setting `trace`.
#include <atomic>
#include <cstdlib>
#include <utility>

#include "frontend/profile/collect.hpp"
#include "frontend/profile/markers.hpp"
#include "frontend/profile/tape_writer.hpp"
#include "frontend/profile/trace_file.hpp"
#include "hotfuse/error.hpp"
#include "hotfuse/options.hpp"
#include "support/log.hpp"
#include "support/process.hpp"

namespace hotfuse::profile {
namespace {

constinit std::atomic<bool> is_exiting{false};

/// Only the arranger touches it, and that runs on one thread at a time.
class Ambient {
 public:
  void arrange() {
    if (is_exiting) {
      if (record_) record_->stop();
      trace_to("");
      return;
    }
    if (!std::exchange(has_begun_, true)) begin();
    trace_to(wanted_trace());
  }

 private:
  void begin() {
    if ((markers_ = vendor_markers())) timeline::join(*markers_);
    const char* folder = secure_getenv(kFolderVariable);
    if (folder == nullptr) return;
    finish_at_exit();
    record_ = std::make_unique<tape::Writer>(folder);
  }

  /// The call that needs a bad setting reports it.
  static std::string wanted_trace() {
    try {
      return options().trace;
    } catch (const Error&) {
      return {};
    }
  }

  void trace_to(std::string path) {
    if (path == path_) return;
    if (const std::unique_ptr<Recorder> done = std::move(tracer_)) {
      done->stop();
      save_trace(*done, path_);
    }
    path_ = std::move(path);
    if (path_.empty()) return;
    finish_at_exit();
    tracer_ = std::make_unique<Recorder>();
  }

  /// A forked child inherits the handler.
  static void finish_at_exit() {
    static constinit std::atomic<bool> is_arranged{false};
    if (is_arranged.exchange(true)) return;
    static_cast<void>(std::atexit([] {
      is_exiting = true;
      timeline::rearrange();
    }));
  }

  bool has_begun_ = false;
  std::unique_ptr<timeline::Listener> markers_;
  std::unique_ptr<tape::Writer> record_;
  std::unique_ptr<Recorder> tracer_;
  std::string path_;
};

void arrange() noexcept {
  try {
    per_process<Ambient>().arrange();
  } catch (const std::exception& error) {
    warn_once("profile", error.what());
  }
}

}  // namespace
}  // namespace hotfuse::profile

// Nothing calls it, so the build names it to the linker.
extern "C" [[gnu::constructor(103)]] void hotfuse_prepare_profiling() {
  hotfuse::timeline::set_arranger(hotfuse::profile::arrange);
}
