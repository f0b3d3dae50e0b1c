// Between arrays and the caller's memory.
#include "frontend/c/boundary.hpp"
#include "frontend/record.hpp"
#include "hotfuse/interop.hpp"

namespace hotfuse::c {
namespace {

const Array& array_of(const hotfuse_value* handle) {
  const Value& value = value_of(handle, "array");
  if (value.as<Array>() == nullptr) refuse_kind(value, "array", "an array");
  return *value.as<Array>();
}

/// Through the host, so that it needs no kernel.
Array copy_of(const Array& x) {
  const std::size_t size = static_cast<std::size_t>(x.size()) * itemsize(x.dtype());
  if (!x.device().is_gpu() && frontend::Record::of(x)->dense) {
    return asarray({static_cast<const std::byte*>(x.data()), size}, x.dtype(), x.shape());
  }
  std::vector<std::byte> bytes(size);
  x.copy_to(bytes);
  if (!x.device().is_gpu()) return asarray(std::span<const std::byte>(bytes), x.dtype(), x.shape());
  return to_device(borrow(bytes.data(), x.dtype(), x.shape()), x.device());
}

}  // namespace

Array borrow_buffer(const hotfuse_buffer& buffer, bool writable,
                    std::shared_ptr<const void> owner) {
  if (buffer.rank < 0 || buffer.rank > static_cast<int>(Shape::kMaxRank)) {
    misuse(buffer.rank < 0 ? ErrorKind::Value : ErrorKind::Limit,
           "a buffer's rank is {}; it must be from 0 to {}", buffer.rank, Shape::kMaxRank);
  }
  const auto rank = static_cast<std::size_t>(buffer.rank);
  const DType dtype = dtype_from(buffer.dtype);
  return borrow({buffer.data, device_from(buffer.device), writable, std::move(owner)}, dtype,
                items_of(buffer.shape, rank, "shape"),
                std::span(buffer.strides, buffer.strides != nullptr ? rank : 0));
}

extern "C" {

HOTFUSE_C_API hotfuse_status hotfuse_array_copy(const hotfuse_buffer* buffer,
                                                hotfuse_value** result) {
  return give(__func__, result,
              [&] { return copy_of(borrow_buffer(read_struct(buffer, "buffer"))); });
}

HOTFUSE_C_API hotfuse_status hotfuse_array_borrow(const hotfuse_buffer* buffer, int writable,
                                                  hotfuse_release_callback release, void* context,
                                                  hotfuse_value** result) {
  return guard(__func__, [&] {
    required(result, "result");
    const auto owner = release != nullptr ? std::make_shared<Context>(release, context) : nullptr;
    *result = new hotfuse_value{borrow_buffer(read_struct(buffer, "buffer"), writable != 0, owner)};
    if (owner) owner->accept();
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_array_view(const hotfuse_value* array,
                                                hotfuse_buffer* buffer) {
  return guard(__func__, [&] {
    const frontend::Record& record = frontend::readable("hotfuse_array_view", array_of(array));
    write_struct(buffer,
                 {.data = record.tensor.data,
                  .dtype = code_of(record.dtype),
                  .rank = record.rank,
                  .shape = record.shape().data(),
                  .strides = record.strides().data(),
                  .device = code_of(record.device.value_or(Device()))},
                 "buffer");
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_array_read(const hotfuse_value* array, void* data,
                                                std::size_t bytes) {
  return guard(__func__, [&] {
    if (bytes > 0) required(data, "data");
    array_of(array).copy_to({static_cast<std::byte*>(data), bytes});
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_own_stream(hotfuse_device device, void** stream) {
  return guard(__func__,
               [&] { *required(stream, "stream") = own_stream(device_from(device)).handle; });
}

HOTFUSE_C_API hotfuse_status hotfuse_wait_for_stream(hotfuse_device device, void* stream) {
  return guard(__func__, [&] { wait_for_stream({device_from(device), stream}); });
}

HOTFUSE_C_API hotfuse_status hotfuse_make_stream_wait(hotfuse_device device, void* stream) {
  return guard(__func__, [&] { make_stream_wait({device_from(device), stream}); });
}

}  // extern "C"
}  // namespace hotfuse::c
