#include "runtime/gpu/driver.hpp"

#include <cstdlib>

#include "support/error.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime::gpu {
namespace {

constinit std::atomic<bool> exiting{false};

/// CUDA and HIP number these alike.
constexpr int kOutOfMemory = 2;
constexpr int kNotReady = 600;

}  // namespace

Driver::Driver(Device device) : device_(device), fork_generation_(fork_generation()) {
  // Later than the vendor's own handlers, so it runs before they take the driver apart.
  std::atexit([] { exiting.store(true); });
}

Driver::Scope::Scope(Driver& driver) : driver_(driver) {
  if (driver.fork_generation_ != fork_generation()) fail_forked(driver.device_);
  if (const Error* lost = driver.lost_.load(std::memory_order_acquire)) throw Error(*lost);
  if (exiting.load()) {
    fail(ErrorKind::Device,
         "{}: the process is exiting, and its driver with it; finish with the GPU before main "
         "returns, or compute on the CPU",
         to_string(driver.device_));
  }
  previous_ = driver.enter();
}

void Driver::fail_call(int code, const char* call) {
  const std::string name = to_string(device_);
  const std::string cause = fmt::format("{} failed with error {}: {}", call, code, explain(code));
  if (!is_sticky(code)) {
    fail(code == kOutOfMemory ? ErrorKind::Memory : ErrorKind::Device, "{}: {}", name, cause);
  }
  auto error = std::make_unique<const Error>(
      ErrorKind::Device,
      fmt::format("{}: the device is lost, with its arrays, since {}; restart the "
                  "process to use it again. The CPU still works, for arrays on it; "
                  "Options::device says where new ones go",
                  name, cause));
  const Error* first = nullptr;
  if (lost_.compare_exchange_strong(first, error.get())) first = error.release();
  throw Error(*first);
}

bool Driver::is_ready(int code, const char* call) {
  if (code != kNotReady) check(code, call);
  return code != kNotReady;
}

void Driver::check_blas(int status, const char* call, int out_of_memory) {
  if (status == 0) return;
  synchronize();  // The cause may be an earlier fault of the device, which this names.
  fail(status == out_of_memory ? ErrorKind::Memory : ErrorKind::Device,
       "{}: {} failed with status {}{}", to_string(device_), call, status,
       status == out_of_memory ? ": out of memory; leave it room with HOTFUSE_GPU_MEMORY" : "");
}

void fail_forked(Device device) {
  fail(ErrorKind::Device,
       "{}: this process was forked after its parent began to use the GPU, which drivers do not "
       "support; start it with exec or spawn, or compute on the CPU",
       to_string(device));
}

}  // namespace hotfuse::runtime::gpu
