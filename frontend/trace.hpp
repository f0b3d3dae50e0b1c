// From functions on Arrays to graphs, for the parts of the front end that need the graph itself.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "hotfuse/autodiff.hpp"
#include "ir/plan.hpp"

namespace hotfuse::frontend {

struct ArrayType {
  DType dtype = DType::Float32;
  ir::IntVector shape;
  bool weak = false;  ///< Only for a 0-d float64, int64, uint64 or bool.
};

ArrayType type_of(const Array& x);

/// How the array `x`, which is not a tracer, is held. It is not marked as donated.
ir::InputLayout layout_of(const Array& x);

/// A weak integer input that the function uses in a narrower dtype, which its value must fit.
struct Narrowing {
  std::size_t input = 0;
  DType dtype = DType::Int64;
  std::string_view operation;
};

struct Traced {
  /// Its inputs are the declared ones, and then `captured`. It may hold markers, which `simplify`
  /// removes, and its custom rules can no longer be called.
  ir::Graph graph;
  std::vector<Array> captured;
  std::vector<ArrayType> outputs;
  std::vector<Narrowing> narrowings;
};

/// Calls `function` on tracers of the given types. Numbers become constants, and other arrays that
/// it uses become further inputs. It is independent of any trace that this thread is in.
Traced trace(std::span<const ArrayType> inputs, const detail::FlatFunction& function,
             ir::Graph::Label label = {});

/// The nodes that this thread traces from now on come from this line, or with line 0, from wherever
/// the host says. Outside a trace it does nothing.
void set_location(std::string_view file, std::uint32_t line);

/// One node with no promotion or broadcasting, as `Graph::add` takes it. Outside a trace it runs
/// at once.
Array primitive(ir::Op op, std::span<const Array> operands, ir::Ints attributes = {},
                std::optional<DType> dtype = {});

/// A 0-d array with exactly these bits, which a trace holds as a constant.
Array constant(DType dtype, Bits bits);

/// A dense array whose `elements` the caller fills before anything else uses it.
struct Blank {
  Array array;
  std::span<std::byte> elements;
};

Blank allocate(std::string_view operation, DType dtype, ir::Ints shape);

}  // namespace hotfuse::frontend
