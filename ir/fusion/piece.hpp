// A piece is one loop nest that writes one buffer: a root of the graph, with all that is inlined
// into it, and its views turned into strides. Pieces are what fusion groups into tile programs.
#pragma once

#include <optional>
#include <vector>

#include "ir/fusion/budget.hpp"
#include "ir/fusion/indexing.hpp"
#include "ir/kernel.hpp"
#include "ir/machine.hpp"
#include "ir/plan.hpp"

namespace hotfuse::ir {

enum class BufferId : std::uint32_t {};
constexpr std::size_t index(BufferId id) { return static_cast<std::size_t>(id); }

/// An input, or a dense array that pieces write. It may end up in registers or scratch alone.
struct Buffer {
  NodeId node{};
  DType dtype = DType::Float32;
  std::int64_t size = 0;               ///< In elements.
  Reason reason;                       ///< Why it was not inlined.
  std::vector<std::uint32_t> writers;  ///< Pieces.

  [[nodiscard]] std::int64_t item_bytes() const {
    return static_cast<std::int64_t>(itemsize(dtype));
  }
  [[nodiscard]] std::int64_t bytes() const { return size * item_bytes(); }
};

/// Holds where 0 <= index < extent.
struct Bound {
  Linear index;
  std::int64_t extent = 0;

  bool operator==(const Bound&) const = default;
};

/// A Port, with numbers. For a Scalar, the base of `at` holds the bits.
struct Read {
  Port::Kind kind = Port::Kind::Load;
  DType dtype = DType::Float32;
  BufferId buffer{};
  Linear at;
  std::vector<Bound> guards;
  bool is_uniform = false;  ///< Whether it feeds 0-d arithmetic.

  bool operator==(const Read&) const = default;
  [[nodiscard]] bool is_load() const { return kind == Port::Kind::Load; }
};

struct Piece {
  enum class Role : std::uint8_t {
    Plain,
    Part,      ///< It writes some of an assembled array.
    Partials,  ///< It reduces across tiles, into one copy of its result for each group.
    Finish,    ///< It combines those copies, which lie along its first axis.
  };

  NodeId node{};
  Role role = Role::Plain;
  IntVector extents;  ///< None is 1.
  std::vector<bool> reduced;
  std::vector<bool> parallel;  ///< The axes that may be cut into tiles.
  std::vector<Read> reads;     ///< The inputs of `body`.
  ScalarProgram body;
  Sink::Kind kind = Sink::Kind::Store;
  Op combiner = Op::Add;
  BufferId target{};
  Linear write;
  int cost = 0;                    ///< Of one point.
  std::vector<BufferId> after;     ///< Buffers that it does not read, and yet must wait for.
  std::optional<GemmLaunch> gemm;  ///< Set if a library does it. The addresses are offsets.

  [[nodiscard]] std::int64_t size() const { return element_count(extents); }

  /// Calls `visit` on each function of the loop counters.
  template <class Visit>
  void each_linear(Visit visit) {
    visit(write);
    for (Read& read : reads) {
      visit(read.at);
      for (Bound& guard : read.guards) visit(guard.index);
    }
  }
};

/// How many groups a Finish piece is taken to have until its partials are scheduled.
constexpr std::int64_t kAssumedGroups = 64;

struct Pieces {
  std::vector<Buffer> buffers;  ///< Those of the inputs come first.
  std::vector<Piece> pieces;    ///< Each after those that it reads from.
  std::vector<BufferId> outputs;

  Buffer& operator[](BufferId id) { return buffers[index(id)]; }
  const Buffer& operator[](BufferId id) const { return buffers[index(id)]; }
};

/// Cuts a simplified graph into pieces that together compute its outputs.
Pieces cut_into_pieces(const Graph& graph, std::span<const InputLayout> inputs,
                       const Machine& machine);

}  // namespace hotfuse::ir
