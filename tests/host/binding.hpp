// A small binding of the C API, as one for another language would be. A status other than
// HOTFUSE_OK becomes an exception.
#pragma once

#include <hotfuse/hotfuse.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace binding {

using Value = std::shared_ptr<hotfuse_value>;
using Values = std::vector<Value>;
using Floats = std::vector<float>;
using Longs = std::vector<std::int64_t>;

struct Failure : std::runtime_error {
  explicit Failure(hotfuse_status given, const char* message = hotfuse_last_error())
      : std::runtime_error(message), status(given) {}
  hotfuse_status status;
};

inline void check(hotfuse_status status) {
  if (status != HOTFUSE_OK) throw Failure(status);
}

/// The result of a function whose last parameter receives one.
template <class Function, class... Args>
Value get(Function function, Args... arguments) {
  hotfuse_value* result = nullptr;
  check(function(arguments..., &result));
  return {result, hotfuse_release};
}

inline std::vector<hotfuse_value*> handles(const Values& values) {
  std::vector<hotfuse_value*> all;
  for (const Value& value : values) all.push_back(value.get());
  return all;
}

inline Value integer(std::int64_t n) { return get(hotfuse_make_integer, n); }
inline Value real(double x) { return get(hotfuse_make_real, x); }
inline Value string(const std::string& text) { return get(hotfuse_make_string, text.c_str()); }
inline Value list(const Values& items) {
  return get(hotfuse_make_list, handles(items).data(), items.size());
}
inline Value item(const Value& value, std::size_t i) {
  return get(hotfuse_get_item, value.get(), i);
}
inline Value field(const Value& value, const char* key) {
  return get(hotfuse_get_field, value.get(), key);
}

inline Value call(const Value& function, const Values& arguments,
                  const std::vector<const char*>& keywords = {}) {
  return get(hotfuse_call, function.get(), handles(arguments).data(),
             keywords.empty() ? nullptr : keywords.data(), arguments.size());
}
inline Value builtin(const char* name) { return get(hotfuse_builtin, name); }
inline Value op(const char* name, const Values& arguments,
                const std::vector<const char*>& keywords = {}) {
  return call(builtin(name), arguments, keywords);
}

using Body = std::function<Value(const Values&)>;

inline Value function(Body body) {
  const hotfuse_callback callback = [](void* context, hotfuse_value* const* arguments,
                                       const char* const* /*keywords*/, std::size_t count,
                                       hotfuse_value** result) -> hotfuse_status {
    Values given;
    for (std::size_t i = 0; i < count; ++i) {
      given.emplace_back(hotfuse_retain(arguments[i]), hotfuse_release);
    }
    try {
      *result = hotfuse_retain((*static_cast<Body*>(context))(given).get());
      return HOTFUSE_OK;
    } catch (const Failure& failure) {
      return hotfuse_fail(failure.status, failure.what());
    }
  };
  const hotfuse_release_callback release = [](void* context) {
    delete static_cast<Body*>(context);
  };
  return get(hotfuse_make_function, callback, release, new Body(std::move(body)));
}
inline Value jit(Body body) { return op("jit", {function(std::move(body))}); }

inline Value parse(const std::string& source) {
  return get(hotfuse_parse_program, source.data(), source.size(), "test.fuse", 0);
}

/// A buffer of float32, with the shape and the strides that it points to.
struct View {
  float* data;
  Longs shape;
  Longs strides = {};
  const char* name = nullptr;
  hotfuse_device device = {};

  [[nodiscard]] hotfuse_buffer buffer() const {
    return {.struct_size = sizeof(hotfuse_buffer),
            .data = data,
            .dtype = HOTFUSE_FLOAT32,
            .rank = static_cast<std::int32_t>(shape.size()),
            .shape = shape.data(),
            .strides = strides.empty() ? nullptr : strides.data(),
            .device = device,
            .name = name};
  }
};

inline std::vector<hotfuse_buffer> buffers(const std::vector<View>& views) {
  std::vector<hotfuse_buffer> all;
  for (const View& view : views) all.push_back(view.buffer());
  return all;
}

inline void run(const Value& function, const std::vector<View>& inputs,
                const std::vector<View>& outputs, void* stream = nullptr) {
  const hotfuse_run_options options{sizeof options, stream};
  check(hotfuse_run(function.get(), buffers(inputs).data(), inputs.size(), buffers(outputs).data(),
                    outputs.size(), &options));
}

inline Value array(Floats elements, const Longs& shape = {}) {
  const View view{elements.data(), shape.empty() ? Longs{std::ssize(elements)} : shape};
  const hotfuse_buffer buffer = view.buffer();
  return get(hotfuse_array_copy, &buffer);
}

inline hotfuse_info info(const Value& value) {
  hotfuse_info about{sizeof about};
  check(hotfuse_get_info(value.get(), &about));
  return about;
}

inline Floats elements(const Value& array) {
  const hotfuse_info about = info(array);
  std::size_t count = 1;
  for (std::size_t axis = 0; axis < about.count; ++axis) count *= about.shape[axis];
  Floats all(count);
  check(hotfuse_array_read(array.get(), all.data(), count * sizeof(float)));
  return all;
}

inline std::string text(const Value& value) {
  const char* shown = nullptr;
  check(hotfuse_to_string(value.get(), &shown));
  return shown;
}

inline hotfuse_stats counts() {
  hotfuse_stats now{sizeof now};
  check(hotfuse_get_stats(&now));
  return now;
}

/// The message of the failure of `body`, which must have that status.
inline std::string refusal(hotfuse_status status, const std::function<void()>& body) {
  try {
    body();
  } catch (const Failure& failure) {
    return failure.status == status ? failure.what() : "status " + std::to_string(failure.status);
  }
  return "no failure";
}

}  // namespace binding
