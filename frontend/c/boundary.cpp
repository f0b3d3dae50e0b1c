#include "frontend/c/boundary.hpp"

#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <array>

namespace hotfuse::c {
namespace {

/// In the order of the C constants, from 1.
constexpr std::array kErrorKinds{ErrorKind::Value,   ErrorKind::Type,    ErrorKind::Index,
                                 ErrorKind::State,   ErrorKind::Limit,   ErrorKind::Memory,
                                 ErrorKind::Io,      ErrorKind::Compile, ErrorKind::Device,
                                 ErrorKind::Stopped, ErrorKind::Internal};
constexpr std::array kDTypes{bool_,  int8,   int16,   int32,    int64,   uint8,  uint16,
                             uint32, uint64, float16, bfloat16, float32, float64};
constexpr std::array kDeviceKinds{Device::Kind::Cpu, Device::Kind::Cuda, Device::Kind::Hip};

/// No struct will grow to this, so a greater size is one that was never set.
constexpr std::size_t kLargestStruct = 1024;

template <class T, std::size_t N>
std::int32_t place_in(const std::array<T, N>& table, T item) {
  return static_cast<std::int32_t>(std::ranges::find(table, item) - table.begin());
}

/// What a thread was last given. It hangs on a key, since a thread_local is destroyed before the
/// host's exit handlers and key destructors, which may still call.
struct Texts {
  std::string error;
  std::string result;
};

pthread_key_t texts_key;
constinit thread_local const char* last_error = "";

[[gnu::constructor(101)]] void make_texts_key() {
  pthread_key_create(&texts_key, [](void* texts) {
    last_error = "";
    delete static_cast<Texts*>(texts);
  });
}

Texts& texts() {
  if (void* known = pthread_getspecific(texts_key)) return *static_cast<Texts*>(known);
  auto fresh = std::make_unique<Texts>();
  if (pthread_setspecific(texts_key, fresh.get()) != 0) throw std::bad_alloc();
  return *fresh.release();
}

hotfuse_status report(hotfuse_status status, const char* prefix, const char* message) noexcept {
  try {
    std::string text = prefix == nullptr ? message : std::string(prefix) + ": " + message;
    last_error = (texts().error = std::move(text)).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

}  // namespace

hotfuse_status status_of_exception(const char* function) {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (const Misuse& error) {
    return report(place_in(kErrorKinds, error.kind()) + 1, function, error.what());
  } catch (const Error& error) {
    return report(place_in(kErrorKinds, error.kind()) + 1, nullptr, error.what());
  } catch (const std::bad_alloc&) {
    return report(HOTFUSE_ERROR_MEMORY, function, "out of memory");
  } catch (const std::exception& error) {
    return report(HOTFUSE_ERROR_INTERNAL, function, error.what());
  } catch (...) {
    return report(HOTFUSE_ERROR_INTERNAL, function, "an exception left a callback");
  }
}

void check_callback(const std::function<hotfuse_status()>& callback) {
  static constexpr char kNoNews[] = "";
  const char* const earlier = std::exchange(last_error, kNoNews);
  const hotfuse_status status = callback();
  const bool has_message = last_error != kNoNews;
  if (!has_message) last_error = earlier;
  if (status == HOTFUSE_OK) return;
  const bool is_known = status > 0 && status <= std::ssize(kErrorKinds);
  throw Error(is_known ? kErrorKinds[static_cast<std::size_t>(status - 1)] : ErrorKind::Value,
              has_message && *last_error != '\0'
                  ? last_error
                  : fmt::format("callback: it returned the status {}, and no message", status));
}

text::Values values_of(hotfuse_value* const* handles, std::size_t count, std::string_view name) {
  const std::span given = items_of(handles, count, name);
  text::Values values;
  values.reserve(count);
  for (const hotfuse_value* handle : given) {
    if (handle == nullptr) {
      misuse(ErrorKind::Value, "item {} of '{}' is a null pointer", values.size(), name);
    }
    values.push_back(handle->value);
  }
  return values;
}

void refuse_kind(const Value& value, std::string_view name, std::string_view wanted) {
  misuse(ErrorKind::Type, "'{}' must be {}, not {}", name, wanted, value.describe());
}

std::string string_of(const text::Call& call, std::string_view key) {
  const auto* string = call.value(key).as_string();
  if (string == nullptr) call.refuse(key, "a string");
  return *string;
}

hotfuse_status give_text(const char* function, const char** text,
                         const std::function<std::string()>& make) {
  return guard(function, [&] {
    required(text, "text");
    *text = (texts().result = make()).c_str();
  });
}

std::size_t stated_size(const void* given, std::size_t least, std::string_view name) {
  const std::size_t size = *static_cast<const std::size_t*>(required(given, name));
  if (size < least || size > kLargestStruct || size % alignof(std::size_t) != 0) {
    misuse(ErrorKind::Value, "the struct_size of '{}' is {}; set it to the struct's sizeof", name,
           size);
  }
  return size;
}

void read_struct(const void* given, std::size_t size, std::span<std::byte> known,
                 std::string_view name) {
  const std::span bytes(static_cast<const std::byte*>(given), size);
  const std::size_t shared = std::min(size, known.size());
  std::ranges::copy(bytes.first(shared), known.begin());
  if (std::ranges::any_of(bytes.subspan(shared), [](std::byte b) { return b != std::byte{0}; })) {
    misuse(ErrorKind::Value, "'{}' sets a member that needs a later release than Hotfuse {}", name,
           hotfuse_version());
  }
}

DType dtype_from(hotfuse_dtype dtype) {
  if (dtype < 1 || dtype > std::ssize(kDTypes)) {
    misuse(ErrorKind::Type, "{} is not a dtype; use one such as HOTFUSE_FLOAT32", dtype);
  }
  return kDTypes[static_cast<std::size_t>(dtype - 1)];
}

hotfuse_dtype code_of(DType dtype) { return place_in(kDTypes, dtype) + 1; }

Device device_from(hotfuse_device device) {
  if (device.kind < 0 || device.kind >= std::ssize(kDeviceKinds)) {
    misuse(ErrorKind::Value, "{} is not a kind of device; use HOTFUSE_CPU, _CUDA or _HIP",
           device.kind);
  }
  return {kDeviceKinds[static_cast<std::size_t>(device.kind)], device.index};
}

hotfuse_device code_of(Device device) {
  return {place_in(kDeviceKinds, device.kind()), device.index()};
}

}  // namespace hotfuse::c

const char* hotfuse_last_error() { return hotfuse::c::last_error; }

hotfuse_status hotfuse_fail(hotfuse_status status, const char* message) {
  return hotfuse::c::report(status, nullptr, message != nullptr ? message : "");
}
