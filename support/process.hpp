// Process-wide state that survives fork and exit. Use these in place of `static` objects and
// std::mutex: a static is destroyed at exit while other threads still use it, and a fork copies a
// mutex, or a static's initialisation guard, in the hands of a thread that the child lacks.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace hotfuse {

/// A mutex that `fork` waits for, so a child finds it free and what it guards whole. Hold it only
/// briefly: never across a compile, a fork or user code. These mutexes may nest, and may be members
/// of short-lived objects.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

  void lock() { word_.lock(); }
  bool try_lock() { return word_.try_lock(); }
  void unlock() { word_.unlock(); }

 private:
  friend class MutexRegistry;

  /// The lock itself. A pthread mutex would do, but that ThreadSanitizer stops a thread that holds
  /// more than a few dozen, as the one that forks must.
  class Word {
   public:
    bool try_lock() {
      std::uint32_t expected = kFree;
      return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
    }
    void lock() {
      if (!try_lock()) wait();
    }
    void unlock() {
      if (state_.exchange(kFree, std::memory_order_release) == kAwaited) wake();
    }

   private:
    static constexpr std::uint32_t kFree = 0;
    static constexpr std::uint32_t kHeld = 1;
    static constexpr std::uint32_t kAwaited = 2;

    void wait();
    void wake();

    std::atomic<std::uint32_t> state_{kFree};
  };

  Word word_;
  ForkSafeMutex* previous_ = nullptr;
  ForkSafeMutex* next_ = nullptr;
};

/// How many forks lie between this process and the one that loaded the library.
std::uint32_t fork_generation();

/// The one T, made on first use, never destroyed, and inherited by a forked child. Threads that
/// race to be first each make a T and all but one are dropped, so its constructor should only set
/// members.
template <class T>
T& process_wide() {
  static constinit std::atomic<T*> instance{nullptr};
  T* current = instance.load(std::memory_order_acquire);
  if (current != nullptr) [[likely]] {
    return *current;
  }
  auto fresh = std::make_unique<T>();
  return instance.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

/// Like `process_wide`, but a forked child leaves its parent's T untouched and makes its own. For
/// what a child cannot inherit: threads, child processes, work in flight. T may use std::mutex and
/// std::condition_variable.
template <class T>
T& per_process() {
  struct Holder {
    std::uint32_t generation = fork_generation();
    Holder* inherited = nullptr;  // Keeps the parent's T reachable, for leak checkers.
    T value;
  };
  static constinit std::atomic<Holder*> instance{nullptr};
  Holder* current = instance.load(std::memory_order_acquire);
  if (current != nullptr && current->generation == fork_generation()) [[likely]] {
    return current->value;
  }
  auto fresh = std::make_unique<Holder>();
  fresh->inherited = current;
  return (instance.compare_exchange_strong(current, fresh.get()) ? fresh.release() : current)
      ->value;
}

}  // namespace hotfuse
