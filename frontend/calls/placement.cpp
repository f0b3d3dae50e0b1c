#include "frontend/calls/placement.hpp"

#include <algorithm>

#include "frontend/record.hpp"
#include "frontend/tracer.hpp"
#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/gpu.hpp"
#include "support/error.hpp"

namespace hotfuse {

using frontend::Record;

void frontend::Placement::add(std::string_view operation, const Array& x) {
  const Record& record = *Record::of(x);
  if (record.is_on_gpu() && device && device->is_gpu() && device != record.device) {
    fail(ErrorKind::Value, "{}: {} is on {}, but another operand is on {}; move one with to_device",
         operation, describe(x), to_string(x.device()), to_string(*device));
  }
  if (record.is_on_gpu() || !device) device = record.device;
  on_host.push_back(!record.is_on_gpu());
}

Device frontend::Placement::choose(std::span<const ArrayType> outputs) const {
  if (device) return *device;
  return std::ranges::all_of(outputs, &ArrayType::weak) ? Device() : default_device();
}

Array frontend::on_host(const Array& x) {
  const Record& record = *Record::of(x);
  if (!record.is_on_gpu()) return x;
  runtime::gpu::Gpu& gpu = runtime::gpu::open(x.device());
  runtime::Tensor copy =
      gpu.download(record.tensor.data, record.dtype, record.shape(), record.strides());
  gpu.sharing().collect();
  return make_stored(record.dtype, record.shape(), record.strides(), std::move(copy));
}

Array frontend::placed(const Array& x, std::optional<Device> device) {
  if (Trace::is_open()) return x;
  if (device) return to_device(x, *device);
  const Device chosen = default_device();
  return chosen.is_gpu() ? to_device(x, chosen) : x;
}

Array to_device(const Array& x, Device device) {
  if (frontend::readable("to_device", x).device == device) return x;
  if (x.is_weak()) return x;
  Array host = frontend::on_host(x);
  const Record& from = *Record::of(host);
  if (device.is_gpu()) {
    runtime::Tensor tensor = runtime::gpu::open(device).upload(
        from.tensor.data, from.dtype, from.shape(), from.dense ? ir::Ints() : from.strides());
    return frontend::make_stored(from.dtype, from.shape(), {}, std::move(tensor), device);
  }
  if (from.kind == Record::Kind::Scalar) return host;
  return frontend::make_stored(from.dtype, from.shape(), from.strides(), from.tensor, device);
}

Device Array::device() const {
  return frontend::readable("device", *this).device.value_or(Device());
}

const Array& Array::block_until_ready() const {
  if (frontend::readable("block_until_ready", *this).is_on_gpu()) {
    runtime::gpu::Gpu& gpu = runtime::gpu::open(device());
    gpu.synchronize();
    gpu.sharing().collect();
  }
  return *this;
}

Device default_device() { return runtime::gpu::default_device(); }

std::vector<Device> devices() {
  std::vector<Device> found(1);
  for (const Device::Kind kind : {Device::Kind::Cuda, Device::Kind::Hip}) {
    try {
      const int count = runtime::gpu::find_vendor(kind).devices;
      for (int index = 0; index < count; ++index) found.emplace_back(kind, index);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `hotfuse doctor` says why.
    }
  }
  return found;
}

void trim_memory() {
  runtime::trim_memory();
  runtime::gpu::trim_memory();
}

}  // namespace hotfuse
