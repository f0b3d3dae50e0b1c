// What differs between CUDA and HIP. A Driver is one device of one vendor, with one stream on which
// all of its work runs in order. Everything above this file is shared.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "codegen/target.hpp"
#include "hotfuse/device.hpp"
#include "hotfuse/error.hpp"
#include "ir/kernel.hpp"

namespace hotfuse::runtime {
struct GpuCode;
}

namespace hotfuse::runtime::gpu {

using Handle = void*;

enum class Direction : std::uint8_t { ToDevice, ToHost, OnDevice };

struct Launch {
  /// The kernel's parameters, laid out as it takes them.
  struct Arguments {
    const std::byte* table = nullptr;
    std::int64_t records = 0;
    std::array<std::uint64_t, ir::kSlots> slots{};
  };

  Handle function = nullptr;
  unsigned blocks = 0;
  unsigned shared_bytes = 0;
  Arguments arguments;
};

/// Launches that go to the driver as one.
class Graph {
 public:
  virtual ~Graph() = default;
  /// Takes effect from the next `launch`.
  virtual void update(std::size_t node, Launch& launch) = 0;
  virtual void launch() = 0;
};

/// `count` products c = a @ b in BLAS's column-major terms. Each c is dense.
struct Gemm {
  struct Operand {
    const void* data;
    bool transposed;
    int leading;
    std::int64_t stride;
  };

  bool is_double;
  int m, n, k, count;
  Operand a, b;
  void* c;

  /// Calls a strided batched GEMM, which cuBLAS and rocBLAS declare alike but for the numbers that
  /// say whether an operand is transposed. Returns its status.
  template <class T, class Routine>
  int call(Routine* routine, Handle library, int plain, int transposed) const {
    const T one = 1;
    const T zero = 0;
    return routine(library, a.transposed ? transposed : plain, b.transposed ? transposed : plain, m,
                   n, k, &one, static_cast<const T*>(a.data), a.leading, a.stride,
                   static_cast<const T*>(b.data), b.leading, b.stride, &zero, static_cast<T*>(c), m,
                   std::int64_t{m} * n, count);
  }
};

/// Every call throws if it fails, and is made inside a Scope. Copies and launches only queue work.
class Driver {
 public:
  /// A thread's settings in the driver.
  struct ThreadState {
    int device = 0;
    int capture_mode = 0;
  };

  /// Makes the device this thread's current one, and then restores what the host had. Meanwhile the
  /// thread's capture mode is the relaxed one. In any other, an allocation, a wait or a query would
  /// fail while the host captures a graph on any stream, and would spoil that graph.
  class Scope {
   public:
    /// Throws if the device is lost, belongs to the process that forked this one, or is shut down.
    explicit Scope(Driver& driver);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { driver_.leave(previous_); }

   private:
    Driver& driver_;
    ThreadState previous_;
  };

  struct Memory {
    std::size_t free = 0;
    std::size_t total = 0;
  };

  explicit Driver(Device device);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const std::string& model() const { return model_; }
  [[nodiscard]] const codegen::Target& target() const { return *target_; }
  [[nodiscard]] Handle stream() const { return stream_; }

  /// Runs `release` in a Scope, for a destructor. It is skipped where the driver must not be
  /// called: on a lost device, in a forked child, and once the process has begun to exit.
  template <class Release>
  void clean_up(const Release& release) noexcept {
    try {
      const Scope scope(*this);
      release();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call reports it.
    }
  }

  /// Null if the device has no room.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void free(std::byte* address) = 0;
  virtual Memory memory() = 0;
  virtual std::byte* allocate_pinned(std::size_t bytes) = 0;
  virtual void copy(Direction direction, std::byte* to, const std::byte* from,
                    std::size_t bytes) = 0;

  virtual void synchronize() = 0;
  virtual bool is_idle() = 0;
  /// Whether work for one of the host's streams would meet a graph that is being captured. If the
  /// driver does not say, it is false, and any fault is left to the next call.
  virtual bool is_capturing(Handle stream) = 0;
  virtual Handle make_event(bool is_timed) = 0;
  /// Between two timed events that have happened.
  virtual float milliseconds(Handle start, Handle stop) = 0;
  virtual void record(Handle event, Handle stream) = 0;
  virtual bool has_happened(Handle event) = 0;
  virtual void wait(Handle event) = 0;
  virtual void make_wait(Handle stream, Handle event) = 0;

  virtual Handle load_module(const GpuCode& code) = 0;
  virtual Handle find_function(Handle module, const std::string& name) = 0;
  virtual void unload_module(Handle module) = 0;
  virtual void launch(Launch& launch) = 0;
  /// Null if plain launches serve this vendor better.
  virtual std::unique_ptr<Graph> make_graph(std::span<Launch> launches) = 0;

  /// Returns the library's name. Once it has, `gemm` works, from one thread at a time.
  virtual std::string load_blas() = 0;
  virtual void gemm(const Gemm& product) = 0;

 protected:
  /// Throws unless `code`, which `call` returned, is 0. A sticky error is also latched.
  void check(int code, const char* call) {
    if (code != 0) fail_call(code, call);
  }
  /// The answer of a query that returned `code`.
  bool is_ready(int code, const char* call);
  void check_blas(int status, const char* call, int out_of_memory);

  std::string model_;
  const codegen::Target* target_ = nullptr;
  Handle stream_ = nullptr;

 private:
  virtual ThreadState enter() = 0;
  virtual void leave(ThreadState previous) noexcept = 0;
  [[nodiscard]] virtual bool is_sticky(int code) const = 0;
  virtual std::string explain(int code) = 0;

  [[noreturn]] void fail_call(int code, const char* call);

  Device device_;
  std::uint32_t fork_generation_;
  std::atomic<const Error*> lost_ = nullptr;
};

/// A vendor's driver library, loaded and initialised.
class Vendor {
 public:
  virtual ~Vendor() = default;
  virtual std::unique_ptr<Driver> open(Device device) = 0;

  std::string version;  ///< Such as "CUDA 12.8".
  int devices = 0;      ///< At least one.
};

/// Each throws an error that says what is missing and what to do, with no operation's name.
std::unique_ptr<Vendor> load_cuda();
std::unique_ptr<Vendor> load_hip();

/// The error for a GPU that the parent of this forked process had begun to use.
[[noreturn]] void fail_forked(Device device);

}  // namespace hotfuse::runtime::gpu
