// The call of a jitted function. With lists, tuples and dicts of arrays and numbers, one that finds
// its plan runs no Python code.
#include "hotfuse/jit.hpp"

#include <algorithm>

#include "hotfuse/plan_key.hpp"
#include "sources.hpp"
#include "tree.hpp"

namespace hotfuse::python {
namespace {

using Words = std::vector<std::int64_t>;

/// Some of a function's parameters, by position and by name.
struct Parameters {
  Parameters(nb::handle given_positions, nb::handle given_names)
      : positions(as<Words>(given_positions, "jit")), names(given_names) {}

  Words positions;  ///< A negative one counts from the last that a call gives.
  nb::frozenset names;
};

/// How the user knows a function.
struct Label {
  explicit Label(const nb::tuple& given)
      : name(bytes_of(given[0])),
        file(bytes_of(given[1])),
        line(nb::cast<std::uint32_t>(given[2])) {
    for (const nb::handle each : nb::tuple(given[3])) parameters.push_back(bytes_of(each));
  }

  std::string name;
  std::string file;
  std::uint32_t line;
  std::vector<std::string> parameters;  ///< The first positional ones.
};

/// One argument of a call.
struct Argument {
  [[nodiscard]] bool is_among(const Parameters& parameters, std::int64_t positional) const {
    if (name) return parameters.names.contains(name);
    return std::ranges::any_of(parameters.positions, [&](std::int64_t each) {
      return each == position || each == position - positional;
    });
  }

  nb::object value;
  nb::object name = {};  ///< Null unless it was given by keyword.
  std::int64_t position = -1;
  bool is_static = false;
  bool is_donated = false;
  std::size_t first_node = 0;  ///< Among the call's.
};

/// A call's arguments, taken apart. The donated come first, since JitCall knows them by position.
struct Flattened {
  std::vector<Argument> arguments;
  std::int64_t positional = 0;
  Nodes nodes;  ///< Of those that are not static.
  Arrays leaves;
  std::size_t donated_leaves = 0;
};

class Jitted {
 public:
  Jitted(nb::handle function, Parameters fixed, Parameters donated, Label label)
      : function_(nb::borrow(function)),
        static_(std::move(fixed)),
        donated_(std::move(donated)),
        label_(std::move(label)) {}

  nb::object operator()(nb::handle args, nb::handle kwargs) {
    const Loans loans;
    const Flattened flat = take_apart(args, kwargs);
    if (detail::is_tracing()) return call_inline(flat);

    if (PyDict_GET_SIZE(identities_.ptr()) > kMaxIdentities) forget();
    const std::shared_ptr<detail::JitCache> cache = cache_;
    const nb::object identities = identities_;
    detail::JitCall call(*cache);
    describe(flat, call.arguments());
    if (!call.find()) {
      // Their addresses are in the key.
      for (const Node& node : flat.nodes) {
        if (node.kind == Node::Kind::NamedTuple) identities[node.detail] = nb::none();
      }
      const auto on_tracers = [&](Leaves tracers) {
        auto [leaves, nodes] = invoke(flat, tracers);
        return detail::JitCall::Results{std::move(leaves), keep(make_structure(std::move(nodes)))};
      };
      call.trace(on_tracers, note_of(flat));
    }
    return rebuild(nodes_of(kept(call.result_structure())), call.run());
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    Py_VISIT(nb::inst_ptr<Jitted>(self)->function_.ptr());
    Py_VISIT(nb::inst_ptr<Jitted>(self)->identities_.ptr());
    return 0;
  }

  static int clear(PyObject* self) {
    if (nb::inst_ready(self)) nb::inst_ptr<Jitted>(self)->function_ = nb::none();
    return 0;
  }

 private:
  /// Far more than the plans that a function keeps.
  static constexpr Py_ssize_t kMaxIdentities = 4096;

  [[nodiscard]] std::shared_ptr<detail::JitCache> new_cache() const {
    return detail::make_jit_cache({.donate_argnums = {0}, .name = label_.name},
                                  {label_.file, label_.line});
  }

  void forget() {
    // Both at once, since dropping either may run Python code.
    const auto old =
        std::pair(std::exchange(cache_, new_cache()), std::exchange(identities_, nb::dict()));
  }

  [[nodiscard]] Flattened take_apart(nb::handle args, nb::handle kwargs) const {
    Flattened flat;
    flat.positional = PyTuple_GET_SIZE(args.ptr());
    flat.arguments.reserve(static_cast<std::size_t>(flat.positional));
    for (std::int64_t i = 0; i < flat.positional; ++i) {
      flat.arguments.push_back({nb::borrow(PyTuple_GET_ITEM(args.ptr(), i)), {}, i});
    }
    if (kwargs) {
      nb::list names = nb::borrow<nb::dict>(kwargs).keys();
      names.sort();
      for (const nb::handle name : names)
        flat.arguments.push_back({kwargs[name], nb::borrow(name)});
    }
    for (auto next = flat.arguments.begin(), at = next; at != flat.arguments.end(); ++at) {
      at->is_static = at->is_among(static_, flat.positional);
      at->is_donated = at->is_among(donated_, flat.positional);
      if (at->is_donated) std::rotate(next++, at, at + 1);
    }

    std::vector<nb::object> leaves;
    leaves.reserve(usual_nodes_);
    flat.nodes.reserve(usual_nodes_);
    for (Argument& argument : flat.arguments) {
      argument.first_node = flat.nodes.size();
      if (!argument.is_static) flatten(argument.value, flat.nodes, leaves);
      if (argument.is_donated) flat.donated_leaves = leaves.size();
    }
    usual_nodes_ = flat.nodes.size();
    flat.leaves.reserve(leaves.size());
    for (const nb::object& leaf : leaves) flat.leaves.push_back(as_array(leaf, "jit"));
    return flat;
  }

  void describe(const Flattened& flat, detail::JitCall::Arguments& key) {
    for (const Array& leaf : flat.leaves) key.leaves.push_back(&leaf);
    key.ends.insert(key.ends.end(), {flat.donated_leaves, flat.leaves.size()});
    Words& words = key.structure;
    words.push_back(std::ssize(flat.arguments));
    for (const Argument& argument : flat.arguments) {
      words.push_back((2 * argument.position) + (argument.is_static ? 1 : 0));
      if (argument.name) append_static(words, argument.name);
      if (argument.is_static) append_static(words, argument.value);
    }
    append_nodes(words, flat.nodes);
  }

  detail::CallNote note_of(const Flattened& flat) {
    detail::CallNote call{.path = [&flat](std::size_t argument, std::size_t leaf) {
      return path_to_leaf(&flat.nodes[flat.arguments[argument].first_node], leaf);
    }};
    for (std::size_t i = 0; i < flat.arguments.size(); ++i) {
      const Argument& argument = flat.arguments[i];
      const std::size_t end =
          i + 1 < flat.arguments.size() ? flat.arguments[i + 1].first_node : flat.nodes.size();
      const auto nodes = std::span(flat.nodes).first(end).subspan(argument.first_node);
      detail::ArgumentNote& note = call.arguments.emplace_back();
      note.name = name_of(argument);
      note.leaves =
          static_cast<std::size_t>(std::ranges::count(nodes, Node::Kind::Leaf, &Node::kind));
      note.is_static = argument.is_static;
      append_nodes(note.structure, nodes);
      for (const Node& node : nodes) {
        if (node.kind == Node::Kind::Custom) note_value(note, node.detail[2]);
      }
      if (!argument.is_static) continue;
      append_static(note.structure, argument.value);
      note_value(note, argument.value);
    }
    return call;
  }

  [[nodiscard]] std::string name_of(const Argument& argument) const {
    if (argument.name) return bytes_of(argument.name);
    const auto position = static_cast<std::size_t>(argument.position);
    if (position < label_.parameters.size()) return label_.parameters[position];
    return "argument " + std::to_string(position);
  }

  void append_nodes(Words& words, std::span<const Node> nodes) {
    for (const Node& node : nodes) {
      words.push_back((std::int64_t{node.children} << 8) | static_cast<std::int64_t>(node.kind));
      if (node.kind == Node::Kind::NamedTuple) {
        words.push_back(std::bit_cast<std::int64_t>(node.detail.ptr()));
      } else if (node.detail) {
        append_static(words, node.detail);
      }
    }
  }

  /// Values give the same words only if they are equal and of one type: 1, 1.0 and True differ.
  void append_static(Words& words, nb::handle value) {
    enum Tag : std::uint8_t { kFloat, kText, kTuple, kOther };
    PyObject* const object = value.ptr();
    if (PyFloat_CheckExact(object)) {
      words.insert(words.end(), {kFloat, std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(object))});
    } else if (PyUnicode_CheckExact(object) && PyUnicode_IS_COMPACT_ASCII(object)) {
      const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(object));
      words.push_back(kText);
      detail::append_text(words, {static_cast<const char*>(PyUnicode_DATA(object)), size});
    } else if (PyTuple_CheckExact(object)) {
      const Descent descent;
      words.insert(words.end(), {kTuple, PyTuple_GET_SIZE(object)});
      for (const nb::handle item : nb::borrow<nb::tuple>(value)) append_static(words, item);
    } else {
      words.insert(words.end(), {kOther, identity(value)});
    }
  }

  /// A number for the value, which no other ever gets.
  std::int64_t identity(nb::handle value) {
    const nb::object identities = identities_;
    const nb::object key = to_tuple(value.type(), value);
    const nb::object fresh = to_python(next_identity_++);
    const nb::handle number = entering_python(
        [&] { return PyDict_SetDefault(identities.ptr(), key.ptr(), fresh.ptr()); });
    if (number) return as_integer(number, "jit");
    nb::python_error cause;
    if (!cause.matches(PyExc_TypeError)) throw std::move(cause);
    nb::raise_from(cause, PyExc_TypeError, "jit: a static value must be hashable, but this is %s",
                   Py_TYPE(value.ptr())->tp_name);
  }

  /// Calls the function on these leaves, and takes its result apart.
  [[nodiscard]] std::pair<Arrays, Nodes> invoke(const Flattened& flat, Leaves leaves) const {
    const Tracing tracing;
    std::size_t next = 0;
    Builder builder(flat.nodes, [&] { return to_python(leaves[next++]); });
    nb::list args;
    for (std::int64_t i = 0; i < flat.positional; ++i) args.append(nb::none());
    const nb::dict kwargs;
    for (const Argument& argument : flat.arguments) {
      const nb::object value = argument.is_static ? argument.value : builder.build();
      if (argument.name) {
        kwargs[argument.name] = value;
      } else {
        args[static_cast<std::size_t>(argument.position)] = value;
      }
    }
    const nb::tuple positional(args);
    const nb::object result = nb::steal(entering_python(
        [&] { return PyObject_Call(function_.ptr(), positional.ptr(), kwargs.ptr()); }));
    if (!result) throw nb::python_error();

    std::pair<Arrays, Nodes> parts;
    std::vector<nb::object> objects;
    flatten(result, parts.second, objects);
    for (const nb::object& leaf : objects) parts.first.push_back(as_array(leaf, "jit's result"));
    return parts;
  }

  [[nodiscard]] nb::object call_inline(const Flattened& flat) const {
    auto [leaves, nodes] = invoke(flat, flat.leaves);
    return rebuild(nodes, leaves);
  }

  static nb::object rebuild(const Nodes& nodes, std::span<Array> leaves) {
    Array* next = leaves.data();
    return Builder(nodes, [&] { return to_python(std::move(*next++)); }).build();
  }

  nb::object function_;
  Parameters static_;
  Parameters donated_;
  Label label_;
  std::shared_ptr<detail::JitCache> cache_ = new_cache();
  /// The static values that the keys in `cache_` stand for.
  nb::object identities_ = nb::dict();
  std::int64_t next_identity_ = 0;
  mutable std::size_t usual_nodes_ = 0;
};

PyObject* call_jitted(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    if (!nb::inst_ready(self)) raise(PyExc_TypeError, "jit: the function was not initialised");
    return entering_python(
        [&] { return (*nb::inst_ptr<Jitted>(self))(args, kwargs).release().ptr(); });
  } catch (const std::exception&) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

void bind_jit(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_jitted)},
                                      {Py_tp_traverse, reinterpret_cast<void*>(Jitted::traverse)},
                                      {Py_tp_clear, reinterpret_cast<void*>(Jitted::clear)},
                                      {0, nullptr}};
  using nb::handle;
  nb::class_<Jitted>(module, "Jitted", nb::type_slots(slots))
      .def("__init__",
           [](Jitted* self, handle function, handle static_positions, handle static_names,
              handle donated_positions, handle donated_names, const nb::tuple& label) {
             new (self) Jitted(function, {static_positions, static_names},
                               {donated_positions, donated_names}, Label(label));
           });
}

}  // namespace hotfuse::python
