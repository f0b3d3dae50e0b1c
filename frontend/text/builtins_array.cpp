// The built-ins of array.hpp, elementwise.hpp and ops.hpp.
#include <limits>
#include <numbers>

#include "frontend/ops/named_functions.hpp"
#include "frontend/text/builtins.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

DType required_dtype(const Call& call) {
  if (!call.has("dtype")) call.refuse("dtype", "a dtype such as float32");
  return *call.dtype();
}

/// As numpy.pad takes them: a width, a pair, or a pair for each axis.
std::vector<Padding> paddings(const Call& call) {
  const auto pair_of = [&](const Value& widths) -> Padding {
    const Values* ends = widths.as_list();
    const Value& before = ends != nullptr && ends->size() == 2 ? ends->front() : widths;
    const Value& after = ends != nullptr && ends->size() == 2 ? ends->back() : widths;
    if (before.as<std::int64_t>() == nullptr || after.as<std::int64_t>() == nullptr) {
      call.refuse("pad_width", "an integer, a pair of them, or a pair for each axis");
    }
    return {before.integer(), after.integer()};
  };
  const Values* items = call.value("pad_width").as_list();
  if (items == nullptr || (!items->empty() && items->front().as_list() == nullptr)) {
    return {pair_of(call.value("pad_width"))};
  }
  std::vector<Padding> widths;
  for (const Value& item : *items) widths.push_back(pair_of(item));
  return widths;
}

void add_constants(Builtins& table) {
  for (int i = 0; i < kDTypeCount; ++i) {
    table.add_value(name(static_cast<DType>(i)), static_cast<DType>(i));
  }
  table.add_value("e", std::numbers::e);
  table.add_value("pi", std::numbers::pi);
  table.add_value("inf", std::numeric_limits<double>::infinity());
  table.add_value("nan", std::numeric_limits<double>::quiet_NaN());
  table.add_value("newaxis", Value());
}

void add_makers(Builtins& table) {
  table.add("asarray", "x, dtype=", [](Call& c) {
    return asarray(to_array(c.name(), c.value("x"), c.dtype()));
  });
  for (const auto& [name, make] : {std::pair{"zeros", &zeros}, {"ones", &ones}}) {
    table.add(name, "shape, dtype=", [make = make](Call& c) {
      return make(c.shape(), c.dtype().value_or(float32));
    });
  }
  for (const auto& [name, make] :
       {std::pair{"zeros_like", &zeros_like}, {"ones_like", &ones_like}}) {
    table.add(name, "x, dtype=", [make = make](Call& c) { return make(c.array("x"), c.dtype()); });
  }
  table.add("full", "shape, fill_value, dtype=", [](Call& c) {
    return full(c.shape(), c.array("fill_value"), c.dtype());
  });
  table.add("full_like", "x, fill_value, dtype=", [](Call& c) {
    return full_like(c.array("x"), c.array("fill_value"), c.dtype());
  });
  table.add("arange", "start, stop=, step=, dtype=", [](Call& c) {
    return arange(c.has("stop") ? c.array("start") : Array(0), c.array("stop", c.array("start")),
                  c.array("step", 1), c.dtype());
  });
  table.add("linspace", "start, stop, num, dtype=, endpoint=", [](Call& c) {
    return linspace(c.real("start"), c.real("stop"), c.integer("num"), c.dtype().value_or(float32),
                    c.flag("endpoint", true));
  });
  table.add("eye", "n_rows, n_cols=, k=, dtype=", [](Call& c) {
    return eye(c.integer("n_rows"), c.optional_integer("n_cols"),
               c.optional_integer("k").value_or(0), c.dtype().value_or(float32));
  });
}

void add_elementwise(Builtins& table) {
  for (const auto& row : frontend::kUnaryFunctions) table.add(row.name, row.function);
  for (const auto& row : frontend::kBinaryFunctions) table.add(row.name, row.function);
  table.add("astype", "x, dtype", [](Call& c) { return astype(c.array("x"), required_dtype(c)); });
  table.add("bitcast", "x, dtype", [](Call& c) {
    const Array operand = asarray(c.array("x"));
    return frontend::primitive(ir::Op::Bitcast, {&operand, 1}, {}, required_dtype(c));
  });
  table.add("where", "condition, x1, x2",
            [](Call& c) { return where(c.array("condition"), c.array("x1"), c.array("x2")); });
  table.add("clip", "x, min=, max=", [](Call& c) {
    return clip(c.array("x"), c.optional_array("min"), c.optional_array("max"));
  });
}

void add_reductions(Builtins& table) {
  for (const auto& [name, reduce] : {std::pair{"sum", &sum}, {"prod", &prod}}) {
    table.add(name, "x, axis=, keepdims=, dtype=", [reduce = reduce](Call& c) {
      return reduce(c.array("x"), c.axes(), c.flag("keepdims"), c.dtype());
    });
  }
  for (const auto& [name, reduce] : {std::pair{"mean", &mean},
                                     {"max", &max},
                                     {"min", &min},
                                     {"any", &any},
                                     {"all", &all},
                                     {"count_nonzero", &count_nonzero}}) {
    table.add(name, "x, axis=, keepdims=", [reduce = reduce](Call& c) {
      return reduce(c.array("x"), c.axes(), c.flag("keepdims"));
    });
  }
  for (const auto& [name, reduce] : {std::pair{"var", &var}, {"std", &hotfuse::std}}) {
    table.add(name, "x, axis=, keepdims=, correction=", [reduce = reduce](Call& c) {
      return reduce(c.array("x"), c.axes(), c.flag("keepdims"), c.real("correction", 0));
    });
  }
  for (const auto& [name, reduce] : {std::pair{"argmax", &argmax}, {"argmin", &argmin}}) {
    table.add(name, "x, axis=, keepdims=", [reduce = reduce](Call& c) {
      return reduce(c.array("x"), c.optional_integer("axis"), c.flag("keepdims"));
    });
  }
}

void add_layout(Builtins& table) {
  table.add("reshape", "x, shape", [](Call& c) { return reshape(c.array("x"), c.shape()); });
  table.add("broadcast_to", "x, shape",
            [](Call& c) { return broadcast_to(c.array("x"), c.shape()); });
  table.add("permute_dims", "x, axes",
            [](Call& c) { return permute_dims(c.array("x"), c.shape("axes")); });
  table.add("transpose",
            "x, axes=", [](Call& c) { return transpose(c.array("x"), c.axes("axes")); });
  table.add("squeeze", "x, axis=", [](Call& c) { return squeeze(c.array("x"), c.axes()); });
  table.add("flip", "x, axis=", [](Call& c) { return flip(c.array("x"), c.axes()); });
  table.add("expand_dims", "x, axis=", [](Call& c) {
    return expand_dims(c.array("x"), c.optional_integer("axis").value_or(0));
  });
  for (const auto& [name, join] : {std::pair{"concat", &concat}, {"stack", &stack}}) {
    table.add(name, "arrays, axis=", [join = join](Call& c) {
      return join(c.arrays("arrays"), c.optional_integer("axis").value_or(0));
    });
  }
  table.add("pad", "x, pad_width, constant_values=", [](Call& c) {
    return pad(c.array("x"), paddings(c), c.array("constant_values", 0));
  });
  table.add("roll", "x, shift, axis=", [](Call& c) {
    return roll(c.array("x"), c.shape("shift"), c.axes());
  });
}

Value list_of(const std::vector<Array>& arrays) {
  return Value::list({arrays.begin(), arrays.end()});
}

/// The arguments that came by position.
std::vector<Array> operands_of(const Call& call, const Values& given) {
  std::vector<Array> arrays;
  for (const Value& each : given) arrays.push_back(to_array(call.name(), each));
  return arrays;
}

/// Its one parameter comes after any number of vectors, which no signature can say.
Value make_grid(Call& call) {
  const Value options = Value::function(make_function(call.name(), "indexing=", {}));
  const Call named(call.interpreter(), options, {.keywords = call.rest().keywords});
  const bool swaps = named.choice("indexing", {"xy", "ij"}) == 0;
  return list_of(meshgrid(operands_of(call, call.rest().positional),
                          swaps ? Indexing::Cartesian : Indexing::Matrix));
}

void add_arrangements(Builtins& table) {
  table.add("moveaxis", "x, source, destination", [](Call& c) {
    return moveaxis(c.array("x"), c.shape("source"), c.shape("destination"));
  });
  table.add("unstack", "x, axis=", [](Call& c) {
    const Array x = c.array("x");
    const std::int64_t axis = c.optional_integer("axis").value_or(0);
    // A broadcast axis may be far longer than any list.
    if (axis >= -x.ndim() && axis < x.ndim() && std::cmp_greater(x.shape(axis), kMaxValueSize)) {
      fail(ErrorKind::Limit, "unstack: {} slices are past the limit of {} items", x.shape(axis),
           kMaxValueSize);
    }
    return list_of(unstack(x, axis));
  });
  table.add("broadcast_arrays", "...",
            [](Call& c) { return list_of(broadcast_arrays(operands_of(c, c.positional_rest()))); });
  table.add("meshgrid", "...", make_grid);
  table.add("tile", "x, repetitions",
            [](Call& c) { return tile(c.array("x"), c.shape("repetitions")); });
  table.add("repeat", "x, repeats, axis=", [](Call& c) {
    return repeat(c.array("x"), c.integer("repeats"), c.optional_integer("axis"));
  });
  for (const auto& [name, keep] : {std::pair{"tril", &tril}, {"triu", &triu}}) {
    table.add(name, "x, k=", [keep = keep](Call& c) {
      return keep(c.array("x"), c.optional_integer("k").value_or(0));
    });
  }
  table.add("diff", "x, axis=, n=", [](Call& c) {
    return diff(c.array("x"), c.optional_integer("axis").value_or(-1),
                c.optional_integer("n").value_or(1));
  });
}

/// As numpy.tensordot takes them: how many, or a list for each operand.
std::pair<Shape, Shape> summed_axes(const Call& call) {
  if (const Values* both = call.value("axes").as_list()) {
    if (both->size() != 2) call.refuse("axes", "a count, or the axes of each of the two arrays");
    return {call.shape_in("axes", both->front()), call.shape_in("axes", both->back())};
  }
  const std::int64_t count = call.optional_integer("axes").value_or(2);
  if (count < 0 || std::cmp_greater(count, Shape::kMaxRank)) call.refuse("axes", "a count of axes");
  std::pair<Shape, Shape> axes;
  for (std::int64_t i = 0; i < count; ++i) {
    axes.first.push_back(i - count);
    axes.second.push_back(i);
  }
  return axes;
}

void add_products(Builtins& table) {
  table.add("tensordot", "x1, x2, axes=", [](Call& c) {
    const auto [first, second] = summed_axes(c);
    return tensordot(c.array("x1"), c.array("x2"), first, second);
  });
  table.add("vecdot", "x1, x2, axis=", [](Call& c) {
    return vecdot(c.array("x1"), c.array("x2"), c.optional_integer("axis").value_or(-1));
  });
}

void add_indexing(Builtins& table) {
  table.add("take", "x, indices, axis=", [](Call& c) {
    return take(c.array("x"), c.array("indices"), c.optional_integer("axis"));
  });
  table.add("take_along_axis", "x, indices, axis=", [](Call& c) {
    return take_along_axis(c.array("x"), c.array("indices"),
                           c.optional_integer("axis").value_or(-1));
  });
  for (const auto& [name, put] :
       {std::pair{"scatter_add", &scatter_add}, {"scatter_set", &scatter_set}}) {
    table.add(name, "x, indices, values, axis=", [put = put](Call& c) {
      return put(c.array("x"), c.array("indices"), c.array("values"),
                 c.optional_integer("axis").value_or(0));
    });
  }
  table.add("graph.gather", "x, indices", [](Call& c) {
    return frontend::primitive(ir::Op::Gather, std::array{c.array("x"), c.array("indices")});
  });
  table.add("graph.scatter", "x, indices, rows, mode=", [](Call& c) {
    const std::int64_t mode =
        c.choice("mode", {"add", "set"}) == 0 ? ir::kScatterAdd : ir::kScatterSet;
    return frontend::primitive(ir::Op::Scatter,
                               std::array{c.array("x"), c.array("indices"), c.array("rows")},
                               std::array{mode});
  });
}

}  // namespace

void add_array_builtins(Builtins& table) {
  add_constants(table);
  add_makers(table);
  add_elementwise(table);
  add_reductions(table);
  add_layout(table);
  add_arrangements(table);
  add_products(table);
  add_indexing(table);
}

}  // namespace hotfuse::text
