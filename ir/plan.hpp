// A Plan is plain data: the launches that compute a graph, and the memory that they use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.hpp"
#include "ir/kernel.hpp"

namespace hotfuse::ir {

/// Whether an input's memory receives the output with its own number. Such inputs come first, are
/// donated, and are as many as the outputs.
enum class Destination : std::uint8_t {
  None,
  Direct,  ///< It is written as soon as nothing needs it.
  Last,    ///< It is written after all else, since it overlaps another input.
};

/// How the caller holds an input.
struct InputLayout {
  IntVector strides;     ///< In elements, for each axis. Empty means row-major and dense.
  bool donated = false;  ///< The plan may overwrite it. Only a destination may have strides.

  /// A 0-d input whose bits, zero-extended, stand where its block's address would. So a host's
  /// scalar reaches a GPU with no copy. It is not donated, and never passed through as an output.
  bool by_value = false;
  Destination destination = Destination::None;

  bool operator==(const InputLayout&) const = default;
};

/// A place in a call's memory. The blocks of a call are its inputs, then one for each of
/// `Plan::allocations`, and last the arena.
struct Address {
  std::uint32_t block = 0;
  std::int64_t offset = 0;  ///< In bytes.
};

/// A word of `Plan::words` that a call sets to an address. On a GPU the word after it is that
/// address's slot.
struct Patch {
  std::size_t word = 0;
  Address address;
};

struct KernelLaunch {
  std::uint32_t kernel = 0;    ///< Into `Plan::kernels`.
  std::size_t first_word = 0;  ///< Where its records begin in `Plan::words`.
  std::size_t record_words = 0;
  std::size_t records = 0;
  std::size_t first_patch = 0;  ///< Where the patches of its records begin in `Plan::patches`.
  std::size_t patches = 0;
  std::int64_t scratch_bytes = 0;
  std::int64_t groups = 0;  ///< Of all its records.
  std::int64_t work = 0;    ///< About how many element operations it does.
};

/// A library product c = a @ b, for each index of the batch axes. c is dense.
struct GemmLaunch {
  struct Operand {
    Address address;
    bool transposed = false;   ///< Whether it is stored column-major.
    std::int64_t leading = 0;  ///< Elements from one stored row to the next.
    IntVector batch_strides;   ///< In elements.
  };

  DType dtype = DType::Float32;
  IntVector batch;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Operand a;
  Operand b;
  Address c;
};

/// A loop whose body needs several launches. It is not counted as a launch itself.
struct Repeat {
  std::size_t launches = 0;  ///< How many of those that follow are its body. Loops nest.
  std::int64_t rounds = 0;   ///< The most.
  /// A bool that the host reads before each round. The loop ends when it is false.
  std::optional<Address> condition;
};

using Launch = std::variant<KernelLaunch, GemmLaunch, Repeat>;

/// An array that goes from one launch to another through memory.
struct Cut {
  NodeId node;
  std::string_view reason;
};

/// The memory that a launch must touch: each element once, however often it is used.
struct Traffic {
  std::int64_t bytes_read = 0;
  std::int64_t bytes_written = 0;
};

/// Where a launch came from. None of it is in a cache key.
struct Origin : Traffic {
  std::string name;               ///< Such as "step: matmul, sum, tanh".
  std::vector<Location> sources;  ///< The user's lines, each once.

  /// The simplified graph, or inside a Repeat that of one round. Unless the plan was asked to keep
  /// it, it is null and `nodes` and `reads` are empty.
  std::shared_ptr<const Graph> graph;
  NodeVector nodes;       ///< Those that it computes, ascending. A Loop stands for its body too.
  NodeVector reads;       ///< The nodes whose values it reads from memory.
  NodeVector results;     ///< The nodes whose values it writes to memory.
  std::vector<Cut> cuts;  ///< Why it was not fused with the launches whose results it reads.
};

struct Plan {
  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
  std::vector<Origin> origins;  ///< For each launch.
  std::vector<std::int64_t> words;
  std::vector<Patch> patches;
  std::vector<std::int64_t> allocations;   ///< Bytes in each new block that outlives the call.
  std::vector<std::uint32_t> overwritten;  ///< The donated inputs that the plan writes to.
  std::int64_t arena_bytes = 0;
  std::int64_t scratch_bytes = 0;  ///< The most that one tile needs.
  /// The block that holds each output. An output that is an input keeps that input's strides;
  /// every other one is dense. Several outputs may share a block.
  std::vector<std::uint32_t> outputs;
};

/// Every block, arena offset and scratch offset is a multiple of this.
constexpr std::int64_t kAlignment = 64;

}  // namespace hotfuse::ir
