// The one table of built-in names. Each row hands its arguments to the C++ API and computes nothing
// itself. A program's own names hide these, so adding a row breaks no program.
#pragma once

#include <map>

#include "frontend/text/call.hpp"

namespace hotfuse::text {

class Builtins {
 public:
  /// A name such as "nn.relu" goes into the record `nn`. The signature is `make_function`'s.
  void add(std::string_view name, std::string_view signature, std::function<Value(Call&)> body);
  void add(std::string_view name, Array (*function)(const Array&));
  void add(std::string_view name, Array (*function)(const Array&, const Array&));
  void add_value(std::string_view name, Value value);

  [[nodiscard]] const std::map<std::string_view, Value>& rows() const { return rows_; }

 private:
  std::map<std::string_view, Value> rows_;
};

void add_array_builtins(Builtins& table);
void add_list_builtins(Builtins& table);
void add_derivative_builtins(Builtins& table);
void add_control_builtins(Builtins& table);
void add_nn_builtins(Builtins& table);
void add_optim_builtins(Builtins& table);
void add_init_builtins(Builtins& table);
void add_random_builtins(Builtins& table);
void add_solver_builtins(Builtins& table);

/// Null if there is none.
const Value* find_builtin(std::string_view name);
std::vector<std::string_view> builtin_names();

/// What an input is when nothing gives it a value.
Array random_input(Interpreter& interpreter, DType dtype, const Shape& shape);

}  // namespace hotfuse::text
