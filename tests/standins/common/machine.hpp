// The state behind one stand-in driver. Every entry point runs inside Machine::call, under one
// lock, and queued work runs on the thread that waits for it.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "standins/common/control.hpp"
#include "standins/common/failure.hpp"
#include "standins/common/memory.hpp"
#include "standins/common/streams.hpp"

namespace standin {

struct Vendor {
  std::string_view arch_prefix;  ///< "sm_" or "gfx".
  std::string_view arch;         ///< The default chip.
  int driver_version;            ///< The default version.
  uint64_t first_address;        ///< Of device memory: from 2^47 up, and apart for each vendor.
};

enum class Direction { kToDevice, kToHost, kOnDevice };

/// A driver makes one with `new` and never destroys it, since programs call drivers while they
/// exit. It exports it as `extern "C" standin::Control* standin_control()`.
class Machine final : public Control {
 public:
  /// Reads the STANDIN_ variables.
  explicit Machine(const Vendor& vendor);

  /// Runs an entry point: logs it, applies injections, and returns 0 or the code of the Failure
  /// that `body` throws. `name` is a literal without a version suffix.
  template <class Body>
  int call(std::string_view name, Body&& body) {
    const std::lock_guard lock(mutex_);
    try {
      enter(name);
      body();
      return 0;
    } catch (const Failure& failure) {
      return report(name, failure);
    }
  }

  /// Answers kNoDevice if there is none.
  void initialize();
  /// Refuses before initialize(), and in a child forked after it.
  void check_initialized() const;
  /// Refuses an ordinal that is out of range.
  void check_device(int device) const;
  /// Answers with the device's sticky error, if it has one.
  void check_alive(int device) const;

  /// Queues work. A Failure that it throws becomes the device's sticky error, after which the
  /// device's work is dropped.
  void enqueue(Stream& stream, Work work);
  /// The host waits. Both end with check_alive.
  void synchronize(const Mark& mark);
  void synchronize(int device);

  /// Checks a copy now and returns the work that does it. A pageable source is read now; a pinned
  /// one when the work runs. Host addresses are passed as integers.
  Work copy(Direction direction, uint64_t to, uint64_t from, uint64_t size);
  /// Likewise, for `count` elements of `width` bytes.
  Work fill(uint64_t address, uint32_t value, unsigned width, uint64_t count);

  /// 0 to count - 1 in a fresh seeded order, for blocks and for threads.
  std::vector<uint32_t> shuffled(uint32_t count);

  Settings settings() override;
  void configure(const Settings& settings) override;
  void inject(const Injection& injection) override;
  void heal() override;
  Stats stats() override;
  uint64_t calls(std::string_view name) override;
  std::vector<std::string> log() override;
  void clear() override;
  std::string last_violation() override;
  uint64_t allocated_bytes(int device) override;
  uint64_t pinned_bytes() override;
  uint64_t pending() override;

  // For use inside call() and queued work.
  Settings config;
  Stats counts;
  Memory memory;
  Streams streams;
  std::mt19937_64 random;

 private:
  void enter(std::string_view name);
  int report(std::string_view name, const Failure& failure);

  std::recursive_mutex mutex_;
  pid_t initialized_in_ = 0;
  std::map<int, int> sticky_;
  std::vector<Injection> injections_;
  std::map<std::string_view, uint64_t> calls_;
  std::vector<std::string_view> log_;
  std::FILE* log_file_ = nullptr;
  std::string last_violation_;
};

}  // namespace standin
