// Which objects some nested containers hold, for code that must notice a replaced one at each
// step, and cannot afford a loop in Python.
#include "convert.hpp"

namespace hotfuse::python {
namespace {

/// As deep as an optimizer's groups and state go. It also ends the walk of a cycle.
constexpr int kDepth = 3;

/// Passes over floats, and counts a tuple only by its items, since schedulers replace both.
/// `visit` must run no Python code, which could change a container.
template <class Visit>
void walk(PyObject* object, int depth, const Visit& visit) {
  if (PyFloat_CheckExact(object)) return;
  if (!PyTuple_CheckExact(object)) visit(object);
  if (depth == 0) return;
  if (PyList_Check(object) || PyTuple_Check(object)) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      walk(PySequence_Fast_GET_ITEM(object, i), depth - 1, visit);
    }
  } else if (PyDict_Check(object)) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t next = 0; PyDict_Next(object, &next, &key, &value) != 0;) {
      visit(key);
      walk(value, depth - 1, visit);
    }
  }
}

/// The objects in `roots`, in order. The result keeps them, so no other gets one's address.
nb::object take_snapshot(const nb::tuple& roots) {
  nb::list objects;
  for (const nb::handle root : roots) {
    walk(root.ptr(), kDepth, [&](nb::handle object) { objects.append(object); });
  }
  return objects;
}

bool matches_snapshot(const nb::tuple& roots, const nb::list& snapshot) {
  const Py_ssize_t size = PyList_GET_SIZE(snapshot.ptr());
  Py_ssize_t count = 0;
  bool matches = true;
  for (const nb::handle root : roots) {
    walk(root.ptr(), kDepth, [&](const PyObject* object) {
      matches = matches && count < size && PyList_GET_ITEM(snapshot.ptr(), count++) == object;
    });
  }
  return matches && count == size;
}

}  // namespace

void bind_snapshot(nb::module_& module) {
  module.def("take_snapshot", take_snapshot);
  module.def("matches_snapshot", matches_snapshot);
}

}  // namespace hotfuse::python
