// One GPU: its memory, its loaded kernels and its library products. It lives as long as the
// process.
//
// All work goes to one stream, so a block that is dropped may be handed out again at once: whatever
// uses it next runs after whatever used it last.
#pragma once

#include <mutex>
#include <unordered_map>

#include "ir/plan.hpp"
#include "runtime/gpu/driver.hpp"
#include "runtime/gpu/sharing.hpp"
#include "runtime/gpu/staging.hpp"
#include "runtime/gpu/timer.hpp"
#include "runtime/storage.hpp"
#include "support/hash.hpp"

namespace hotfuse::runtime::gpu {

/// A kernel on a device, unloaded once nothing holds it and its launches have run.
class Module {
 public:
  Module(Driver& driver, std::shared_ptr<const GpuCode> code);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  [[nodiscard]] Handle function() const { return function_; }

 private:
  Driver& driver_;
  std::shared_ptr<const GpuCode> code_;  ///< HIP may read the image until it is unloaded.
  Handle module_ = nullptr;
  Handle function_ = nullptr;
};

/// Safe from several threads at once.
class Gpu final : public DevicePool {
 public:
  explicit Gpu(std::unique_ptr<Driver> driver)
      : driver_(std::move(driver)), staging_(*driver_), sharing_(*driver_), timer_(*driver_) {}

  [[nodiscard]] Driver& driver() const { return *driver_; }
  Sharing& sharing() { return sharing_; }
  Timer& timer() { return timer_; }

  /// Uninitialised. Throws, with the sizes, if there is no room even after the pool was trimmed.
  Storage allocate(std::size_t bytes);

  /// A dense copy of the host's elements. Empty strides mean row-major.
  Tensor upload(const std::byte* data, DType dtype, ir::Ints shape, ir::Ints strides);
  /// A copy on the host, with the same strides. It waits for the elements.
  Tensor download(const std::byte* data, DType dtype, ir::Ints shape, ir::Ints strides);
  void synchronize();

  /// The name of the library for large products, loaded now if need be. Throws if there is none.
  std::string blas_library();
  /// Warns once if there is none.
  bool has_blas();

  /// What `call` returns. If it runs out of memory, it is tried once more with the pool trimmed.
  template <class Call>
  auto with_room(const Call& call) {
    try {
      return call();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Memory) throw;
    }
    trim();
    return call();
  }

  // These are called inside a Scope.
  void write(std::byte* to, const void* from, std::size_t bytes);
  std::shared_ptr<const Module> load(const std::shared_ptr<const GpuCode>& code);
  /// Counts and times, as one launch, what is queued while the result lives.
  [[nodiscard]] Timer::Launch copying(std::string_view name, std::size_t bytes);
  void run_gemm(const ir::GemmLaunch& launch, const std::byte* a, const std::byte* b, std::byte* c,
                Label label);

 private:
  std::byte* acquire(std::size_t bytes) override;
  void release(std::byte* address, std::size_t bytes) noexcept override;

  std::unique_ptr<Driver> driver_;
  Staging staging_;
  Sharing sharing_;
  Timer timer_;
  std::atomic<std::size_t> held_bytes_ = 0;

  std::mutex modules_mutex_;
  std::unordered_map<Digest, std::weak_ptr<const Module>, DigestHash> modules_;
  std::size_t sweep_at_ = 0;  ///< The size of `modules_` at which dead entries are dropped.

  std::mutex blas_mutex_;
  std::string blas_library_;
};

}  // namespace hotfuse::runtime::gpu
