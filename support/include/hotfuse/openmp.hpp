// For bindings to a framework that has OpenMP threads. They spin for milliseconds after each of its
// operations, and so would take the CPUs from Hotfuse's own. A launch borrows them instead.
#pragma once

#include "hotfuse/export.hpp"

namespace hotfuse::detail {

/// Functions of the host's OpenMP library. GNU's, LLVM's and Intel's all have them.
struct OpenMp {
  /// If it is null, launches run on Hotfuse's own threads, but still on at most `max_threads`.
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*max_threads)() = nullptr;
  int (*thread_number)() = nullptr;
};

/// While it lives, this thread's launches run on that library's threads, and on no more of them
/// than it allows. With null, they run on Hotfuse's.
class HOTFUSE_API BorrowedThreads {
 public:
  explicit BorrowedThreads(const OpenMp* library);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

 private:
  const OpenMp* outer_;
};

}  // namespace hotfuse::detail
