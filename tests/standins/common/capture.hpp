// Which threads may allocate, free, wait and query while a stream is captured into a graph. CUDA
// and HIP have one rule, and number its modes alike.
#pragma once

#include <thread>
#include <utility>

#include "standins/common/failure.hpp"

namespace standin {

constexpr int kCaptureUnsupported = 900;
constexpr int kCaptureInvalidated = 901;
constexpr int kCaptureImplicit = 906;

class CaptureRule {
 public:
  enum Mode : int { kGlobal, kThreadLocal, kRelaxed };

  /// For a capture that the calling thread begins.
  explicit CaptureRule(int mode) : mode_(checked(mode)) {}

  /// Swaps `*mode` with the calling thread's.
  static void exchange(int* mode) { *mode = std::exchange(thread_mode(), checked(out(mode))); }

  /// Whether the capture prohibits those calls to the calling thread.
  bool bars_caller() const {
    if (thread_mode() == kRelaxed) return false;
    return is_callers() ? mode_ != kRelaxed : mode_ == kGlobal && thread_mode() == kGlobal;
  }

  bool may_caller_end() const { return is_callers() || mode_ == kRelaxed; }

 private:
  static Mode checked(int mode) {
    if (mode < kGlobal || mode > kRelaxed) refuse(kInvalidValue, "unknown mode");
    return static_cast<Mode>(mode);
  }
  static Mode& thread_mode() {
    thread_local Mode mode = kGlobal;
    return mode;
  }
  bool is_callers() const { return thread_ == std::this_thread::get_id(); }

  Mode mode_;
  std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace standin
