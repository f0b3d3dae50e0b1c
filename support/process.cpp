#include "support/process.hpp"

#include <pthread.h>
#include <sched.h>

#include <mutex>

#include "support/futex.hpp"

namespace hotfuse {

/// The list of every ForkSafeMutex, all of which the forking thread holds across the fork.
class MutexRegistry {
 public:
  void add(ForkSafeMutex& mutex) {
    const std::lock_guard lock(word_);
    mutex.next_ = first_;
    if (first_ != nullptr) first_->previous_ = &mutex;
    first_ = &mutex;
  }

  void remove(ForkSafeMutex& mutex) {
    const std::lock_guard lock(word_);
    (mutex.previous_ != nullptr ? mutex.previous_->next_ : first_) = mutex.next_;
    if (mutex.next_ != nullptr) mutex.next_->previous_ = mutex.previous_;
  }

  /// The holder of one mutex may be waiting for another that is already ours. So when one stays
  /// busy this lets go of them all and starts again, which spares the library a lock order.
  void lock_all() {
    for (;;) {
      word_.lock();
      ForkSafeMutex* mutex = first_;
      while (mutex != nullptr && try_patiently(*mutex)) mutex = mutex->next_;
      if (mutex == nullptr) return;
      unlock_before(mutex);
      const timespec pause{.tv_sec = 0, .tv_nsec = 100'000};
      nanosleep(&pause, nullptr);
    }
  }

  void unlock_all() { unlock_before(nullptr); }

 private:
  static bool try_patiently(ForkSafeMutex& mutex) {
    for (int attempt = 0; attempt < 200; ++attempt) {
      if (mutex.try_lock()) return true;
      sched_yield();
    }
    return false;
  }

  void unlock_before(const ForkSafeMutex* end) {
    for (ForkSafeMutex* mutex = first_; mutex != end; mutex = mutex->next_) mutex->unlock();
    word_.unlock();
  }

  ForkSafeMutex::Word word_;
  ForkSafeMutex* first_ = nullptr;
};

namespace {

constinit MutexRegistry registry;
constinit std::atomic<std::uint32_t> forks{0};

// At load, because a handler added on first use could miss a fork that is under way.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork([] { registry.lock_all(); }, [] { registry.unlock_all(); },
                 [] {
                   forks.fetch_add(1, std::memory_order_relaxed);
                   registry.unlock_all();
                 });
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() { registry.add(*this); }

ForkSafeMutex::~ForkSafeMutex() { registry.remove(*this); }

void ForkSafeMutex::Word::wait() {
  for (int spin = 0; spin < 64; ++spin) {
    cpu_relax();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  while (state_.exchange(kAwaited, std::memory_order_acquire) != kFree) {
    futex_wait(state_, kAwaited);
  }
}

void ForkSafeMutex::Word::wake() { futex_wake(state_, 1); }

std::uint32_t fork_generation() { return forks.load(std::memory_order_relaxed); }

}  // namespace hotfuse
