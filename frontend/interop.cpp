// Memory and streams that belong to the host program.
#include "hotfuse/interop.hpp"

#include <cmath>

#include "frontend/record.hpp"
#include "frontend/trace.hpp"
#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/gpu.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

/// Throws unless every byte offset of the view fits an int64 with room to spare.
void check_strides(DType dtype, ir::Ints shape, ir::Ints strides) {
  if (strides.size() != shape.size()) {
    fail(ErrorKind::Value, "borrow: the strides {} do not match the shape {}",
         ir::format_shape(strides), ir::format_shape(shape));
  }
  constexpr double kMaxSpanBytes = 0x1p60;
  double span = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    span += std::fabs(static_cast<double>(strides[axis])) * static_cast<double>(shape[axis]);
  }
  if (span * static_cast<double>(itemsize(dtype)) > kMaxSpanBytes) {
    fail(ErrorKind::Limit, "borrow: the shape {} with the strides {} spans more than 2^60 bytes",
         ir::format_shape(shape), ir::format_shape(strides));
  }
}

}  // namespace

Array borrow(ForeignMemory memory, DType dtype, const Shape& shape, const Shape& strides) {
  ir::check_shape("borrow", shape);
  if (!strides.empty()) check_strides(dtype, shape, strides);
  const bool is_on_gpu = memory.device.is_gpu();
  if (ir::element_count(shape) == 0) {
    const Array empty = frontend::allocate("borrow", dtype, shape).array;
    return is_on_gpu ? to_device(empty, memory.device) : empty;
  }
  if (memory.data == nullptr) {
    fail(ErrorKind::Value, "borrow: the memory of {} is a null pointer",
         ir::format_type(dtype, shape));
  }
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data);
  if (address % itemsize(dtype) != 0) {
    fail(ErrorKind::Value,
         "borrow: the memory of {} is not aligned to {} bytes; copy it with asarray instead",
         ir::format_type(dtype, shape), itemsize(dtype));
  }
  if (is_on_gpu) {
    memory.owner = runtime::gpu::open(memory.device).sharing().hold(std::move(memory.owner));
  }
  // A result of any dtype may take the place of a donated array.
  const bool writable = memory.writable && address % sizeof(double) == 0;
  runtime::Storage storage =
      runtime::Storage::borrow(memory.data, std::move(memory.owner), writable);
  std::byte* const first = storage.data();
  return frontend::make_stored(dtype, shape, strides, {std::move(storage), first},
                               is_on_gpu ? std::optional(memory.device) : std::nullopt);
}

Array borrow(const void* data, DType dtype, const Shape& shape, const Shape& strides,
             std::shared_ptr<const void> owner) {
  return borrow({.data = data, .owner = std::move(owner)}, dtype, shape, strides);
}

std::shared_ptr<const void> keep_memory(const Array& x) {
  const runtime::Storage& storage = frontend::readable("keep_memory", x).tensor.storage;
  if (!storage) return std::make_shared<const Array>(x);
  return std::make_shared<const runtime::Storage>(storage);
}

Stream own_stream(Device device) {
  return {device, device.is_gpu() ? runtime::gpu::open(device).driver().stream() : nullptr};
}

void wait_for_stream(Stream stream) {
  if (!stream.device.is_gpu()) return;
  runtime::gpu::open(stream.device)
      .sharing()
      .order(stream.handle, own_stream(stream.device).handle);
}

void make_stream_wait(Stream stream) {
  if (!stream.device.is_gpu()) return;
  runtime::gpu::open(stream.device)
      .sharing()
      .order(own_stream(stream.device).handle, stream.handle);
}

}  // namespace hotfuse
