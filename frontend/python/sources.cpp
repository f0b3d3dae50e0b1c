#include "sources.hpp"

#include <algorithm>

namespace hotfuse::python {
namespace {

/// A list of the beginnings of the paths of files that are not the user's. It is never freed.
constinit PyObject* hidden_folders = nullptr;

bool is_hidden(PyObject* file) {
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(hidden_folders); ++i) {
    PyObject* const folder = PyList_GET_ITEM(hidden_folders, i);
    if (PyUnicode_Tailmatch(file, folder, 0, PY_SSIZE_T_MAX, -1) == 1) return true;
  }
  return false;
}

/// Asking for a frame makes an object, and a collection could then run the user's finalizers.
class NoCollection {
 public:
  NoCollection() = default;
  NoCollection(const NoCollection&) = delete;
  NoCollection& operator=(const NoCollection&) = delete;
  ~NoCollection() {
    if (was_on_) PyGC_Enable();
  }

 private:
  bool was_on_ = PyGC_Disable() != 0;
};

nb::object owned(auto* object) { return nb::steal(reinterpret_cast<PyObject*>(object)); }

bool is_plain(nb::handle value, int depth = 0) {
  constexpr int kDeepest = 3;
  constexpr Py_ssize_t kLongest = 16;
  PyObject* const object = value.ptr();
  if (PyTuple_CheckExact(object)) {
    if (depth == kDeepest || PyTuple_GET_SIZE(object) > kLongest) return false;
    for (const nb::handle item : nb::borrow<nb::tuple>(value)) {
      if (!is_plain(item, depth + 1)) return false;
    }
    return true;
  }
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0;
  }
  return value.is_none() || PyBool_Check(object) || PyFloat_CheckExact(object) ||
         PyUnicode_CheckExact(object);
}

std::string text_of(nb::handle value) {
  if (is_plain(value)) return bytes_of(nb::repr(value));
  return std::string("an object of type ") + Py_TYPE(value.ptr())->tp_name;
}

std::string step_to(const Node& parent, std::uint32_t child) {
  if (parent.kind == Node::Kind::Dict)
    return std::string("[").append(text_of(parent.detail[child])) + "]";
  if (parent.kind == Node::Kind::NamedTuple) {
    const nb::object fields = nb::getattr(parent.detail, "_fields", nb::none());
    if (PyTuple_Check(fields.ptr()) && child < PyTuple_GET_SIZE(fields.ptr()) &&
        PyUnicode_Check(PyTuple_GET_ITEM(fields.ptr(), child))) {
      return std::string(".").append(bytes_of(PyTuple_GET_ITEM(fields.ptr(), child)));
    }
  }
  return std::string("[").append(std::to_string(child)) + "]";
}

}  // namespace

void current_line(void* context, void (*take)(void*, std::string_view, std::uint32_t)) {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0 || hidden_folders == nullptr) return;
  const NoCollection paused;
  nb::object held = owned(PyThreadState_GetFrame(PyThreadState_Get()));
  while (held) {
    auto* const frame = reinterpret_cast<PyFrameObject*>(held.ptr());
    const nb::object code = owned(PyFrame_GetCode(frame));
    PyObject* const file = reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename;
    if (is_hidden(file)) {
      held = owned(PyFrame_GetBack(frame));
      continue;
    }
    const auto line = static_cast<std::uint32_t>(std::max(PyFrame_GetLineNumber(frame), 0));
    if (!PyUnicode_IS_COMPACT_ASCII(file)) return take(context, bytes_of(file), line);
    const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(file));
    return take(context, {static_cast<const char*>(PyUnicode_DATA(file)), size}, line);
  }
}

std::string bytes_of(nb::handle text) {
  for (const char* errors : {"surrogateescape", "replace"}) {
    if (const nb::object bytes = owned(PyUnicode_AsEncodedString(text.ptr(), "utf-8", errors))) {
      return {PyBytes_AS_STRING(bytes.ptr()),
              static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
    }
    PyErr_Clear();
  }
  return {};
}

void note_value(detail::ArgumentNote& note, nb::handle value) { note.add_value(text_of(value)); }

std::string path_to_leaf(const Node* tree, std::size_t leaf) {
  std::vector<std::pair<const Node*, std::uint32_t>> way;  // Each parent, and which child.
  for (const Node* node = tree;; ++node) {
    if (node->kind == Node::Kind::Leaf && leaf-- == 0) break;
    if (node->children > 0) {
      way.emplace_back(node, 0);
      continue;
    }
    while (++way.back().second == way.back().first->children) way.pop_back();
  }
  std::string path;
  for (const auto& [parent, child] : way) path += step_to(*parent, child);
  return path;
}

void bind_sources(nb::module_& module) {
  hidden_folders = nb::list().release().ptr();
  module.def("hide_frames",
             [](const nb::str& folder) { nb::borrow<nb::list>(hidden_folders).append(folder); });
  module.def("set_source", [](const nb::str& file, std::uint32_t line) {
    detail::set_source({bytes_of(file), line});
  });
  module.def("users_line", [] {
    std::pair<std::string, std::uint32_t> found;
    current_line(&found, [](void* context, std::string_view file, std::uint32_t line) {
      *static_cast<decltype(found)*>(context) = {std::string(file), line};
    });
    const auto size = static_cast<Py_ssize_t>(found.first.size());
    return nb::make_tuple(owned(PyUnicode_DecodeUTF8(found.first.data(), size, "surrogateescape")),
                          found.second);
  });
}

}  // namespace hotfuse::python
