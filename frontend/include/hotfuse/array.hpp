// Array: how to make one, and how to read it back.
#pragma once

#include <bit>
#include <iosfwd>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "hotfuse/device.hpp"
#include "hotfuse/dtype.hpp"
#include "hotfuse/error.hpp"
#include "hotfuse/shape.hpp"

namespace hotfuse {

inline constexpr DType bool_ = DType::Bool;
inline constexpr DType int8 = DType::Int8;
inline constexpr DType int16 = DType::Int16;
inline constexpr DType int32 = DType::Int32;
inline constexpr DType int64 = DType::Int64;
inline constexpr DType uint8 = DType::UInt8;
inline constexpr DType uint16 = DType::UInt16;
inline constexpr DType uint32 = DType::UInt32;
inline constexpr DType uint64 = DType::UInt64;
inline constexpr DType float16 = DType::Float16;
inline constexpr DType bfloat16 = DType::BFloat16;
inline constexpr DType float32 = DType::Float32;
inline constexpr DType float64 = DType::Float64;

namespace detail {

struct Record;

template <class T>
concept Number = std::is_arithmetic_v<T> && sizeof(T) <= sizeof(double);

}  // namespace detail

template <detail::Number T>
consteval DType dtype_of() {
  if (std::is_same_v<T, bool>) return bool_;
  if (std::is_floating_point_v<T>) return sizeof(T) == sizeof(float) ? float32 : float64;
  const DType narrowest = std::is_signed_v<T> ? int8 : uint8;
  return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
}

/// An immutable n-dimensional array. Copies are cheap and share their elements. While a function
/// is traced, an Array may stand for a value that does not exist yet, and then cannot be read.
class HOTFUSE_API Array {
 public:
  /// No array. It can only be assigned to, like one that was moved from.
  Array() = default;

  /// A number is a weak 0-d array: it takes the dtype of the array that it meets.
  template <detail::Number T>
  Array(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      hold(float64, std::bit_cast<std::uint64_t>(static_cast<double>(value)));
    } else if constexpr (std::is_same_v<T, bool>) {
      hold(bool_, value ? 1 : 0);
    } else {
      const auto bits = static_cast<std::uint64_t>(value);
      hold(std::is_unsigned_v<T> && (bits >> 63U) != 0 ? uint64 : int64, bits);
    }
  }

  Array(const Array& other) noexcept : record_(other.record_) {
    if (record_ != nullptr) retain();
  }
  Array(Array&& other) noexcept : record_(std::exchange(other.record_, nullptr)) {}
  Array& operator=(Array other) & noexcept {
    std::swap(record_, other.record_);
    return *this;
  }
  ~Array() {
    if (record_ != nullptr) release();
  }

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] std::int64_t shape(std::int64_t axis) const;
  [[nodiscard]] std::int64_t ndim() const;
  [[nodiscard]] std::int64_t size() const;
  /// Whether it is a number, or was computed from numbers alone.
  [[nodiscard]] bool is_weak() const;
  /// Where its elements are. Numbers and borrowed memory are on the CPU.
  [[nodiscard]] Device device() const;

  /// With all axes reversed, and with the last two swapped.
  [[nodiscard]] Array T() const;
  [[nodiscard]] Array mT() const;

  /// NumPy's basic indexing: `x[2]`, `x[Slice(i, i + 500)]`, `x[{ellipsis, 0, newaxis}]`.
  Array operator[](const Indices& indices) const;
  /// The rows that an integer array names: `take(x, rows, 0)`.
  Array operator[](const std::same_as<Array> auto& rows) const { return take_rows(rows); }

  /// The only element, converted as `astype` does.
  template <detail::Number Element = double>
  [[nodiscard]] Element item() const {
    Element value{};
    read("item", dtype_of<Element>(), &value, 1);
    return value;
  }
  explicit operator bool() const { return item<bool>(); }

  /// The elements in row-major order, converted as `astype` does.
  template <detail::Number Element>
  [[nodiscard]] std::vector<Element> to_vector() const {
    if constexpr (std::is_same_v<Element, bool>) {
      std::vector<std::uint8_t> bytes(static_cast<std::size_t>(size()));
      read("to_vector", bool_, bytes.data(), bytes.size());
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<Element> values(static_cast<std::size_t>(size()));
      read("to_vector", dtype_of<Element>(), values.data(), values.size());
      return values;
    }
  }

  /// Writes the elements in row-major order, in their own dtype. `bytes` holds exactly them.
  void copy_to(std::span<std::byte> bytes) const;

  /// The element at index 0 of every axis, and the steps from it, in elements. The memory is that
  /// of `device()`, and lasts until the array and its views are destroyed or donated.
  [[nodiscard]] const void* data() const;
  [[nodiscard]] Shape strides() const;

  /// Returns once the elements exist. On the CPU they always do; a call on a GPU returns sooner.
  const Array& block_until_ready() const;

 private:
  friend struct detail::Record;

  void hold(DType dtype, std::uint64_t bits);
  [[nodiscard]] Array take_rows(const Array& rows) const;
  void retain() const noexcept;
  void release() const noexcept;
  void read(const char* operation, DType dtype, void* elements, std::size_t count) const;

  detail::Record* record_ = nullptr;
};

/// The dtype and the shape, such as "float32(500, 2)".
HOTFUSE_API std::string type_string(const Array& x);

/// As NumPy prints it, with the middle of a long array left out, and then its type.
HOTFUSE_API std::string to_string(const Array& x);

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream,
                                             const std::same_as<Array> auto& x) {
  return stream << to_string(x);
}

/// A copy of row-major elements. `bytes` holds exactly them, at any alignment.
HOTFUSE_API Array asarray(std::span<const std::byte> bytes, DType dtype, const Shape& shape);

/// A copy of a vector, an array or a span. The dtype is that of the C++ elements.
template <class Values>
  requires requires(const Values& values) { std::span(values); }
Array asarray(const Values& values, const Shape& shape) {
  const std::span elements(values);
  return asarray(std::as_bytes(elements), dtype_of<typename decltype(elements)::value_type>(),
                 shape);
}
template <class Values>
  requires requires(const Values& values) { std::span(values); }
Array asarray(const Values& values) {
  return asarray(values, std::size(values));
}
template <detail::Number T>
Array asarray(std::initializer_list<T> values, const Shape& shape) {
  return asarray(std::span(values.begin(), values.size()), shape);
}
template <detail::Number T>
Array asarray(std::initializer_list<T> values) {
  return asarray(values, values.size());
}

/// `x` with a dtype of its own: `dtype` if given, and for a number float32, int64 or bool.
HOTFUSE_API Array asarray(const Array& x, std::optional<DType> dtype = {});

/// A view of the caller's memory, which is read at each use and never written. `data` is the
/// element at index 0 of every axis, and `strides` are in elements: any sign, and row-major if left
/// out. The memory must outlive the array and its views, unless `owner` keeps it alive.
HOTFUSE_API Array borrow(const void* data, DType dtype, const Shape& shape,
                         const Shape& strides = {}, std::shared_ptr<const void> owner = {});

template <detail::Number T>
Array borrow(const T* data, const Shape& shape, const Shape& strides = {},
             std::shared_ptr<const void> owner = {}) {
  return borrow(data, dtype_of<T>(), shape, strides, std::move(owner));
}

/// `x` on `device`: a copy, unless it is there already. Calls run where their arrays are, and a
/// number stays a number.
HOTFUSE_API Array to_device(const Array& x, Device device);

/// Where new arrays go, by `Options::device`.
HOTFUSE_API Device default_device();

/// The CPU, and then every GPU that a driver reports.
HOTFUSE_API std::vector<Device> devices();

/// Gives the memory that no array uses back to the system and to the GPUs' drivers.
HOTFUSE_API void trim_memory();

HOTFUSE_API Array zeros(const Shape& shape, DType dtype = float32);
HOTFUSE_API Array ones(const Shape& shape, DType dtype = float32);
HOTFUSE_API Array full(const Shape& shape, const Array& value, std::optional<DType> dtype = {});
HOTFUSE_API Array zeros_like(const Array& x, std::optional<DType> dtype = {});
HOTFUSE_API Array ones_like(const Array& x, std::optional<DType> dtype = {});
HOTFUSE_API Array full_like(const Array& x, const Array& value, std::optional<DType> dtype = {});

/// The bounds and the step are numbers. The dtype is int64 if all are integers, else float32.
HOTFUSE_API Array arange(const Array& stop, std::optional<DType> dtype = {});
HOTFUSE_API Array arange(const Array& start, const Array& stop, const Array& step = 1,
                         std::optional<DType> dtype = {});
HOTFUSE_API Array linspace(double start, double stop, std::int64_t num, DType dtype = float32,
                           bool endpoint = true);
HOTFUSE_API Array eye(std::int64_t n_rows, std::optional<std::int64_t> n_cols = {},
                      std::int64_t k = 0, DType dtype = float32);

}  // namespace hotfuse
