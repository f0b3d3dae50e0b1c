// A whole program, from its declarations to its results. A program is one script, read from the top
// for each purpose; what a purpose does not need is dead code that the simplifier drops.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "frontend/text/syntax.hpp"
#include "hotfuse/text.hpp"

namespace hotfuse::text {

/// An array that goes into a program or comes out of it.
struct Port {
  enum class From : std::uint8_t { Caller, Program, Chance };

  std::string name;
  Kind role = Kind::Input;  ///< Input, Data, State or Output.
  From from = From::Program;
  Array array;
  Offset declared = 0;  ///< Where an input or a state is.
};

struct Request {
  enum class Purpose : std::uint8_t {
    Initialize,  ///< Only the inputs and the initial state.
    Measure,     ///< Only their types.
    Step,        ///< Everything. An input with no value is an error.
  };

  Purpose purpose = Purpose::Step;
  NamedArrays given;
  std::uint64_t seed = 0;
  /// If set, it may turn a given array into one of the dtype and rank that the program wants.
  std::function<Array(const std::string& name, const Array& array, DType dtype, std::int64_t rank)>
      adapt;
  /// It stops once it has declared this many.
  std::size_t declarations = SIZE_MAX;
};

struct Evaluation {
  std::vector<Port> inputs;  ///< The state too, all in the order of their declarations.
  std::vector<Port> outputs;
  std::vector<Port> next;  ///< In the order of the state in `inputs`.
};

std::shared_ptr<const Syntax> load_syntax(const std::string& path);

/// Adds to the trace that this thread is in, which must exist.
Evaluation evaluate(const std::shared_ptr<const Syntax>& syntax, const Request& request);

/// The same, but outside a trace it computes what the request is for.
Evaluation compute(const std::shared_ptr<const Syntax>& syntax, const Request& request);

}  // namespace hotfuse::text
