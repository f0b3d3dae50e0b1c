// What a test may see and change in a stand-in driver. Link standin_control for this header.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace standin {

struct Settings {
  std::string arch;                     ///< STANDIN_ARCH; the other vendor's names are ignored.
  int driver_version = 0;               ///< STANDIN_DRIVER_VERSION, in the vendor's encoding.
  int devices = 1;                      ///< STANDIN_DEVICES
  uint64_t memory = uint64_t{8} << 30;  ///< STANDIN_MEMORY: bytes on each device.
  uint64_t seed = 1;                    ///< STANDIN_SEED: the order of blocks and threads.
  bool quiet = false;                   ///< STANDIN_QUIET=1: no reasons on standard error.
};

/// Work is counted when it runs, not when it is queued.
struct Stats {
  uint64_t kernels = 0;
  uint64_t gemms = 0;
  uint64_t compilations = 0;   ///< Of PTX, by the driver.
  uint64_t instructions = 0;   ///< Of PTX, or steps of LLVM IR: one for each warp that takes it.
  uint64_t bytes_read = 0;     ///< From global memory by kernels; see Access::count.
  uint64_t bytes_written = 0;  ///< To global memory by kernels.
  /// CUDA only: the sectors of global memory that each block reads, and those that it writes, once
  /// each. A first-level cache serves the rest.
  uint64_t bytes_moved = 0;
  uint64_t accesses = 0;     ///< Loads and stores of global memory, one for each warp.
  uint64_t uncoalesced = 0;  ///< Those of them that waste sectors; see Access::count.
  uint64_t bytes_to_device = 0;
  uint64_t bytes_to_host = 0;
  uint64_t bytes_on_device = 0;
  uint64_t pageable_copies = 0;  ///< Copies whose host side is not pinned.
  uint64_t waits = 0;            ///< Times the host waited for a stream, an event or a device.
  uint64_t violations = 0;       ///< Calls refused for breaking the contract, and kernel faults.
};

/// Makes a call return `code` without doing anything. A sticky code also kills the devices.
/// As text: STANDIN_FAIL=CALL:CODE[:SKIP[:TIMES]][,...]
struct Injection {
  std::string call;  ///< Without a version suffix: "cuMemAlloc", "cublasSgemm".
  int code = 0;
  int skip = 0;    ///< Calls that succeed first.
  int times = -1;  ///< Calls that fail; negative for all.
};

class Control {
 public:
  virtual Settings settings() = 0;
  /// Programs read most settings once, so change them before the first use of the driver.
  virtual void configure(const Settings& settings) = 0;
  virtual void inject(const Injection& injection) = 0;
  /// Drops injections and sticky errors.
  virtual void heal() = 0;

  virtual Stats stats() = 0;
  /// How often an entry point was called, by its name without a version suffix.
  virtual uint64_t calls(std::string_view name) = 0;
  /// The calls in order, up to the first million. STANDIN_LOG=FILE appends them to a file too.
  virtual std::vector<std::string> log() = 0;
  /// Zeroes stats(), calls() and log().
  virtual void clear() = 0;
  /// Why the latest violation was one.
  virtual std::string last_violation() = 0;

  virtual uint64_t allocated_bytes(int device) = 0;
  virtual uint64_t pinned_bytes() = 0;
  /// Operations that are queued on some stream and have not run.
  virtual uint64_t pending() = 0;

 protected:
  ~Control() = default;
};

/// Loads a stand-in, such as "libcuda.so.1", from the build tree. The loader then answers later
/// requests for that name with it, whatever LD_LIBRARY_PATH says.
inline Control& control(const std::string& library) {
  void* handle = dlopen((STANDIN_DIR "/" + library).c_str(), RTLD_NOW);
  void* entry = handle != nullptr ? dlsym(handle, "standin_control") : nullptr;
  if (entry == nullptr) throw std::runtime_error(dlerror());
  return *reinterpret_cast<Control* (*)()>(entry)();
}

}  // namespace standin
