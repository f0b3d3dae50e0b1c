// Memory to and from other libraries, by the buffer protocol and DLPack. hotfuse/_exchange.py
// negotiates versions and streams.
#include <algorithm>
#include <cstring>

#include "dlpack.hpp"

namespace hotfuse::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// Only for one letter, which means native order and alignment.
std::optional<DType> buffer_dtype(const Py_buffer& buffer) {
  if (std::strlen(buffer.format) != 1) return std::nullopt;
  for (const auto& [letters, code] : {std::pair("efd", Code::Float), std::pair("bhilq", Code::Int),
                                      std::pair("BHILQ", Code::UInt), std::pair("?", Code::Bool)}) {
    if (std::strchr(letters, *buffer.format) != nullptr) {
      return find_dtype(
          {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * buffer.itemsize), 1});
    }
  }
  return std::nullopt;
}

template <class T, class From>
nb::capsule owning(From&& from) {
  return {new T(std::forward<From>(from)),
          [](void* held) noexcept { delete static_cast<T*>(held); }};
}

/// Null unless it is an unused capsule of DLPack 1.0 or later.
ManagedTensor* versioned(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), ManagedTensor::kCapsuleName) == 0) return nullptr;
  return static_cast<ManagedTensor*>(
      PyCapsule_GetPointer(capsule.ptr(), ManagedTensor::kCapsuleName));
}

/// Takes over a DLPack capsule, whose memory is on `device`.
Array import_capsule(nb::handle capsule, Device device) {
  if (const ManagedTensor* managed = versioned(capsule);
      managed != nullptr && managed->version.major != nb::dlpack::major_version) {
    raise(PyExc_BufferError,
          "from_dlpack: __dlpack__ was asked for DLPack 1, and returned DLPack " +
              std::to_string(managed->version.major));
  }
  nb::ndarray<nb::ro> tensor;
  if (!nb::try_cast(capsule, tensor, false)) {
    raise(PyExc_BufferError, "from_dlpack: __dlpack__ did not return an unused DLPack capsule");
  }
  const DType dtype = require_dtype(tensor.dtype(), "from_dlpack");
  const Shape shape = std::span(tensor.shape_ptr(), tensor.ndim());
  const Shape strides = std::span(tensor.stride_ptr(), tensor.ndim());
  const void* data = tensor.data();
  auto owner = keep(owning<nb::ndarray<nb::ro>>(std::move(tensor)));
  return borrow({.data = data, .device = device, .owner = std::move(owner)}, dtype, shape, strides);
}

/// The memory of an exported array. PyTorch and CuPy drop it as soon as their work is queued, and
/// Hotfuse would reuse it at once, so its own stream first waits for the default one. The
/// consumer's own stream cannot be used: it may have been destroyed by then.
class Loan {
 public:
  explicit Loan(const Array& x) : memory_(keep_memory(x)), device_(x.device()) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    try {
      wait_for_stream({device_});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is there to tell.
    }
  }

 private:
  std::shared_ptr<const void> memory_;
  Device device_;
};

/// An object that has `__dlpack__`, and on the CPU a buffer. Only a copy is ever `writable`.
nb::object export_array(const Array& x, int device_type, bool writable) {
  const auto view = [&](auto tensor) {
    using Tensor = decltype(tensor);
    const Shape extents = x.shape();
    std::array<std::size_t, Shape::kMaxRank> shape{};
    std::ranges::copy(extents, shape.begin());
    return nb::cast(Tensor(const_cast<void*>(x.data()), extents.size(), shape.data(),
                           owning<Loan>(x), x.strides().data(), dlpack_type(x.dtype()), device_type,
                           x.device().index()));
  };
  return writable ? view(nb::ndarray<nb::array_api>()) : view(nb::ndarray<nb::array_api, nb::ro>());
}

/// A number as a 0-d array of its default dtype, wherever new arrays go and whatever is traced.
Array settle(const Array& x) {
  if (!x.is_weak()) return x;
  const DType dtype = x.dtype() == float64 ? float32 : x.dtype();
  const auto bits = std::make_shared<std::uint64_t>();
  if (dtype == float32) {
    *bits = std::bit_cast<std::uint32_t>(x.item<float>());
  } else {
    std::memcpy(bits.get(), x.data(), itemsize(dtype));
  }
  return borrow(bits.get(), dtype, {}, {}, bits);
}

Stream stream_of(Device device, std::int64_t handle) {
  return {device, std::bit_cast<void*>(handle)};
}

}  // namespace

std::optional<Array> borrow_numpy(nb::handle array, std::optional<DType> dtype) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  // NumPy's memory lasts as long as the array, with or without the buffer.
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  const std::optional<DType> own = buffer_dtype(buffer);
  if (!own || reinterpret_cast<std::uintptr_t>(buffer.buf) % itemsize(*own) != 0) return {};
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    if (buffer.strides[axis] % buffer.itemsize != 0) return std::nullopt;
    shape.push_back(buffer.shape[axis]);
    strides.push_back(buffer.strides[axis] / buffer.itemsize);
  }
  if (dtype && itemsize(*dtype) != itemsize(*own)) return std::nullopt;
  return borrow(buffer.buf, dtype.value_or(*own), shape, strides, keep(array));
}

void bind_exchange(nb::module_& module) {
  define(
      module, "borrow_numpy", +[](nb::handle array, DType dtype) {
        const std::optional<Array> view = borrow_numpy(array, dtype);
        return view ? to_python(*view) : nb::none();
      });
  define(module, "import_capsule", import_capsule);
  define(module, "export_array", export_array);
  define(
      module, "mark_as_copied", +[](nb::handle capsule) {
        if (ManagedTensor* managed = versioned(capsule)) managed->flags |= ManagedTensor::kIsCopied;
      });
  define(module, "settle", settle);
  define(module, "copy_of", copy_of);
  define(module, "strides", +[](const Array& x) { return x.strides(); });
  define(
      module, "to_bytes", +[](const Array& x) -> nb::object {
        nb::bytes bytes(nullptr, static_cast<std::size_t>(x.size()) * itemsize(x.dtype()));
        x.copy_to({static_cast<std::byte*>(const_cast<void*>(bytes.data())), bytes.size()});
        return bytes;
      });
  define(
      module, "from_bytes", +[](nb::handle given, DType dtype, const Shape& shape) {
        const nb::bytes bytes(given);
        return asarray({static_cast<const std::byte*>(bytes.data()), bytes.size()}, dtype, shape);
      });
  define(
      module, "own_stream",
      +[](Device device) { return std::bit_cast<std::int64_t>(own_stream(device).handle); });
  define(
      module, "wait_for_stream",
      +[](Device device, std::int64_t stream) { wait_for_stream(stream_of(device, stream)); });
  define(
      module, "make_stream_wait",
      +[](Device device, std::int64_t stream) { make_stream_wait(stream_of(device, stream)); });
}

}  // namespace hotfuse::python
