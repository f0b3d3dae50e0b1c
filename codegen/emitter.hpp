// What the lowering needs from a back end: structured code over uniform and varying values.
//
// On a CPU a varying value is a vector, with an element for each lane, and a uniform value is a
// scalar. On a GPU every value is a scalar in each thread, and the two differ only in how they are
// loaded and stored; threads may take different branches, but all of a block reach each exchange
// and each barrier together.
//
// A value may be used only inside the loop or branch that made it; variables carry values out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/op.hpp"

namespace hotfuse::codegen {

enum class Value : std::uint32_t {};
enum class Variable : std::uint32_t {};

/// The entry point on a CPU:
///   void (const int64_t* record, int64_t first_group, int64_t end_group, std::byte* scratch)
/// and on a GPU, with ir::kBlockThreads threads in a block and dynamic shared memory as scratch:
///   void (const int64_t* table, int64_t record_count, struct { uint64_t slot[ir::kSlots]; } slots)
struct Entry {
  Value records;  ///< A pointer to the record on a CPU, and to the table on a GPU.
  Value scratch;  ///< A pointer.
  Value first;    ///< int64: the first group on a CPU, and the block's index on a GPU.
  Value bound;    ///< int64: the end group on a CPU, and the record count on a GPU.
  Value thread;   ///< int64: the thread's index in its block, and 0 on a CPU.
};

/// Where the lanes of a load or a store are.
struct Lanes {
  enum class Kind : std::uint8_t {
    Uniform,     ///< All at the pointer. The value, and the mask if any, are uniform.
    Contiguous,  ///< At consecutive elements.
    Strided,     ///< `stride` elements apart.
    Indexed,     ///< Each `stride` elements from the pointer, where that is varying. Only to load.
  };

  Kind kind = Kind::Uniform;
  Value stride{};  ///< An int64, of any sign and size.
  std::optional<Value>
      mask;  ///< A bool. Where it is false no memory is touched, and a load gives 0.
  /// A hint, for a whole contiguous store that is aligned to its size: it need not be cached.
  bool streams = false;
  /// A hint, for a contiguous access: the mask holds in the lanes below this uniform int64, which
  /// is positive. It buys faster code with compile time.
  std::optional<Value> count;
};

class Emitter {
 public:
  Emitter() = default;
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

  /// Begins the kernel's one function. It returns after the last thing emitted.
  virtual Entry begin(std::string_view name) = 0;

  /// A hint, after `begin`: instructions are emitted in a good order, even if it costs spills.
  virtual void keep_order() {}

  /// The lanes of the varying values made from now on: a power of two. On a GPU a thread's lane
  /// is its index modulo this.
  virtual void set_lanes(unsigned lanes) = 0;

  [[nodiscard]] virtual DType dtype(Value value) const = 0;
  [[nodiscard]] virtual bool is_varying(Value value) const = 0;

  virtual Value constant(DType dtype, Bits bits) = 0;
  /// The varying int32 0, 1, 2, ...
  virtual Value lane_index() = 0;
  /// `value`, as a varying value.
  virtual Value spread(Value value) = 0;
  /// A machine op (ir/math/expand.hpp) other than Rare, with a result of `dtype`. It is varying if
  /// any operand is. A Cast of a float that does not fit gives some value, and is not undefined.
  virtual Value apply(ir::Op op, DType dtype, std::span<const Value> operands) = 0;

  /// Lane i gets the value of lane i ^ distance. On a GPU, i is the thread's index in its wave.
  virtual Value exchange(Value value, unsigned distance) = 0;
  /// Only on a CPU: lane i gets lane sources[i] of a's lanes followed by b's.
  virtual Value shuffle(Value a, Value b, std::span<const int> sources) = 0;
  /// Lane 0, as a uniform value. On a GPU, the thread's own value.
  virtual Value first_lane(Value value) = 0;
  /// Whether a bool holds in some lane, as a uniform value. On a GPU, the thread's own value.
  virtual Value any(Value condition) = 0;

  /// The pointer to global memory that has this int64 address.
  virtual Value to_pointer(Value address) = 0;
  /// An int64 that has the alignment of `pointer`.
  virtual Value to_address(Value pointer) = 0;
  /// Only on a GPU: the slot with this int64 number, as an int64.
  virtual Value slot(Value number) = 0;
  /// `pointer`, moved by a uniform int64 number of elements. It may leave its allocation.
  virtual Value advance(Value pointer, Value elements, DType dtype) = 0;
  /// Pointers are aligned to the element, and no further. In memory a bool is a byte, true if it is
  /// not 0, and stored as 0 or 1.
  virtual Value load(Value pointer, DType dtype, const Lanes& lanes) = 0;
  /// A uniform value or mask is spread if `lanes` needs it.
  virtual void store(Value pointer, Value value, const Lanes& lanes) = 0;
  /// Only on a GPU: lane i takes the `count` elements from i * count on, with one access of at most
  /// 16 bytes. `count` is a power of two, and `pointer` is aligned to the size of the access.
  virtual std::vector<Value> load_run(Value pointer, DType dtype, unsigned count) = 0;
  virtual void store_run(Value pointer, std::span<const Value> values) = 0;
  /// A hint that the memory at `pointer`, which need not be valid, will be read soon.
  virtual void prefetch(Value pointer) = 0;
  /// On a GPU, waits for the whole block and makes each thread's stores visible to the others.
  virtual void barrier() = 0;

  /// A variable with the type of `initial`, set to it here.
  virtual Variable declare(Value initial) = 0;
  virtual Value get(Variable variable) = 0;
  /// A uniform value is spread if the variable is varying.
  virtual void set(Variable variable, Value value) = 0;

  /// for (i = from; i < to; i += step), over uniform int64 values. Returns i.
  virtual Value begin_loop(Value from, Value to, Value step) = 0;
  /// Directly inside a loop, not inside a branch of it.
  virtual void leave_loop_if(Value condition) = 0;
  virtual void end_loop() = 0;
  virtual void begin_if(Value condition, bool unlikely) = 0;
  virtual void begin_else() = 0;
  virtual void end_if() = 0;
};

}  // namespace hotfuse::codegen
