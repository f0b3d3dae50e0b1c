// The class Array. hotfuse/_methods.py adds the methods that are not on the path of a steady step.
#include "convert.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"

namespace hotfuse::python {
namespace {

struct Operator {
  const char* name;
  const char* reflected;
  const char* operation;
  Array (*function)(const Array&, const Array&);
};

const Operator kOperators[] = {
    {"__add__", "__radd__", "add", add},
    {"__sub__", "__rsub__", "subtract", subtract},
    {"__mul__", "__rmul__", "multiply", multiply},
    {"__truediv__", "__rtruediv__", "divide", divide},
    {"__floordiv__", "__rfloordiv__", "floor_divide", floor_divide},
    {"__mod__", "__rmod__", "remainder", hotfuse::remainder},
    {"__pow__", "__rpow__", "pow", hotfuse::pow},
    {"__matmul__", "__rmatmul__", "matmul", matmul},
    {"__and__", "__rand__", "bitwise_and", bitwise_and},
    {"__or__", "__ror__", "bitwise_or", bitwise_or},
    {"__xor__", "__rxor__", "bitwise_xor", bitwise_xor},
    {"__lshift__", "__rlshift__", "bitwise_left_shift", bitwise_left_shift},
    {"__rshift__", "__rrshift__", "bitwise_right_shift", bitwise_right_shift},
    {"__eq__", nullptr, "equal", equal},
    {"__ne__", nullptr, "not_equal", not_equal},
    {"__lt__", nullptr, "less", less},
    {"__le__", nullptr, "less_equal", less_equal},
    {"__gt__", nullptr, "greater", greater},
    {"__ge__", nullptr, "greater_equal", greater_equal},
};

/// False for an object that should get its own turn at an operator.
bool is_operand(nb::handle object) {
  PyObject* const other = object.ptr();
  if (is_array(object) || PyFloat_Check(other) || PyLong_Check(other) || PyComplex_Check(other) ||
      is_list(object)) {
    return true;
  }
  return nb::hasattr(object, "__dlpack__") || nb::hasattr(object, "__array__");
}

Array operand_beside(const Array& x, nb::handle object, const char* operation) {
  const bool is_wide = is_list(object) && names_float64(x);
  return is_wide ? as_wide_array(object, operation) : as_array(object, operation);
}

/// Throws, in the name of `operation`, unless `x` has elements.
void require_elements(const Array& x, const std::string& operation) {
  try {
    static_cast<void>(x.data());
  } catch (const Error& error) {
    const std::string message = error.what();
    throw Error(error.kind(), operation + message.substr(message.find(':')));
  }
}

bool is_float(DType dtype) { return dtype >= float16; }

nb::object item(const Array& x, const char* operation) {
  require_elements(x, operation);
  if (x.size() != 1) {
    const bool is_test = std::string_view(operation) == "bool";
    throw Error(
        is_test || std::string_view(operation) == "item" ? ErrorKind::Value : ErrorKind::Type,
        std::string(operation) + ": " + type_string(x) + " does not have one element" +
            (is_test ? "; reduce it with `any` or `all`" : ""));
  }
  if (x.dtype() == bool_) return to_python(x.item<bool>());
  if (x.dtype() == uint64) return to_python(x.item<std::uint64_t>());
  return is_float(x.dtype()) ? to_python(x.item<double>()) : to_python(x.item<std::int64_t>());
}

/// Clamped, as Python's own slices are.
std::optional<std::int64_t> slice_bound(nb::handle bound) {
  if (bound.is_none()) return std::nullopt;
  const Py_ssize_t value = PyNumber_AsSsize_t(bound.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

/// Nothing for an item that basic indexing does not take.
std::optional<Index> basic_index(nb::handle item) {
  PyObject* const object = item.ptr();
  if (PySlice_Check(object)) {
    const auto& slice = *reinterpret_cast<PySliceObject*>(object);
    return Slice(slice_bound(slice.start), slice_bound(slice.stop),
                 slice_bound(slice.step).value_or(1));
  }
  if (item.is_none()) return newaxis;
  if (object == Py_Ellipsis) return ellipsis;
  if (PyIndex_Check(object) == 0 || PyBool_Check(object) || PySequence_Check(object) != 0)
    return {};
  return *slice_bound(item);
}

/// Returns `use(indices)`, or nothing if `key` holds an array.
template <class Use>
std::optional<Array> with_basic_indices(nb::handle key, const Use& use) {
  if (!PyTuple_Check(key.ptr())) {
    const std::optional<Index> only = basic_index(key);
    return only ? std::optional(use(*only)) : std::nullopt;
  }
  std::vector<Index> items;
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) {
    const std::optional<Index> index = basic_index(item);
    if (!index) return std::nullopt;
    items.push_back(*index);
  }
  return use(items);
}

// Another thread may assign to `self` while a launch has released the GIL, so these copy it.

nb::object get_item(Array self, nb::handle key) {
  if (auto view = with_basic_indices(key, [&](const Indices& at) { return self[at]; })) {
    return to_python(*std::move(view));
  }
  static constinit nb::handle gather;
  if (!gather) gather = import_attribute("hotfuse._indexing", "gather");
  return call(gather, self, key);
}

void set_item(Array& self, nb::handle key, nb::handle given) {
  // It would happen once, while tracing, however often that function ran.
  if (Tracing::is_captured(self)) {
    throw Error(ErrorKind::State,
                "index: a traced function cannot assign to an array from outside it; return "
                "`x.at[i].set(v)` instead, and in a loop make x part of the carry");
  }
  const Loans loans;
  const Array x = self;
  static constinit nb::handle assigned;
  if (!assigned) assigned = import_attribute("hotfuse._convert", "assigned");
  const Array value = is_list(given) ? as_array(call(assigned, given, x.dtype()), "index")
                                     : as_array(given, "index");
  std::optional<Array> updated =
      with_basic_indices(key, [&](const Indices& at) { return slice_update(x, at, value); });
  static constinit nb::handle scatter;
  if (!scatter) scatter = import_attribute("hotfuse._indexing", "scatter");
  if (!updated) updated = as_array(call(scatter, x, key, value), "index");
  Loans::repay(*updated);
  self = *std::move(updated);
}

void bind_operators(nb::class_<Array>& type) {
  for (const Operator& each : kOperators) {
    for (const bool reflects : {false, true}) {
      if (reflects && each.reflected == nullptr) continue;
      const auto apply = [&each, reflects](Array self, nb::handle object) {
        if (!is_operand(object)) return nb::borrow(Py_NotImplemented);
        const Array other = operand_beside(self, object, each.operation);
        return to_python(reflects ? each.function(other, self) : each.function(self, other));
      };
      type.def(reflects ? each.reflected : each.name, apply, nb::is_operator());
    }
  }
  using Unary = std::pair<const char*, Array (*)(const Array&)>;
  for (const Unary& each : {Unary("__neg__", negative), Unary("__pos__", positive),
                            Unary("__abs__", hotfuse::abs), Unary("__invert__", bitwise_invert)}) {
    type.def(each.first,
             [function = each.second](Array self) { return to_python(function(self)); });
  }
  type.attr("__hash__") = nb::none();
}

}  // namespace

void bind_array(nb::module_& module) {
  nb::class_<Array> type(
      module, "Array", nb::is_final(), nb::pooled(1024),
      "An n-dimensional array, which is a value: nothing changes its elements.\n\n"
      "Make one with `asarray`, `zeros` and the like.");
  array_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  bind_operators(type);

  const auto property = [&](const char* name, nb::object (*get)(const Array&), const char* doc) {
    type.def_prop_ro(name, [get](Array self) { return get(self); }, doc);
  };
  property(
      "dtype",
      [](const Array& x) {
        return to_python(x.is_weak() && x.dtype() == float64 ? float32 : x.dtype());
      },
      "The type of the elements.");
  property("shape", [](const Array& x) { return to_python(x.shape()); }, "Each axis's extent.");
  property("ndim", [](const Array& x) { return to_python(x.ndim()); }, "The number of axes.");
  property("size", [](const Array& x) { return to_python(x.size()); }, "The number of elements.");
  property(
      "weak_type", [](const Array& x) { return to_python(x.is_weak()); },
      "Whether it came from Python numbers alone, and so takes the dtype of an array it meets.");
  property(
      "device",
      [](const Array& x) -> nb::object {
        return is_traced(x) ? nb::none() : to_python(to_string(x.device()));
      },
      "Where the elements are: 'cpu', 'cuda:N' or 'hip:N'. None while it is traced.");
  property("T", [](const Array& x) { return to_python(x.T()); }, "A view with the axes reversed.");
  property(
      "mT", [](const Array& x) { return to_python(x.mT()); },
      "A view with the last two axes swapped.");

  const auto method = [&](const char* name, nb::object (*get)(const Array&), const char* doc = "") {
    type.def(name, [get](Array self) { return get(self); }, doc);
  };
  method("item", [](const Array& x) { return item(x, "item"); }, "The only element, as a number.");
  method("__bool__", [](const Array& x) { return to_python(as_bool(item(x, "bool"))); });
  method("__float__", [](const Array& x) { return to_python(as_double(item(x, "float"))); });
  method("__int__", [](const Array& x) -> nb::object { return nb::int_(item(x, "int")); });
  method("__index__", [](const Array& x) {
    if (is_float(x.dtype()) || x.dtype() == bool_ || x.ndim() != 0) {
      throw Error(ErrorKind::Type, "index: " + type_string(x) + " is not one integer");
    }
    if (is_traced(x)) {
      throw Error(ErrorKind::State,
                  "index: this integer is traced, so it cannot decide a shape or a Python loop; "
                  "list it in static_argnums, or use `x[i + arange(n)]` for a slice and `scan` for "
                  "a loop");
    }
    return item(x, "index");
  });
  method("__len__", [](const Array& x) {
    if (x.ndim() == 0) throw Error(ErrorKind::Type, "len: " + type_string(x) + " has no axes");
    return to_python(x.shape(0));
  });
  type.def(
      "block_until_ready",
      [](nb::handle self) {
        as_array(self, "block_until_ready").block_until_ready();
        return nb::borrow(self);
      },
      "Returns the array once its elements exist. On the CPU they always do.");
  type.def("__getitem__", get_item, nb::arg().none());
  type.def("__setitem__", set_item, nb::arg().none(), nb::arg().none());

  define(
      module, "require_elements",
      +[](const Array& x, const std::string& operation) { require_elements(x, operation); });
  define<kViews>(
      module, "as_array",
      +[](nb::handle x, const std::string& operation) { return as_array(x, operation.c_str()); });
  define(module, "to_string", +[](const Array& x) { return to_string(x); });
}

}  // namespace hotfuse::python
