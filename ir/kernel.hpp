// The Kernel: what is compiled and cached. It holds no shape and no user's scalar. Those are
// arguments, in records of 8-byte words, so that one kernel serves many calls.
//
// A launch has a table of records, one for each set of tensors, and each record names one of the
// kernel's tile programs. A program's parallel axes are cut into tiles: one index of each outer
// axis and a range of the last. Its stages run in order on each tile, and pass values through
// tile-local scratch. Consecutive tiles form a group, which is one task on a CPU and one block on
// a GPU. The order of every operation is fixed here, never by the number of threads.
//
// A program with loops or with fused products takes its order from the record too, as a list of
// steps. Equal stages are then compiled once, however many layers or rounds use them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/scalar.hpp"

namespace hotfuse::ir {

/// The words at the start of every record. The extents of the parallel axes follow them, and then
/// the arguments of each stage in turn, or the steps.
enum RecordWord : std::uint8_t {
  kProgramWord,
  kFirstGroupWord,  ///< How many groups the earlier records of the launch have.
  kTileCountWord,
  kGroupTilesWord,  ///< Tiles in a group.
  kTileSizeWord,    ///< Indices of the tiled axis in a tile.
  kHeaderWords,
};

/// A step is the number of a stage and then its arguments. This number ends the list.
constexpr std::int64_t kEndOfSteps = -1;

/// The threads of a GPU block.
constexpr std::uint32_t kBlockThreads = 256;

/// The start of a block's scratch, through which its threads combine a reduction.
constexpr std::int64_t kExchangeBytes = std::int64_t{kBlockThreads} * 8;

/// A GPU kernel has this many 8-byte slots among its parameters, and slot 0 holds 0. An address in
/// a record is there two words, an offset and a slot, and means their sum. So records stay in
/// device memory unchanged while the addresses change from call to call.
constexpr std::size_t kSlots = 64;

/// A number that is built into the code, or read from the stage's arguments.
struct Word {
  bool is_argument = false;
  std::int64_t value = 0;  ///< The number, or which of the stage's arguments holds it.

  bool operator==(const Word&) const = default;
  [[nodiscard]] bool is(std::int64_t number) const { return !is_argument && value == number; }
};

/// base + the sum over a stage's axes of index * stride, and likewise over the rounds of its loops.
struct Affine {
  Word base;
  std::vector<Word> strides;
  std::vector<Word> rounds;  ///< From the outermost loop; those left out are 0.

  bool operator==(const Affine&) const = default;
};

/// Holds where 0 <= index < extent.
struct Guard {
  Affine index;
  Word extent;

  bool operator==(const Guard&) const = default;
};

enum class Space : std::uint8_t {
  Tensor,   ///< The base is an address.
  Scratch,  ///< The base is a byte offset, and the tiled axis counts from the start of the tile.
  Replica,  ///< Scratch that holds all of an array, whose parallel axes count as a tensor's do.
};

/// One of `count` rows, `stride` apart, by an index that the stage computes.
struct Choice {
  Word stride;
  Word count;

  bool operator==(const Choice&) const = default;
};

/// Where a stage reads or writes. Strides are in elements.
struct Access {
  Space space = Space::Tensor;
  Affine address;
  std::optional<Choice> choice;  ///< For a Gather's port, and a Scatter.
  bool is_padded = false;        ///< Whether the lanes past the end of their axis may do it too.
  std::optional<Word> ahead;     ///< How many elements on a later round will be, to fetch early.

  bool operator==(const Access&) const = default;
};

/// One input of a stage's scalar program.
struct Port {
  enum class Kind : std::uint8_t {
    Load,    ///< The element at `access`. Memory is not touched unless all of `guards` hold.
    Scalar,  ///< The bits of the access's base.
    Passed,  ///< The same, for an input passed by value: the base is held as an address is.
    Index,   ///< The access's address, as an int64.
    Inside,  ///< Whether all of `guards` hold.
  };

  Kind kind = Kind::Load;
  DType dtype = DType::Float32;
  Access access;
  std::vector<std::uint32_t> guards;  ///< Into the stage's guards.

  bool operator==(const Port&) const = default;
};

/// What becomes of a stage's values. A sink takes the next result of the scalar program, or the
/// next two if it is a Contract or a Scatter.
struct Sink {
  enum class Kind : std::uint8_t {
    Store,     ///< Written at each point.
    Reduce,    ///< Combined over the reduced axes, in the value's dtype, and then written.
    Contract,  ///< Reduce, of products, with a fused multiply-add.
    /// The first result goes to the row that the second chooses, at each point in order. It is
    /// added there, unless the combiner is Select.
    Scatter,
  };

  Kind kind = Kind::Store;
  Op combiner = Op::Add;
  DType dtype = DType::Float32;  ///< Of the memory.
  Access access;
  /// For a reduction across tiles: each group combines its tiles into a partial of its own, this
  /// many elements after the previous group's.
  std::optional<Word> group_stride;

  bool operator==(const Sink&) const = default;
  [[nodiscard]] bool accumulates() const { return kind == Kind::Reduce || kind == Kind::Contract; }
  [[nodiscard]] std::size_t results() const {
    return kind == Kind::Contract || kind == Kind::Scatter ? 2 : 1;
  }
};

struct Axis {
  Word extent;  ///< Unused for a parallel axis.
  bool reduced = false;

  bool operator==(const Axis&) const = default;
};

/// Steps of the innermost reduced loop in one block of a blocked sum.
constexpr std::int64_t kSumBlockSteps = 128;

/// How the float sums of a stage are kept accurate.
enum class Blocks : std::uint8_t {
  None,
  Narrow,  ///< They are taken in blocks, whose totals are added up in the same dtype.
  Wide,    ///< The totals are added up in float64.
};

/// A map, a reduction or a contraction: one loop nest over a tile. Kept axes are outside reduced
/// ones, and the lane axis is the innermost of its kind.
///
/// A reduction along the lanes keeps `unroll` vectors of accumulators; what is left after the last
/// whole step goes into the first, a vector at a time. They are combined in order, and then the
/// lanes by halves.
///
/// On a GPU the lanes are threads, and in a whole step each takes `unroll` neighbouring elements,
/// with one access. A block with more threads than lanes has several teams of them, which take
/// turns along another axis.
struct Stage {
  /// The last three are the steps that steer a loop, and have no axes. Their first argument is how
  /// many words on to jump, and their second is the offset of a value in scratch.
  enum class Kind : std::uint8_t {
    Nest,
    /// A copy by squares of `lanes`: read along the lane axis, and written along the jammed one.
    Transpose,
    Enter,  ///< Begins a loop of so many rounds, an int64. With none, it jumps.
    Test,   ///< Jumps unless a bool holds.
    Next,   ///< Jumps unless that was the last round.
  };

  Kind kind = Kind::Nest;
  std::uint32_t depth = 0;   ///< Of the loop that it steers.
  bool is_reversed = false;  ///< Whether that loop counts down.

  /// Whether it has none of the parallel axes, so that every tile does all of it.
  bool is_replicated = false;
  std::vector<Axis> axes;  ///< The program's parallel axes, and then the stage's inner ones.
  std::vector<Guard> guards;
  std::vector<Port> ports;
  ScalarProgram body;
  std::vector<Sink> sinks;
  std::uint32_t argument_count = 0;

  std::uint32_t lane_axis = 0;
  std::uint32_t lanes = 1;
  /// Vectors in one whole step along the lane axis. With 0 every vector is masked, as a tail is.
  std::uint32_t unroll = 1;
  /// For a contraction: `jam` indices of another kept axis share the loads of each step.
  std::uint32_t jam_axis = 0;
  std::uint32_t jam = 1;
  bool jam_fits = false;  ///< Whether that axis has at least `jam` indices.
  /// Whether there is no tail: whole steps end with the lane axis, or may pass its end.
  bool overruns = false;
  /// For a contraction whose lanes are kept: the terms go to this many accumulators in turn, which
  /// are then added in order. It divides the extent of the last reduced axis.
  std::uint32_t chains = 1;
  /// The jammed axis if there is one, and else a kept axis or the last reduced one.
  std::optional<std::uint32_t> team_axis;
  Blocks blocks = Blocks::None;

  bool operator==(const Stage&) const = default;
  [[nodiscard]] bool steers() const { return kind >= Kind::Enter; }
  /// A product has its stage to itself.
  [[nodiscard]] bool contracts() const {
    return !sinks.empty() && sinks[0].kind == Sink::Kind::Contract;
  }
};

struct TileProgram {
  std::uint32_t parallel_axes = 1;  ///< The last is the tiled one.
  std::vector<Stage> stages;
  /// The room that a record has for steps. With 0 there are none, and the stages run in turn.
  std::size_t step_words = 0;

  bool operator==(const TileProgram&) const = default;
  [[nodiscard]] std::size_t record_words() const;
};

struct Kernel {
  std::vector<TileProgram> programs;

  bool operator==(const Kernel&) const = default;
  /// The width of every record of a launch: that of the widest program.
  [[nodiscard]] std::size_t record_words() const;
};

/// Changes when compiled code and the runtime that calls it would no longer agree.
constexpr int kKernelAbi = 2;

/// Equal kernels, and only they, have equal bytes. Not a stored format.
std::string serialize(const Kernel& kernel);
std::string serialize(const TileProgram& program);
std::string serialize(const Stage& stage);
Kernel deserialize_kernel(std::string_view bytes);

/// A short identifier, of ASCII letters, digits and underscores, that says what the kernel does.
std::string kernel_name(const Kernel& kernel);

/// The tile programs as text, for people.
std::string format_kernel(const Kernel& kernel);

}  // namespace hotfuse::ir
