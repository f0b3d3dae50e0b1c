#include "runtime/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <exception>
#include <thread>

#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {

bool start_thread(const char* name, const std::function<void()>& body) noexcept {
  // A thread inherits the mask. Faults stay deliverable, or they would bypass the host's crash
  // handler.
  sigset_t blocked;
  sigset_t host_mask;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&blocked, fault);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, &host_mask);
  bool is_started = true;
  try {
    std::thread([name, body] {
      pthread_setname_np(pthread_self(), name);
      timeline::enter_background();
      body();
    }).detach();
  } catch (const std::exception&) {
    is_started = false;
  }
  pthread_sigmask(SIG_SETMASK, &host_mask, nullptr);
  return is_started;
}

}  // namespace hotfuse::runtime
