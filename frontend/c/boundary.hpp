// What every function of the C API shares: exceptions become statuses, and pointers and structs are
// checked before they are read.
#pragma once

#include <atomic>
#include <cstring>
#include <span>
#include <type_traits>

#include "frontend/text/call.hpp"
#include "hotfuse/hotfuse.h"
#include "runtime/fp_mode.hpp"
#include "support/error.hpp"

struct hotfuse_value {
  const hotfuse::text::Value value;
  std::atomic<std::size_t> references = 1;
};

namespace hotfuse::c {

using text::Value;

/// A mistake in the arguments of the C function itself, whose name is put before the message.
class Misuse : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void misuse(ErrorKind kind, fmt::format_string<const Args&...> format,
                         const Args&... args) {
  throw Misuse(kind, fmt::vformat(format, fmt::make_format_args(args...)));
}

/// In a catch block: keeps the exception's message for this thread. Only the unwinding of a
/// cancelled thread goes on.
hotfuse_status status_of_exception(const char* function);

/// The whole body of the C function with this name.
template <class Body>
hotfuse_status guard(const char* function, const Body& body) {
  try {
    const runtime::FpMode mode(false);
    body();
    return HOTFUSE_OK;
  } catch (...) {
    return status_of_exception(function);
  }
}

/// Runs a callback, and throws the error for the status that it returns.
void check_callback(const std::function<hotfuse_status()>& callback);

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) misuse(ErrorKind::Value, "'{}' is a null pointer", name);
  return pointer;
}

template <class T>
std::span<T> items_of(T* pointer, std::size_t count, std::string_view name) {
  if (count > text::kMaxValueSize) {
    misuse(ErrorKind::Limit, "'{}' has {} items, past the limit of {}", name, count,
           text::kMaxValueSize);
  }
  return {count == 0 ? pointer : required(pointer, name), count};
}

inline const Value& value_of(const hotfuse_value* handle, std::string_view name) {
  return required(handle, name)->value;
}
text::Values values_of(hotfuse_value* const* handles, std::size_t count, std::string_view name);

std::string string_of(const text::Call& call, std::string_view key);

[[noreturn]] void refuse_kind(const Value& value, std::string_view name, std::string_view wanted);

/// The body of a function whose result is the value that `make` returns.
template <class Make>
hotfuse_status give(const char* function, hotfuse_value** result, const Make& make) {
  return guard(function, [&] {
    required(result, "result");
    *result = new hotfuse_value{make()};
  });
}

/// The same for a text, which this thread keeps until its next.
hotfuse_status give_text(const char* function, const char** text,
                         const std::function<std::string()>& make);

/// The size that a caller's struct states. `least` is that of its first release.
std::size_t stated_size(const void* given, std::size_t least, std::string_view name);
void read_struct(const void* given, std::size_t size, std::span<std::byte> known,
                 std::string_view name);

/// The size of T in the first release, which is the smallest that a caller may pass.
template <class T>
inline constexpr std::size_t kFirstSize = 0;
template <>
inline constexpr std::size_t kFirstSize<hotfuse_info> = 64;
template <>
inline constexpr std::size_t kFirstSize<hotfuse_buffer> = 56;
template <>
inline constexpr std::size_t kFirstSize<hotfuse_run_options> = 16;
template <>
inline constexpr std::size_t kFirstSize<hotfuse_stats> = 64;

/// Members that the caller's release lacks are zero. Throws if it sets one that this one lacks.
template <class T>
T read_struct(const T* given, std::string_view name) {
  static_assert(kFirstSize<T> > 0 && kFirstSize<T> <= sizeof(T));
  T known{};
  read_struct(given, stated_size(given, kFirstSize<T>, name),
              std::as_writable_bytes(std::span(&known, 1)), name);
  return known;
}

/// Members that this release lacks become zero.
template <class T>
void write_struct(T* given, T known, std::string_view name) {
  static_assert(kFirstSize<T> > 0 && kFirstSize<T> <= sizeof(T));
  known.struct_size = stated_size(given, kFirstSize<T>, name);
  std::memset(given, 0, known.struct_size);
  std::memcpy(given, &known, std::min(known.struct_size, sizeof(T)));
}

/// A caller's context. It is released once the last holder goes, if it was accepted by then.
class Context {
 public:
  Context(hotfuse_release_callback release, void* pointer) : release_(release), pointer_(pointer) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() {
    if (is_accepted_ && release_ != nullptr) release_(pointer_);
  }

  [[nodiscard]] void* pointer() const { return pointer_; }
  void accept() { is_accepted_ = true; }

 private:
  hotfuse_release_callback release_;
  void* pointer_;
  bool is_accepted_ = false;
};

DType dtype_from(hotfuse_dtype dtype);
hotfuse_dtype code_of(DType dtype);
Device device_from(hotfuse_device device);
hotfuse_device code_of(Device device);

/// The memory of a buffer that has been through `read_struct`.
Array borrow_buffer(const hotfuse_buffer& buffer, bool writable = false,
                    std::shared_ptr<const void> owner = {});

/// Null if there is none. Beside those of the .fuse format, there are the few in builtins.cpp.
const Value* find_builtin(std::string_view name);
std::vector<std::string_view> builtin_names();

}  // namespace hotfuse::c
