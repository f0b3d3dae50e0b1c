#include "interpreter.hpp"

#include <unistd.h>

#include <atomic>
#include <utility>

#include "hotfuse/error.hpp"
#include "hotfuse/host.hpp"
#include "hotfuse/log.hpp"
#include "sources.hpp"

namespace hotfuse::python {
namespace {

constinit PyObject* state_error = nullptr;

/// This thread's state, while it has given up the GIL.
constinit thread_local PyThreadState* parked = nullptr;
/// What a signal handler raised, on its way out through the call that it stopped.
constinit thread_local nb::python_error* interruption = nullptr;

bool holds_gil() { return Py_IsInitialized() != 0 && PyGILState_Check() != 0; }

/// Work that needs the GIL, from a thread that may not wait for it.
struct Chore {
  PyObject* garbage = nullptr;
  std::string warning;
  Chore* next = nullptr;
};

// A stack with no lock, so that a fork cannot leave one held.
constinit std::atomic<Chore*> chores{nullptr};

void warn(const std::string& message) {
  const nb::error_scope pending;
  // With warnings as errors, there is no call of the user's to raise this one from.
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "hotfuse: %s", message.c_str()) != 0) {
    PyErr_WriteUnraisable(nullptr);
  }
}

int do_chores(void* /*unused*/) {
  Chore* oldest = nullptr;
  for (Chore* chore = chores.exchange(nullptr); chore != nullptr;) {
    oldest = std::exchange(chore, std::exchange(chore->next, oldest));
  }
  while (oldest != nullptr) {
    const std::unique_ptr<Chore> chore(std::exchange(oldest, oldest->next));
    if (chore->garbage == nullptr) warn(chore->warning);
    Py_XDECREF(chore->garbage);
  }
  return 0;
}

/// The main thread does it when it next runs Python code, unless some call does so sooner.
void defer(Chore what) {
  if (Py_IsInitialized() == 0) return;
  auto* chore = new Chore(std::move(what));
  Chore* newest = chores.load();
  do {
    chore->next = newest;
  } while (!chores.compare_exchange_weak(newest, chore));
  if (newest == nullptr) Py_AddPendingCall(do_chores, nullptr);
}

void* leave() { return parked = holds_gil() ? PyEval_SaveThread() : nullptr; }

void take_gil(void* state) {
  parked = nullptr;
  entering_python([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
}

void enter(void* state) {
  if (state == nullptr) return;
  take_gil(state);
  if (chores.load() != nullptr) Py_AddPendingCall(do_chores, nullptr);
}

bool should_stop() {
  // Only the main thread runs signal handlers.
  if (parked == nullptr || gettid() != getpid()) return false;
  take_gil(parked);
  const bool raised = PyErr_CheckSignals() != 0;
  if (raised) delete std::exchange(interruption, new nb::python_error());
  leave();
  return raised;
}

PyObject* exception_type(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Value:
    case ErrorKind::Limit:
      return PyExc_ValueError;
    case ErrorKind::Type:
      return PyExc_TypeError;
    case ErrorKind::Index:
      return PyExc_IndexError;
    case ErrorKind::State:
      return state_error;
    case ErrorKind::Memory:
      return PyExc_MemoryError;
    case ErrorKind::Io:
      return PyExc_OSError;
    case ErrorKind::Stopped:
      return PyExc_KeyboardInterrupt;
    default:
      return PyExc_RuntimeError;
  }
}

void set_error(const Error& error) {
  if (error.kind() == ErrorKind::Stopped && interruption != nullptr) {
    std::unique_ptr<nb::python_error>(std::exchange(interruption, nullptr))->restore();
  } else {
    // This way replaces bytes that are not UTF-8, which a path may hold.
    PyErr_Format(exception_type(error.kind()), "%s", error.what());
  }
}

}  // namespace

void join_interpreter(nb::module_& module) {
  // An array may outlive the interpreter in a plan or a daemon thread.
  nb::set_leak_warnings(false);
  state_error = PyErr_NewExceptionWithDoc(
      "hotfuse.StateError",
      "An array cannot be used here: it was donated, or it is traced and has no value.",
      nb::make_tuple(nb::handle(PyExc_RuntimeError), nb::handle(PyExc_TypeError)).ptr(), nullptr);
  if (state_error == nullptr) throw nb::python_error();
  module.attr("StateError") = nb::handle(state_error);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_error(error);
    }
  });

  static constexpr detail::HostHooks kHooks{leave, enter, should_stop, current_line};
  detail::set_host_hooks(&kHooks);
  set_log_callback([](std::string_view message) { defer({.warning = std::string(message)}); });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    set_log_callback({});
    do_chores(nullptr);
  }));
}

std::shared_ptr<const void> keep(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* garbage) {
            if (holds_gil()) {
              entering_python([&] { Py_DECREF(garbage); });
            } else {
              defer({.garbage = garbage});
            }
          }};
}

void sleep_for_ever() {
  while (true) pause();
}

nb::handle import_attribute(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_(module), name).release();
}

void raise(PyObject* type, const std::string& message) {
  PyErr_Format(type, "%s", message.c_str());
  throw nb::python_error();
}

void set_python_error() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_error(error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

}  // namespace hotfuse::python
