// The CPU's threads. They start on first need, spin briefly after a job and then sleep.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>

namespace hotfuse::runtime {

/// `Options::threads`, or if that is 0, as many as the affinity mask and the cgroup's quota allow.
/// Under `BorrowedThreads` it is at most the host's count. Cheap enough to call for each launch.
int thread_count();

/// Refers to a callable `body(begin, end, thread_index)`, which must outlive it.
class TaskBody {
 public:
  template <std::invocable<std::int64_t, std::int64_t, int> Body>
  TaskBody(const Body& body)
      : body_(&body), call_([](const void* self, std::int64_t begin, std::int64_t end, int thread) {
          (*static_cast<const Body*>(self))(begin, end, thread);
        }) {}

  void operator()(std::int64_t begin, std::int64_t end, int thread) const {
    call_(body_, begin, end, thread);
  }

 private:
  const void* body_;
  void (*call_)(const void*, std::int64_t, std::int64_t, int);
};

/// Calls `body` on disjoint, non-empty ranges that cover [0, tasks), and returns when all are done.
/// It allocates only to start a thread.
///
/// `thread_index` is below `max_threads`, and no two calls with one index overlap; the caller's is
/// 0. Each thread starts on the same contiguous share at every call, and then takes from the
/// others. The caller never waits for a thread to wake, and does everything itself if the pool is
/// in use. Every thread runs in the caller's floating-point mode. `body` must not throw.
///
/// While the caller only waits for the others, it calls `while_waiting` now and then.
void parallel_for(std::int64_t tasks, int max_threads, TaskBody body,
                  const std::function<void()>& while_waiting = {});

}  // namespace hotfuse::runtime
