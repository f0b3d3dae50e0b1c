// Living beside the interpreter: its lock, its signals, its shutdown and its exceptions.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include <memory>
#include <string>

namespace hotfuse::python {

namespace nb = nanobind;

/// Lets other threads run during long work, makes Ctrl-C stop it, and translates errors and
/// warnings.
void join_interpreter(nb::module_& module);

/// A reference that any thread may drop, with or without the GIL, even after shutdown.
std::shared_ptr<const void> keep(nb::handle object);

inline nb::handle kept(const void* pointer) {
  return static_cast<PyObject*>(const_cast<void*>(pointer));
}

[[noreturn]] void sleep_for_ever();

/// Returns `function()`, which may wait for the GIL. At shutdown Python ends a daemon thread that
/// does so by unwinding its stack, which would abort in our destructors, so it sleeps instead.
template <class F>
auto entering_python(const F& function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    sleep_for_ever();
  }
}

/// An attribute of one of the package's modules. The caller keeps it for good.
nb::handle import_attribute(const char* module, const char* name);

[[noreturn]] void raise(PyObject* type, const std::string& message);

/// Sets Python's error from the exception that is being handled, for a slot of a type.
void set_python_error() noexcept;

}  // namespace hotfuse::python
