// Values between Python and C++, and `define`, which binds a function by its parameters' types.
//
// nanobind's own casters can only refuse an argument. These say what was wrong with it.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "hotfuse/tree.hpp"
#include "interpreter.hpp"

namespace hotfuse::python {

using detail::Arrays;
using detail::Leaves;

extern constinit PyTypeObject* array_type;

inline bool is_array(nb::handle object) {
  return Py_TYPE(object.ptr()) == array_type && nb::inst_ready(object);
}

/// Always a new object, since `x[i] = v` changes the one that it is used on.
nb::object to_python(Array x);
nb::object to_python(Leaves arrays);
nb::object to_python(const Shape& shape);
nb::object to_python(DType dtype);
nb::object to_python(const std::string& text);
nb::object to_python(const std::vector<std::string>& texts);
nb::object to_python(const std::map<std::string, Array>& arrays);
inline nb::object to_python(const Arrays& arrays) { return to_python(Leaves(arrays)); }
inline nb::object to_python(nb::handle object) { return nb::borrow(object); }
template <detail::Number T>
nb::object to_python(T number) {
  return nb::cast(number);
}
template <class... T>
nb::object to_tuple(const T&... items) {
  return nb::make_tuple(to_python(items)...);
}

/// Calls Python, on the values that `to_python` makes.
template <class... Args>
nb::object call(nb::handle function, const Args&... arguments) {
  const auto all = [&](const auto&... objects) {
    const std::array<PyObject*, sizeof...(Args)> items{objects.ptr()...};
    return entering_python(
        [&] { return PyObject_Vectorcall(function.ptr(), items.data(), items.size(), nullptr); });
  };
  PyObject* result = all(to_python(arguments)...);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Each throws, in the name of `operation`, if `object` is not what it asks for.

Array as_array(nb::handle object, const char* operation);
/// The same beside a float64 operand, where a list of floats keeps all its digits.
Array as_wide_array(nb::handle object, const char* operation);
DType as_dtype(nb::handle object, const char* operation);
std::int64_t as_integer(nb::handle object, const char* operation);
double as_double(nb::handle object);
bool as_bool(nb::handle object);
/// From str or bytes.
std::string as_text(nb::handle object, const char* operation);
/// From an integer, or a sequence of them.
Shape as_shape(nb::handle object, const char* operation);
nb::tuple as_items(nb::handle object, const char* operation);
std::map<std::string, Array> as_named_arrays(nb::handle object, const char* operation);

/// While one lives, the user's code is being traced. A foreign array that it uses twice is copied
/// once, unless it changed in between.
class Tracing {
 public:
  Tracing();
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing();

  /// `view` as it is now, for the open trace, whose graph reads it only later.
  static Array snapshot(Array view);

  /// Takes the array inside each new Python object.
  static void note(const Array& made);
  /// Whether the object that holds `x` is older than the function that is being traced.
  static bool is_captured(const Array& x);

 private:
  const Tracing* outer_;
  mutable std::unordered_set<const Array*> made_;
};

/// The other libraries' memory that one call's arguments borrow. A result that is still there, as
/// when a function returns its argument, would change with its owner's next write. So while this is
/// the thread's newest, `to_python` copies such a result.
class Loans {
 public:
  /// `for_views` is for a function whose result is meant to share memory.
  explicit Loans(bool for_views = false);
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans();

  /// Returns `view`, or inside a trace its snapshot.
  static Array note(Array view);
  /// Replaces `x` with a copy if it needs one.
  static void repay(Array& x);

 private:
  Loans* outer_;
  bool for_views_;
  std::vector<std::pair<std::intptr_t, std::intptr_t>> ranges_;  ///< First and last elements.
};

template <class T>
T as(nb::handle object, const char* operation);

template <class Result, class... Args>
void assign_callback(std::function<Result(Args...)>& target, nb::handle function,
                     const char* operation) {
  target = [owner = keep(function), operation](Args... arguments) {
    const Tracing tracing;
    return as<Result>(call(kept(owner.get()), arguments...), operation);
  };
}

template <class T>
T as(nb::handle object, const char* operation) {
  if constexpr (std::same_as<T, nb::handle>) {
    return object;
  } else if constexpr (std::same_as<T, Array>) {
    return as_array(object, operation);
  } else if constexpr (std::same_as<T, DType>) {
    return as_dtype(object, operation);
  } else if constexpr (std::same_as<T, bool>) {
    return as_bool(object);
  } else if constexpr (std::same_as<T, double>) {
    return as_double(object);
  } else if constexpr (std::integral<T> || std::is_enum_v<T>) {
    return static_cast<T>(as_integer(object, operation));
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, Device>) {
    return T(as_text(object, operation));
  } else if constexpr (std::same_as<T, Shape>) {
    return as_shape(object, operation);
  } else if constexpr (std::same_as<T, Axes>) {
    return object.is_none() ? Axes() : Axes(as_shape(object, operation));
  } else if constexpr (detail::Optional<T>) {
    return object.is_none() ? T() : T(as<typename T::value_type>(object, operation));
  } else if constexpr (detail::OrderedMap<T>) {
    return as_named_arrays(object, operation);
  } else if constexpr (detail::Sequence<T>) {
    T items;
    for (const nb::handle item : as_items(object, operation)) {
      items.push_back(as<typename T::value_type>(item, operation));
    }
    return items;
  } else {
    T callback;
    assign_callback(callback, object, operation);
    return callback;
  }
}

inline bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

/// Whether an argument is float64, or holds an array that is. A number is not.
template <class T>
bool names_float64(const T& argument) {
  if constexpr (std::same_as<T, Array>) {
    return argument.dtype() == float64 && !argument.is_weak();
  } else if constexpr (std::same_as<T, DType>) {
    return argument == float64;
  } else if constexpr (detail::Optional<T>) {
    return argument && names_float64(*argument);
  } else if constexpr (std::same_as<T, Arrays>) {
    return std::ranges::any_of(argument, names_float64<Array>);
  } else {
    return false;
  }
}

/// Reads the lists in `object` again, for a call in which another argument names float64.
template <class T>
void widen(T& argument, nb::handle object, const char* operation) {
  if constexpr (std::same_as<T, Array> || std::same_as<T, std::optional<Array>>) {
    if (is_list(object)) argument = as_wide_array(object, operation);
  } else if constexpr (std::same_as<T, Arrays>) {
    for (std::size_t i = 0; is_list(object) && i < argument.size(); ++i) {
      widen(argument[i], nb::object(object[i]), operation);
    }
  }
}

inline constexpr bool kViews = true;

template <class>
using Object = nb::handle;

/// Adds a function whose parameters are all positional. The package's Python files give most of
/// them their keywords and defaults.
template <bool ForViews = false, class Result, class... Args, class... Extra>
void define(nb::module_& module, const char* name, Result (*function)(Args...),
            const Extra&... extra) {
  const auto adapter = [=](Object<Args>... objects) {
    const Loans loans(ForViews);
    // Braces, so that the first wrong argument is the one that is reported.
    std::tuple<std::decay_t<Args>...> arguments{as<std::decay_t<Args>>(objects, name)...};
    const auto widen_all = [&](auto&... each) {
      if ((names_float64(each) || ...)) (widen(each, objects, name), ...);
    };
    if ((is_list(objects) || ...)) std::apply(widen_all, arguments);
    if constexpr (std::is_void_v<Result>) {
      std::apply(function, std::move(arguments));
    } else {
      return to_python(std::apply(function, std::move(arguments)));
    }
  };
  module.def(name, adapter, (static_cast<void>(sizeof(Args)), nb::arg().none())..., extra...);
}

/// A view of a NumPy array's memory, unless its dtype or its layout rules that out.
std::optional<Array> borrow_numpy(nb::handle array, std::optional<DType> dtype = {});

bool is_traced(const Array& x);

/// A dense copy of the elements, on the default device.
Array copy_of(const Array& x);

void bind_array(nb::module_& module);
void bind_bundles(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_jit(nb::module_& module);
void bind_libraries(nb::module_& module);
void bind_snapshot(nb::module_& module);
void bind_tensor_function(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_tree(nb::module_& module);

}  // namespace hotfuse::python
