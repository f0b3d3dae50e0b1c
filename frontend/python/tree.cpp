#include "tree.hpp"

#include <algorithm>

#include "dlpack.hpp"

namespace hotfuse::python {
namespace {

using Kind = Node::Kind;

/// A list that is shared counts each time, so a small object can be a tree of any size.
constexpr std::size_t kMaxNodes = 10'000'000;

struct Structure {
  Nodes nodes;
};

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

bool is_named_tuple(nb::handle object) {
  static const nb::handle fields = PyUnicode_InternFromString("_fields");
  return PyTuple_Check(object.ptr()) && nb::type_lookup(object.type(), fields).is_valid();
}

/// The top of a tree, and a tuple of its children.
struct Split {
  Split(Kind kind, nb::object items, nb::object detail = {})
      : node{kind, static_cast<std::uint32_t>(PyTuple_GET_SIZE(items.ptr())), std::move(detail)},
        children(std::move(items)) {}
  explicit Split(Kind kind) : node{kind} {}

  [[nodiscard]] nb::handle child(std::uint32_t i) const {
    return PyTuple_GET_ITEM(children.ptr(), i);
  }

  Node node;
  nb::object children;
};

Split split_dict(nb::handle dict) {
  const nb::object keys = checked(PyDict_Keys(dict.ptr()));
  if (PyList_Sort(keys.ptr()) != 0) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "the keys of a dict in a tree must be sortable");
  }
  nb::object values = checked(PyTuple_New(PyList_GET_SIZE(keys.ptr())));
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(keys.ptr()); ++i) {
    nb::object value = checked(PyObject_GetItem(dict.ptr(), PyList_GET_ITEM(keys.ptr(), i)));
    PyTuple_SET_ITEM(values.ptr(), i, value.release().ptr());
  }
  return {Kind::Dict, std::move(values), checked(PyList_AsTuple(keys.ptr()))};
}

Split split(nb::handle tree) {
  PyObject* const object = tree.ptr();
  if (Py_TYPE(object) == array_type) return Split(Kind::Leaf);
  if (PyTuple_CheckExact(object)) return {Kind::Tuple, nb::borrow(tree)};
  if (PyList_CheckExact(object)) return {Kind::List, checked(PyList_AsTuple(object))};
  if (PyDict_CheckExact(object)) return split_dict(tree);
  if (tree.is_none()) return Split(Kind::None);
  if (is_named_tuple(tree)) return {Kind::NamedTuple, nb::borrow(tree), nb::borrow(tree.type())};
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) ||
      PyObject_CheckBuffer(object) != 0 || exchange_api(tree) != nullptr) {
    return Split(Kind::Leaf);
  }
  static constinit nb::handle split_custom;
  if (!split_custom) split_custom = import_attribute("hotfuse._nodes", "split");
  const nb::object parts = call(split_custom, tree);
  if (parts.is_none()) return Split(Kind::Leaf);
  const nb::object children = parts[0];
  return {Kind::Custom, checked(PySequence_Tuple(children.ptr())), parts[1]};
}

/// With a null item for each child. Going by way of a plain tuple would triple a named one's cost.
PyObject* blank_sequence(const Node& node) {
  if (node.kind == Kind::List) return PyList_New(node.children);
  if (node.kind != Kind::NamedTuple) return PyTuple_New(node.children);
  auto* const type = reinterpret_cast<PyTypeObject*>(node.detail.ptr());
  PyObject* const tuple = type->tp_alloc(type, node.children);
#if PY_VERSION_HEX >= 0x030E0000
  if (tuple != nullptr) reinterpret_cast<PyTupleObject*>(tuple)->ob_hash = -1;
#endif
  return tuple;
}

bool same(const Node& a, const Node& b) {
  return a.kind == b.kind && a.children == b.children && (!a.detail || a.detail.equal(b.detail));
}

/// Appends what `tree` has in the place of each leaf of the tree at `next`, if it begins alike.
bool match(const Node*& next, nb::handle tree, nb::list& parts) {
  const Node& node = *next++;
  if (node.kind == Kind::Leaf) {
    parts.append(tree);
    return true;
  }
  const Split top = split(tree);
  if (!same(node, top.node)) return false;
  for (std::uint32_t i = 0; i < node.children; ++i) {
    if (!match(next, top.child(i), parts)) return false;
  }
  return true;
}

std::size_t leaf_count(const Structure& structure) {
  return static_cast<std::size_t>(std::ranges::count(structure.nodes, Kind::Leaf, &Node::kind));
}

nb::object unflatten(const Structure& structure, nb::handle given) {
  const nb::tuple leaves(given);
  if (leaves.size() != leaf_count(structure)) {
    raise(PyExc_ValueError, "unflatten: the tree has " + std::to_string(leaf_count(structure)) +
                                " leaves, but " + std::to_string(leaves.size()) + " were given");
  }
  std::size_t next = 0;
  return Builder(structure.nodes, [&]() -> nb::object { return leaves[next++]; }).build();
}

nb::object flatten_one(nb::handle tree, nb::handle is_leaf) {
  Nodes nodes;
  std::vector<nb::object> leaves;
  flatten(tree, nodes, leaves, is_leaf.is_none() ? nb::handle() : is_leaf);
  nb::list list;
  for (const nb::object& leaf : leaves) list.append(leaf);
  return to_tuple(list, make_structure(std::move(nodes)));
}

}  // namespace

void flatten(nb::handle tree, Nodes& nodes, std::vector<nb::object>& leaves, nb::handle is_leaf) {
  Split top = is_leaf && as_bool(call(is_leaf, tree)) ? Split(Kind::Leaf) : split(tree);
  const std::uint32_t count = top.node.children;
  if (top.node.kind == Kind::Leaf) leaves.push_back(nb::borrow(tree));
  nodes.push_back(std::move(top.node));
  if (count == 0) return;
  if (nodes.size() + count > kMaxNodes) {
    raise(PyExc_ValueError,
          "the tree is past the limit of " + std::to_string(kMaxNodes) + " items");
  }
  const Descent descent;
  for (std::uint32_t i = 0; i < count; ++i) flatten(top.child(i), nodes, leaves, is_leaf);
}

nb::object Builder::build() {
  const Node& node = *node_++;
  if (node.kind == Kind::Leaf) return next_leaf_();
  if (node.kind == Kind::None) return nb::none();
  if (node.kind == Kind::Dict) {
    nb::dict dict;
    for (const nb::handle key : nb::borrow<nb::tuple>(node.detail)) dict[key] = build();
    return dict;
  }
  nb::object items = checked(blank_sequence(node));
  for (std::uint32_t i = 0; i < node.children; ++i) {
    PyObject* const child = build().release().ptr();
    PySequence_Fast_ITEMS(items.ptr())[i] = child;
  }
  if (node.kind != Kind::Custom) return items;
  static constinit nb::handle join;
  if (!join) join = import_attribute("hotfuse._nodes", "join");
  return call(join, node.detail, items);
}

nb::object make_structure(Nodes nodes) { return nb::cast(Structure{std::move(nodes)}); }

const Nodes& nodes_of(nb::handle structure) { return nb::inst_ptr<Structure>(structure)->nodes; }

void bind_tree(nb::module_& module) {
  nb::class_<Structure>(module, "Structure", nb::is_final(), "A tree without its leaves.")
      .def_prop_ro("num_leaves", leaf_count, "How many leaves it has.")
      .def("unflatten", unflatten, "The tree with these leaves.")
      .def(
          "_match",
          [](const Structure& self, nb::handle tree) -> nb::object {
            const Node* next = self.nodes.data();
            nb::list parts;
            if (!match(next, tree, parts)) return nb::none();
            return parts;
          },
          nb::arg().none())
      .def(
          "__eq__",
          [](const Structure& a, const Structure& b) {
            return std::ranges::equal(a.nodes, b.nodes, same);
          },
          nb::is_operator())
      .def("__hash__", [](const Structure& self) {
        std::uint32_t hash = 0;
        for (const Node& node : self.nodes) {
          hash = (31 * hash) + (8 * node.children) + static_cast<std::uint32_t>(node.kind);
        }
        return hash;
      });
  define(module, "flatten", flatten_one);
}

}  // namespace hotfuse::python
