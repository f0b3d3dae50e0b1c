// A stage's scalar program as a list of calls to prebuilt loops, each over a block of points that
// lie along one axis. Values have numbers in a table of Operands, and registers to live in.
#pragma once

#include <vector>

#include "ir/scalar.hpp"
#include "runtime/interpreter/loops.hpp"
#include "runtime/interpreter/nest.hpp"

namespace hotfuse::runtime::interpreter {

struct Step {
  enum class Kind : std::uint8_t {
    Map,
    Load,
    Gather,  ///< Its first operand is the row.
    Scalar,
    Index,
    Inside,
    /// Unless its first operand holds somewhere, it skips `number` steps, and makes their result,
    /// its second operand, the same as its third.
    Rare,
  };

  Kind kind = Kind::Map;
  bool may_borrow = false;  ///< Whether a Load's value may stay in the memory that it comes from.
  bool is_bool = false;
  std::uint8_t bytes = 0;    ///< Of an element of the result.
  std::uint32_t number = 0;  ///< Of the port.
  std::uint32_t result = 0;
  std::array<std::uint32_t, 3> operands{};
  std::uint32_t place = 0;  ///< Of the result's register, in bytes.
  /// One more than the number of the chain that begins here, which can stand in for its steps.
  std::uint32_t chain = 0;
  ir::Op op{};
  DType from{};  ///< What a Map's last operand has in a register.
  std::uint8_t arity = 0;
  MapLoop map = nullptr;
  CopyLoop load = nullptr;
};

/// Consecutive Maps as links.
struct Chain {
  std::vector<Link> links;
  std::vector<std::uint32_t> inputs;  ///< The values that it takes from earlier steps.
  std::vector<std::uint32_t> kept;  ///< Its steps whose results are stored, counted from its first.
  std::size_t steps = 0;
};

class Routine {
 public:
  /// Room for the widest chunk.
  struct alignas(64) Chunk {
    std::array<std::byte, kChunk * 8> bytes;
  };

  /// The number of the value that an Input stands for where there are no ports.
  static constexpr std::uint32_t kGiven = 0;

  /// `program` has machine ops. With a `stage`, its inputs are that stage's ports.
  Routine(const ir::ScalarProgram& program, const ir::Stage* stage, const Tracks* tracks);
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  ~Routine() = default;

  /// The most points of a block, a multiple of kChunk, such that the registers stay in the cache.
  [[nodiscard]] std::int64_t block() const { return block_; }
  /// The memory that an Evaluation needs, a multiple of 64.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t steps() const { return steps_.size() - fixed_steps_; }

 private:
  friend class Evaluation;
  friend class RoutineBuilder;

  const ir::Stage* stage_;
  const Tracks* tracks_;
  std::vector<Chunk> constants_;
  std::vector<Operand> first_values_;  ///< The given one, and then the constants.
  std::vector<Step> steps_;
  std::vector<Chain> chains_;
  const Loops& loops_ = loops();
  std::size_t fixed_steps_ = 0;  ///< Those at the start, which are the same throughout a tile.
  std::vector<std::uint32_t> results_;
  std::int64_t block_ = 0;
  std::size_t bytes_ = 0;
};

/// A routine at work on one tile.
class Evaluation {
 public:
  /// Computes all that is the same throughout the tile.
  Evaluation(const Routine& routine, const Nest& nest, const Tile& tile, std::byte* memory);

  /// At `count` points along `axis`, from where the nest stands.
  void run(std::size_t axis, std::int64_t count) const {
    run(std::span(routine_.steps_).subspan(routine_.fixed_steps_), axis, count);
  }

  void give(Operand value) const { values_[Routine::kGiven] = value; }
  [[nodiscard]] const Operand& result(std::size_t number) const {
    return values_[routine_.results_[number]];
  }

 private:
  /// Points [first, end) of a block.
  struct Range {
    std::int64_t first;
    std::int64_t end;
  };

  void run(std::span<const Step> steps, std::size_t axis, std::int64_t count) const;
  /// Runs the chain that begins at `first` if it suits this block, and says how many steps it did.
  [[nodiscard]] std::size_t try_chain(const Step& first, std::int64_t chunks) const;
  [[nodiscard]] Range guarded(const Step& step, std::size_t axis, std::int64_t count) const;
  [[nodiscard]] Operand load(const Step& step, std::size_t axis, std::int64_t count, Range range,
                             std::int64_t offset) const;
  [[nodiscard]] Operand gather(const Step& step, std::size_t axis, std::int64_t count) const;
  [[nodiscard]] Operand index(const Step& step, std::size_t axis, std::int64_t count) const;
  [[nodiscard]] Operand inside(const Step& step, std::size_t axis, std::int64_t count) const;

  const Routine& routine_;
  const Nest& nest_;
  const Tile& tile_;
  std::byte* memory_;
  Operand* values_;
};

constexpr std::int64_t chunks_of(std::int64_t count) { return (count + kChunk - 1) / kChunk; }

constexpr std::size_t in_lines(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

/// What a register holds for a value with these bits.
constexpr Bits register_bits(DType dtype, Bits bits) {
  return dtype == DType::Bool && bits != 0 ? 0xffff'ffff : bits;
}

}  // namespace hotfuse::runtime::interpreter
