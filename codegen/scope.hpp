// A point in a stage's loop nest: which loops are open, where each access stands, and which values
// of the stage's scalar program are known. Each value is emitted in the outermost scope that has
// all the axes it depends on, so no back end needs a pass to hoist it.
//
// A scope is copied when a loop opens and dropped when it closes, and with it goes all that was
// emitted inside.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "codegen/builder.hpp"
#include "ir/kernel.hpp"

namespace hotfuse::codegen {

/// Where a tile is. All are uniform; the indices are int64.
struct Tile {
  Value arguments;  ///< A pointer to the stage's own.
  Value scratch;
  Value thread;
  Value group;
  Value is_first;             ///< Whether it is the first tile of its group.
  std::vector<Value> start;   ///< Its index on each parallel axis.
  Value size;                 ///< Along the tiled axis.
  std::vector<Value> rounds;  ///< Of the loops around the stage.
  Value record;
  /// All the program's stages, if they run in turn on a CPU.
  std::span<const ir::Stage> stages;
};

/// A word of the stage that is running on `tile`.
Value value_of(const Builder& builder, const Tile& tile, ir::Word word);

/// One of the copies of the body that a step of the loops does at once.
struct Copy {
  std::uint32_t jam = 0;
  std::uint32_t vector = 0;
};

/// An axis has at least two points, and an array at most 2^48.
using AxisSet = std::bitset<128>;

/// What all the scopes of one stage share.
struct StageCode {
  StageCode(const Builder& builder, const ir::Stage& stage, const Tile& tile);

  const Builder& builder;
  const ir::Stage& stage;
  ir::ScalarProgram body;  ///< In machine ops.
  /// Of the ports, then the guards, then the sinks.
  struct Track {
    const ir::Affine* affine = nullptr;  ///< Null for a port that has no index.
    std::optional<DType> element;        ///< Set if it is an address.
    std::vector<Value> strides;
    std::vector<Value>
        byte_strides;  ///< Only for a GPU's addresses, which it cannot scale for free.
    AxisSet axes;
    bool is_padded = false;
    std::optional<Value> ahead;
    Value row_stride{};  ///< If it has a choice of rows, as is `row_count`.
    Value row_count{};
  };
  std::vector<Track> tracks;
  std::vector<Value> origins;  ///< Where each track stands at the tile's first point.
  std::vector<Value> guard_extents;
  std::vector<AxisSet> depends;  ///< For each instruction.
  std::vector<bool> is_common;   ///< Whether it is needed outside rare paths.

  /// The first result of the body that a sink takes.
  [[nodiscard]] std::size_t first_result(std::size_t sink) const;
  [[nodiscard]] std::size_t guard_track(std::size_t guard) const {
    return stage.ports.size() + guard;
  }
  [[nodiscard]] std::size_t sink_track(std::size_t sink) const {
    return guard_track(stage.guards.size()) + sink;
  }
};

class Scope {
 public:
  explicit Scope(const StageCode& code);

  /// Inside a loop over an ordinary axis. An outer axis has no loop, and needs no index.
  [[nodiscard]] Scope at(std::size_t axis, std::optional<Value> index) const;
  /// Inside the loop over the jammed axis, with an index for each copy, or for the first if they
  /// fit.
  [[nodiscard]] Scope at_jam(std::span<const Value> indices) const;
  /// Inside the loop of whole steps along the lane axis. `is_aligned` says that `runs_are_aligned`.
  [[nodiscard]] Scope at_step(Value index, bool is_aligned) const;
  /// Inside the tail of the lane axis. `count` is the hint that `Lanes` has.
  [[nodiscard]] Scope at_tail(Value index, Value mask, std::optional<Value> count) const;

  /// On a GPU: whether each lane can take its elements of a whole step with one access, for every
  /// contiguous tensor, at every point inside this scope.
  [[nodiscard]] Value runs_are_aligned() const;

  [[nodiscard]] std::vector<Copy> copies() const;
  [[nodiscard]] std::optional<Value> mask() const { return mask_; }

  /// A result of the scalar program, once every loop is open.
  [[nodiscard]] Value result(std::size_t number, Copy copy) const;

  /// Writes a result to a sink, for every copy.
  void store(std::size_t sink, std::size_t number) const;

  /// The same for a Scatter.
  void scatter(std::size_t sink, std::size_t number) const;

  /// Where a track stands.
  [[nodiscard]] Value cursor(std::size_t track, Copy copy) const;

  /// Where a sink writes, and where its lanes are.
  [[nodiscard]] std::pair<Value, Lanes> destination(std::size_t sink, Copy copy) const;

 private:
  void move(std::size_t axis, std::span<const Value> indices);
  void emit_known();
  void emit_plain(std::size_t number);
  void emit_rare(std::size_t number);
  [[nodiscard]] std::vector<Copy> copies_of(const AxisSet& axes) const;
  [[nodiscard]] std::size_t slot(std::size_t instruction, Copy copy) const;
  [[nodiscard]] Value get(ir::ValueId id, Copy copy) const;

  void fetch_ahead(std::size_t track, Copy copy) const;
  [[nodiscard]] bool is_run(std::size_t track) const;
  [[nodiscard]] Value index_value(std::size_t track, Copy copy) const;
  [[nodiscard]] Lanes lanes_of(std::size_t track) const;
  [[nodiscard]] std::optional<Value> inside(const ir::Port& port, Copy copy) const;
  [[nodiscard]] Value read(std::size_t port, Copy copy) const;
  [[nodiscard]] Value load(Value pointer, DType dtype, Lanes lanes,
                           std::optional<Value> guard) const;
  [[nodiscard]] Value gather(std::size_t port, Value row, Copy copy) const;

  const StageCode* code_;
  AxisSet open_;
  std::uint32_t jam_ = 1;
  std::uint32_t vectors_ = 1;
  std::uint32_t spacing_ = 1;  ///< Elements from one lane to the next.
  bool is_aligned_ = false;
  std::optional<Value> mask_;
  std::optional<Value> count_;
  std::vector<Value> cursors_;  ///< For each track, and each copy along the jammed axis.
  std::vector<bool> known_;     ///< For each instruction.
  std::vector<Value> values_;   ///< For each instruction and copy.
};

}  // namespace hotfuse::codegen
