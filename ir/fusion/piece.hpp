// A piece is one loop nest that writes one buffer: a root of the graph, with all that is inlined
// into it, and its views turned into strides. Pieces are what fusion groups into tile programs.
#pragma once

#include <memory>
#include <optional>
#include <set>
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
  std::uint32_t depth = 0;             ///< How many loops make it anew in each round.
  bool is_reassigned = false;          ///< Whether an element is written in more than one round.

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

/// A loop whose body is a plan of its own.
struct NestedPlan {
  /// Memory of the outer plan, from this many bytes into a buffer.
  struct Block {
    BufferId buffer{};
    std::int64_t offset = 0;
  };

  Plan body;
  std::vector<Block> blocks;  ///< For each of the body's, the arena included.
  std::size_t carried = 0;    ///< How many of them, from the first, it updates.
  std::int64_t rounds = 0;
  std::optional<BufferId> condition;
};

struct Piece {
  enum class Role : std::uint8_t {
    Plain,
    Part,      ///< It writes some of an assembled array.
    Partials,  ///< It reduces across tiles, into one copy of its result for each group.
    Finish,    ///< It combines those copies, which lie along its first axis.
    // These two steer a loop. If they reduce, each tile does so for itself.
    Trips,  ///< The pieces that follow, as long as they are deeper, run this many rounds.
    Test,   ///< The loop around it ends here unless this holds.
  };

  NodeId node{};
  NodeVector computed;  ///< The nodes of the function's own graph that it computes, in any order.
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

  std::shared_ptr<const NestedPlan> nested;  ///< Set if it stands for one. Its target is the arena.

  /// The pieces of one Loop, with those that go into and out of it, have one number, which is not
  /// 0. They are in one tile program.
  std::uint32_t unit = 0;
  std::uint32_t depth = 0;   ///< How many loops it is inside.
  std::int64_t rounds = 1;   ///< About how often those run it.
  bool is_reversed = false;  ///< For Trips.

  [[nodiscard]] std::int64_t size() const { return element_count(extents); }
  [[nodiscard]] bool steers() const { return role == Role::Trips || role == Role::Test; }
  /// Whether it is a product of two matrices, and so has rows that it can be run by.
  [[nodiscard]] bool multiplies_matrices() const;
  /// The buffers that it writes.
  [[nodiscard]] std::vector<BufferId> targets() const;

  /// Makes loop `order[i]` its loop i.
  void reorder(std::span<const std::size_t> order);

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
  std::set<std::int64_t> widths;  ///< The graph's `input_widths`.

  Buffer& operator[](BufferId id) { return buffers[index(id)]; }
  const Buffer& operator[](BufferId id) const { return buffers[index(id)]; }

  BufferId add(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(buffers.size() - 1);
  }
};

/// The extents that may be built into code: the last of several axes of an input, up to
/// `kLongestFitted`. No batch or trip count is among them, unless it happens to be equal to one.
std::set<std::int64_t> input_widths(const Graph& graph);

/// Cuts a simplified graph into pieces that together compute its outputs. The first `carried`
/// outputs get buffers of their own, even those that are inputs.
Pieces cut_into_pieces(const Graph& graph, std::span<const InputLayout> inputs,
                       const Machine& machine, std::size_t carried = 0);

/// Adds a piece after the others, as a writer of its targets.
void append(Pieces& all, Piece piece);

/// A piece that copies a dense array of this shape.
Piece copying_piece(const Pieces& all, BufferId from, BufferId to, Ints shape);

/// A read, with its counters narrowed to where its guards hold, as far as a guard is about one axis
/// whose stride is below `stride`. The counters then start from the first such point.
Linear within_guards(const Linear& at, std::span<const Bound> guards, std::int64_t stride,
                     IntVector& extents);

}  // namespace hotfuse::ir
