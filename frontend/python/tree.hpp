// Trees of Python objects, taken apart and put together. Lists, tuples, named tuples, dicts and
// None are known here, and hotfuse/_nodes.py knows the other kinds.
#pragma once

#include "convert.hpp"

namespace hotfuse::python {

struct Node {
  enum class Kind : std::uint8_t { Leaf, None, List, Tuple, NamedTuple, Dict, Custom };

  Kind kind = Kind::Leaf;
  std::uint32_t children = 0;
  /// A named tuple's class, a dict's keys in order, or what `join` needs for a custom node.
  nb::object detail = {};
};

/// Turns a tree that holds itself, or is too deep for the stack, into a RecursionError.
class Descent {
 public:
  Descent() {
    if (Py_EnterRecursiveCall(" in a tree") != 0) throw nb::python_error();
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { Py_LeaveRecursiveCall(); }
};

/// The nodes of some trees, each before its children.
using Nodes = std::vector<Node>;

/// Appends the nodes and the leaves of `tree`.
void flatten(nb::handle tree, Nodes& nodes, std::vector<nb::object>& leaves,
             nb::handle is_leaf = {});

/// Builds one tree after another. `next_leaf` is asked for each leaf in turn.
class Builder {
 public:
  Builder(const Nodes& nodes, std::function<nb::object()> next_leaf)
      : node_(nodes.data()), next_leaf_(std::move(next_leaf)) {}

  nb::object build();

 private:
  const Node* node_;
  std::function<nb::object()> next_leaf_;
};

/// A Python object that owns `nodes`, which are those of one tree.
nb::object make_structure(Nodes nodes);
const Nodes& nodes_of(nb::handle structure);

}  // namespace hotfuse::python
