#include "runtime/gpu/devices.hpp"

#include <mutex>
#include <vector>

#include "runtime/gpu/gpu.hpp"
#include "support/error.hpp"
#include "support/options.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime::gpu {
namespace {

constexpr std::array kVendors{Device::Kind::Cuda, Device::Kind::Hip};

/// One vendor's devices. Loading takes seconds, too long for a mutex that a fork waits for. So a
/// child is turned away before it could wait for a thread that it does not have.
class Registry {
 public:
  VendorFacts facts(Device device) {
    const std::unique_lock lock = load(device);
    return {vendor_->version, vendor_->devices};
  }

  Gpu& open(Device device) {
    const std::unique_lock lock = load(device);
    if (device.index() >= vendor_->devices) {
      fail(ErrorKind::Device, "{}: there is no such device; the last is {}", to_string(device),
           to_string(Device(device.kind(), vendor_->devices - 1)));
    }
    std::unique_ptr<Gpu>& gpu = gpus_[static_cast<std::size_t>(device.index())];
    if (!gpu) {
      const timeline::Span span(timeline::Phase::StartUp);
      gpu = std::make_unique<Gpu>(vendor_->open(device));
    }
    return *gpu;
  }

  std::vector<Gpu*> opened() {
    if (owner_ != fork_generation()) return {};
    const std::lock_guard lock(mutex_);
    std::vector<Gpu*> found;
    for (const std::unique_ptr<Gpu>& gpu : gpus_) {
      if (gpu) found.push_back(gpu.get());
    }
    return found;
  }

 private:
  static constexpr std::int64_t kNobody = -1;

  std::unique_lock<std::mutex> load(Device device) {
    std::int64_t owner = kNobody;
    if (!owner_.compare_exchange_strong(owner, fork_generation()) && owner != fork_generation()) {
      fail_forked(device);
    }
    std::unique_lock lock(mutex_);
    if (vendor_) return lock;
    try {
      const timeline::Span span(timeline::Phase::StartUp);
      vendor_ = device.kind() == Device::Kind::Cuda ? load_cuda() : load_hip();
    } catch (const Error& error) {
      // With no GPU in use, a child should hear the same reason as its parent.
      lock.unlock();
      owner_ = kNobody;
      fail(error.kind(), "{}: {}", to_string(device), error.what());
    }
    owner_ = fork_generation();
    gpus_.resize(static_cast<std::size_t>(vendor_->devices));
    return lock;
  }

  std::atomic<std::int64_t> owner_ = kNobody;  ///< The fork generation that loads the vendor.
  std::mutex mutex_;
  std::unique_ptr<Vendor> vendor_;
  std::vector<std::unique_ptr<Gpu>> gpus_;
};

Registry& registry(Device::Kind kind) {
  ensure(kind != Device::Kind::Cpu, "only a GPU has a driver");
  return process_wide<std::array<Registry, 2>>()[kind == Device::Kind::Cuda ? 0 : 1];
}

Device first_usable() {
  for (const Device::Kind kind : kVendors) {
    for (int index = 0, count = 1; index < count; ++index) {
      try {
        count = find_vendor(kind).devices;
        return open(Device(kind, index)).driver().device();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `hotfuse doctor` says why.
      }
    }
  }
  return {};
}

}  // namespace

Gpu& open(Device device) { return registry(device.kind()).open(device); }

VendorFacts find_vendor(Device::Kind kind) { return registry(kind).facts(Device(kind, 0)); }

Device default_device() {
  struct Known {
    std::uint64_t options = 0;
    std::uint32_t forks = 0;
    Device device;
  };
  static constinit thread_local Known known;
  const std::uint64_t generation = options_generation();
  if (known.options != generation || known.forks != fork_generation()) {
    const std::string name = options().device;
    known = {generation, fork_generation(), name == "auto" ? first_usable() : Device(name)};
  }
  return known.device;
}

void finish_timing() {
  for (const Device::Kind kind : kVendors) {
    for (Gpu* gpu : registry(kind).opened()) gpu->timer().finish();
  }
}

void trim_memory() {
  for (const Device::Kind kind : kVendors) {
    for (Gpu* gpu : registry(kind).opened()) {
      gpu->sharing().collect(true);
      gpu->trim();
    }
  }
}

}  // namespace hotfuse::runtime::gpu
