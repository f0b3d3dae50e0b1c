#include "dlpack.hpp"

#include "hotfuse/error.hpp"

namespace hotfuse::python {
namespace {

using Code = nb::dlpack::dtype_code;
using nb::dlpack::dltensor;

/// In the order of DType.
constexpr std::array kCodes = {Code::Bool,   Code::Int,   Code::Int,  Code::Int,  Code::Int,
                               Code::UInt,   Code::UInt,  Code::UInt, Code::UInt, Code::Float,
                               Code::Bfloat, Code::Float, Code::Float};

Device device_of(nb::dlpack::device device, const char* operation) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value:
      return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return {Device::Kind::Cuda, device.device_id};
    case nb::device::rocm::value:
      return {Device::Kind::Hip, device.device_id};
    default:
      throw Error(ErrorKind::Type, std::string(operation) + ": DLPack's device type " +
                                       std::to_string(device.device_type) + " is not supported");
  }
}

Array view_of(const dltensor& tensor, std::shared_ptr<const void> owner, const char* operation) {
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  return borrow(
      {.data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
       .device = device_of(tensor.device, operation),
       .owner = std::move(owner)},
      require_dtype(tensor.dtype, operation), std::span<const std::int64_t>(tensor.shape, rank),
      std::span<const std::int64_t>(tensor.strides, tensor.strides != nullptr ? rank : 0));
}

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

}  // namespace

nb::dlpack::dtype dlpack_type(DType dtype) {
  return {static_cast<std::uint8_t>(kCodes[static_cast<std::size_t>(dtype)]),
          static_cast<std::uint8_t>(8 * itemsize(dtype)), 1};
}

std::optional<DType> find_dtype(nb::dlpack::dtype type) {
  for (std::size_t i = kCodes.size(); i-- > 0;) {
    if (dlpack_type(static_cast<DType>(i)) == type) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType require_dtype(nb::dlpack::dtype type, const char* operation) {
  if (const std::optional<DType> dtype = find_dtype(type)) return *dtype;
  throw Error(ErrorKind::Type, std::string(operation) + ": DLPack's type " +
                                   std::to_string(type.code) + " of " + std::to_string(type.bits) +
                                   " bits is not a supported dtype");
}

const ExchangeApi* exchange_api(nb::handle tensor) {
  static const nb::handle name = interned("__dlpack_c_exchange_api__");
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::type_lookup(tensor.type(), name);
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  while (api != nullptr && api->version.major != nb::dlpack::major_version) api = api->earlier;
  return api != nullptr && api->describe != nullptr ? api : nullptr;
}

Stream current_stream(const ExchangeApi& api, Device device) {
  Stream stream{device};
  const int type =
      device.kind() == Device::Kind::Hip ? nb::device::rocm::value : nb::device::cuda::value;
  if (device.is_gpu() && api.current_stream(type, device.index(), &stream.handle) != 0) {
    throw nb::python_error();
  }
  return stream;
}

dltensor describe(const ExchangeApi& api, nb::handle tensor) {
  dltensor described;
  if (api.describe(tensor.ptr(), &described) != 0) throw nb::python_error();
  return described;
}

Array glimpse(const dltensor& tensor, const char* operation) {
  return view_of(tensor, {}, operation);
}

bool is_negated(nb::handle tensor) {
  static const nb::handle name = interned("is_neg");
  const nb::object method = nb::type_lookup(tensor.type(), name);
  return method && as_bool(call(method, tensor));
}

std::optional<Array> borrow_exchanged(nb::handle tensor) {
  static const nb::handle requires_grad = interned("requires_grad");
  const ExchangeApi* api = exchange_api(tensor);
  if (api == nullptr || is_negated(tensor)) return std::nullopt;
  // PyTorch's `__dlpack__` refuses a tensor whose gradient would be lost.
  if (as_bool(nb::getattr(tensor, requires_grad, nb::none()))) return std::nullopt;
  ManagedTensor* managed = nullptr;
  if (api->to_managed(tensor.ptr(), &managed) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  // The deleter may need the GIL, which `keep` sees to.
  const nb::capsule owner(managed, [](void* held) noexcept {
    auto* done = static_cast<ManagedTensor*>(held);
    if (done->deleter != nullptr) done->deleter(done);
  });
  if (managed->tensor.data == nullptr) return std::nullopt;
  Array view = view_of(managed->tensor, keep(owner), "from_dlpack");
  wait_for_stream(current_stream(*api, view.device()));
  return view;
}

}  // namespace hotfuse::python
