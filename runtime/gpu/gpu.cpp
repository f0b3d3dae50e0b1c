#include "runtime/gpu/gpu.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

#include "runtime/code/kernel_store.hpp"
#include "runtime/gemm.hpp"
#include "support/counters.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/options.hpp"

namespace hotfuse::runtime::gpu {
namespace {

/// Writes the elements of a view that is not empty in row-major order, and returns their end. It
/// recurses once for each axis.
std::byte* pack(const std::byte* from, std::int64_t item, ir::Ints shape, ir::Ints strides,
                std::byte* to) {
  if (shape.empty()) return std::copy_n(from, item, to);
  if (shape.size() == 1 && strides[0] == 1) return std::copy_n(from, shape[0] * item, to);
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    to = pack(from + (i * strides[0] * item), item, shape.subspan(1), strides.subspan(1), to);
  }
  return to;
}

/// A row-major matrix is its transpose in BLAS's terms.
Gemm::Operand blas_operand(const ir::GemmLaunch::Operand& operand, std::int64_t rows,
                           std::int64_t columns) {
  return {nullptr, operand.transposed, leading_dimension(operand, rows, columns), 0};
}

/// Makes `product` cover as many of the last batch axes as have even steps in both operands, and
/// returns how many axes are left.
std::size_t fold_batch(const ir::GemmLaunch& launch, Gemm& product) {
  std::size_t axes = launch.batch.size();
  for (; axes > 0; --axes) {
    const std::int64_t extent = launch.batch[axes - 1];
    const std::int64_t a = launch.b.batch_strides[axes - 1];
    const std::int64_t b = launch.a.batch_strides[axes - 1];
    if (extent == 1) continue;
    if (a < 0 || b < 0 || extent > INT_MAX / product.count) break;
    if (product.count == 1) {
      product.a.stride = a;
      product.b.stride = b;
    }
    if (a != product.a.stride * product.count || b != product.b.stride * product.count) break;
    product.count *= static_cast<int>(extent);
  }
  return axes;
}

}  // namespace

Module::Module(Driver& driver, std::shared_ptr<const GpuCode> code)
    : driver_(driver), code_(std::move(code)), module_(driver.load_module(*code_)) {
  try {
    function_ = driver.find_function(module_, code_->name);
  } catch (const Error&) {
    driver.clean_up([&] { driver.unload_module(module_); });
    throw;
  }
}

Module::~Module() {
  driver_.clean_up([&] {
    driver_.synchronize();
    driver_.unload_module(module_);
  });
}

std::byte* Gpu::acquire(std::size_t bytes) {
  const Driver::Scope scope(*driver_);
  const std::uint64_t cap = options().gpu_memory;
  std::byte* address = nullptr;
  const bool fits = held_bytes_.fetch_add(bytes) + bytes <= cap || cap == 0;
  try {
    if (fits) address = driver_->allocate(bytes);
  } catch (const Error&) {
    held_bytes_ -= bytes;
    throw;
  }
  if (address == nullptr) held_bytes_ -= bytes;
  return address;
}

void Gpu::release(std::byte* address, std::size_t bytes) noexcept {
  driver_->clean_up([&] {
    driver_->synchronize();
    driver_->free(address);
  });
  held_bytes_ -= bytes;
}

Storage Gpu::allocate(std::size_t bytes) {
  if (Storage storage = try_allocate(bytes)) return storage;
  const Driver::Scope scope(*driver_);
  const Driver::Memory memory = driver_->memory();
  const std::uint64_t cap = options().gpu_memory;
  fail(ErrorKind::Memory,
       "{}: out of memory: asked for {} ({} bytes), with {} in other arrays and {} of the device's "
       "{} free{}; drop arrays, donate them, or use a smaller batch",
       to_string(driver_->device()), format_size(bytes), bytes, format_size(usage().used),
       format_size(memory.free), format_size(memory.total),
       cap == 0 ? "" : fmt::format(", under a HOTFUSE_GPU_MEMORY of {}", format_size(cap)));
}

void Gpu::write(std::byte* to, const void* from, std::size_t bytes) {
  staging_.upload(to, static_cast<const std::byte*>(from), bytes);
}

Timer::Launch Gpu::copying(std::string_view name, std::size_t bytes) {
  count(Counter::Launches);
  return {timer_, timeline::Phase::Copy, {timeline::named(name), bytes}};
}

Tensor Gpu::upload(const std::byte* data, DType dtype, ir::Ints shape, ir::Ints strides) {
  const Driver::Scope scope(*driver_);
  const std::size_t bytes = static_cast<std::size_t>(ir::element_count(shape)) * itemsize(dtype);
  Tensor tensor{allocate(bytes)};
  tensor.data = tensor.storage.data();
  if (bytes == 0) return tensor;
  Storage packed;
  if (!strides.empty()) {
    packed = Storage::allocate(bytes);
    pack(data, static_cast<std::int64_t>(itemsize(dtype)), shape, strides, packed.data());
  }
  const Timer::Launch launch = copying("copy to the GPU", bytes);
  write(tensor.data, packed ? packed.data() : data, bytes);
  return tensor;
}

Tensor Gpu::download(const std::byte* data, DType dtype, ir::Ints shape, ir::Ints strides) {
  const Driver::Scope scope(*driver_);
  const auto item = static_cast<std::int64_t>(itemsize(dtype));
  std::int64_t before = 0;
  std::int64_t span = ir::element_count(shape);
  if (span > 0 && !strides.empty()) {
    span = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t reach = strides[axis] * (shape[axis] - 1);
      before += std::max<std::int64_t>(-reach, 0);
      span += std::abs(reach);
    }
  }
  Tensor tensor{Storage::allocate(static_cast<std::size_t>(span * item))};
  tensor.data = tensor.storage.data() + (before * item);
  if (span == 0) return tensor;
  const Timer::Launch launch = copying("copy from the GPU", static_cast<std::size_t>(span * item));
  staging_.download(tensor.storage.data(), data - (before * item), tensor.storage.bytes());
  return tensor;
}

void Gpu::synchronize() {
  const timeline::Span span(timeline::Phase::GpuWait);
  const Driver::Scope scope(*driver_);
  driver_->synchronize();
}

std::shared_ptr<const Module> Gpu::load(const std::shared_ptr<const GpuCode>& code) {
  const timeline::Span span(timeline::Phase::ModuleLoad);
  const std::lock_guard lock(modules_mutex_);
  if (modules_.size() >= sweep_at_) {
    std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = (2 * modules_.size()) + 64;
  }
  std::weak_ptr<const Module>& known = modules_[code->key];
  std::shared_ptr<const Module> module = known.lock();
  if (!module)
    known = module = with_room([&] { return std::make_shared<const Module>(*driver_, code); });
  return module;
}

std::string Gpu::blas_library() {
  const Driver::Scope scope(*driver_);
  const std::lock_guard lock(blas_mutex_);
  if (blas_library_.empty()) {
    const timeline::Span span(timeline::Phase::StartUp);
    blas_library_ = with_room([&] { return driver_->load_blas(); });
  }
  return blas_library_;
}

bool Gpu::has_blas() {
  const Driver::Scope scope(*driver_);
  try {
    return !blas_library().empty();
  } catch (const Error& error) {
    warn_once("gpu blas", fmt::format("large matrix products on {} use a slower kernel: {}",
                                      to_string(driver_->device()), error.what()));
    return false;
  }
}

// A row-major c = a @ b is the column-major b @ a.
void Gpu::run_gemm(const ir::GemmLaunch& launch, const std::byte* a, const std::byte* b,
                   std::byte* c, Label label) {
  ensure(std::max({launch.m, launch.n, launch.k}) <= INT_MAX,
         "a library product's sides are within 32 bits");
  Gemm product{.is_double = launch.dtype == DType::Float64,
               .m = static_cast<int>(launch.n),
               .n = static_cast<int>(launch.m),
               .k = static_cast<int>(launch.k),
               .count = 1,
               .a = blas_operand(launch.b, launch.k, launch.n),
               .b = blas_operand(launch.a, launch.m, launch.k)};
  const ir::Ints outer = ir::Ints(launch.batch).first(fold_batch(launch, product));
  const auto item = static_cast<std::int64_t>(itemsize(launch.dtype));

  const std::int64_t calls = ir::element_count(outer);
  const std::lock_guard lock(blas_mutex_);
  for (std::int64_t call = 0; call < calls; ++call) {
    product.a.data = b + (batch_offset(launch.b, outer, call) * item);
    product.b.data = a + (batch_offset(launch.a, outer, call) * item);
    product.c = c + (call * product.count * launch.m * launch.n * item);
    const Timer::Launch timed(timer_, timeline::Phase::Library,
                              {label.id, label.bytes / static_cast<std::uint64_t>(calls)});
    driver_->gemm(product);
  }
  // The plan counts the first.
  count(Counter::Launches, static_cast<std::uint64_t>(std::max<std::int64_t>(calls - 1, 0)));
}

}  // namespace hotfuse::runtime::gpu
