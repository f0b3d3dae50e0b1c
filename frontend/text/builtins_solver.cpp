// The built-ins that are loops written in the library: cumsum, solve and those of ode.hpp.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "hotfuse/linalg.hpp"
#include "hotfuse/ode.hpp"
#include "hotfuse/ops.hpp"

namespace hotfuse::text {
namespace {

ode::Field field_of(const Call& call) {
  return [&call, &field = call.function("field")](const Array& t, const Array& y) {
    return to_array(call.name(), call.interpreter().call(field, {{t, y}}));
  };
}

Value solution_value(const ode::Solution& solution) {
  return Value::record({"ys", "status", "steps"}, {solution.ys, solution.status, solution.steps});
}

void add_adaptive(Builtins& table, std::string_view name, decltype(&ode::tsit5) solver) {
  table.add(name, "field, y0, saveat, rtol=, atol=, max_steps=, first_step=, largest_step=",
            [solver](Call& c) {
              const ode::Options usual;
              const ode::Options options{c.array("rtol", usual.rtol), c.array("atol", usual.atol),
                                         c.optional_integer("max_steps").value_or(usual.max_steps),
                                         c.optional_array("first_step"),
                                         c.optional_array("largest_step")};
              return solution_value(solver(field_of(c), c.array("y0"), c.array("saveat"), options));
            });
}

}  // namespace

void add_solver_builtins(Builtins& table) {
  table.add("cumsum", "x, axis=, dtype=", [](Call& c) {
    return cumsum(c.array("x"), c.optional_integer("axis"), c.dtype());
  });
  table.add("solve", "a, b", [](Call& c) { return solve(c.array("a"), c.array("b")); });
  table.add("ode.rk4", "field, y0, saveat, steps=", [](Call& c) {
    return solution_value(ode::rk4(field_of(c), c.array("y0"), c.array("saveat"),
                                   c.optional_integer("steps").value_or(1)));
  });
  add_adaptive(table, "ode.tsit5", ode::tsit5);
  add_adaptive(table, "ode.rodas4", ode::rodas4);
}

}  // namespace hotfuse::text
