// The graph that a thread is building. There is one for all nested transforms: an inner jit is
// inlined, and a derivative is more nodes in the same graph. A call outside any trace opens a short
// one, and runs it at once.
#pragma once

#include <initializer_list>
#include <map>
#include <utility>

#include "frontend/calls/placement.hpp"
#include "frontend/record.hpp"
#include "frontend/trace.hpp"
#include "runtime/fp_mode.hpp"
#include "support/log.hpp"

namespace hotfuse::frontend {

/// Keeps the host and the making of a graph or a plan apart. Constants are folded alike and trap
/// nothing, whatever the host's floating-point mode, and its log callback runs afterwards.
class HostScreen {
  HeldWarnings warnings_;
  runtime::FpMode mode_{false};
};

/// From its construction to its destruction, it is the thread's current trace.
class Trace : HostScreen {
 public:
  /// What the numbers that the function uses become. A graph that is built at every call takes them
  /// as inputs, so that its plan serves any values.
  enum class Numbers : std::uint8_t { Constants, Inputs };

  explicit Trace(Numbers numbers);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static bool is_open();
  static Trace& current();
  /// Whether `record` is a tracer of the current trace.
  static bool owns(const Record& record);
  static bool fixes_new_numbers();

  /// A tracer for a new input, whose value the owner of the trace supplies.
  Array declare(const ArrayType& type);

  /// The node of `x`, cast to `dtype` if given. An array with elements is captured. An integer
  /// number that does not fit an integer dtype is an error.
  ir::NodeId node(std::string_view operation, const Array& x, std::optional<DType> dtype = {});
  ir::NodeVector nodes(std::string_view operation, std::span<const Array> arrays);

  /// `node`, stretched to `shape` by NumPy's rule.
  ir::NodeId broadcast(ir::NodeId node, ir::Ints shape);

  Array wrap(ir::NodeId node, bool weak = false) const;

  ir::Graph graph;
  /// For each input of the graph: what was captured, or nothing if it was declared.
  std::vector<Array> sources;
  Placement placement;  ///< Of what was captured.
  std::vector<Narrowing> narrowings;
  bool fixing_numbers = false;
  int open_derivatives = 0;

 private:
  ir::NodeId capture(std::string_view operation, const Array& x, const Array& value);

  /// An array that was captured, kept so that no other takes the address of its record.
  struct Capture {
    Array array;
    ir::NodeId node;
  };

  std::map<std::pair<const Record*, DType>, Capture> captures_;
  std::uint64_t id_;
  Numbers numbers_;
  Trace* outer_;
};

/// `primitive`, for operands that are written out.
inline Array primitive(ir::Op op, std::initializer_list<Array> operands, ir::Ints attributes = {},
                       std::optional<DType> dtype = {}) {
  return primitive(op, std::span(operands), attributes, dtype);
}

}  // namespace hotfuse::frontend
