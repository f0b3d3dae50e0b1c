// What the lowering needs from a back end: structured code over uniform and varying values.
//
// A varying value has one element for each lane. On a CPU that is a vector, and on a GPU a scalar
// in each thread of a wave. A uniform value is the same in all lanes. Control flow is uniform.
// A value may be used only inside the loop or branch that made it; variables carry values out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ir/op.hpp"

namespace hotfuse::codegen {

enum class Value : std::uint32_t {};
enum class Variable : std::uint32_t {};

/// The entry point on a CPU:
///   void (const int64_t* record, int64_t first_group, int64_t end_group, std::byte* scratch)
/// and on a GPU, with one wave in a block, and dynamic shared memory as scratch:
///   void (const int64_t* table, int64_t record_count)
struct Entry {
  Value records;  ///< A pointer to the record on a CPU, and to the table on a GPU.
  Value scratch;  ///< A pointer.
  Value first;    ///< int64: the first group on a CPU, and the block's index on a GPU.
  Value bound;    ///< int64: the end group on a CPU, and the record count on a GPU.
};

/// Where the lanes of a load or a store are.
struct Lanes {
  enum class Kind : std::uint8_t {
    Uniform,     ///< All at the pointer. The value, and the mask if any, are uniform.
    Contiguous,  ///< At consecutive elements.
    Strided,     ///< `stride` elements apart.
  };

  Kind kind = Kind::Uniform;
  Value stride{};             ///< A uniform int64, of any sign and size.
  std::optional<Value> mask;  ///< A bool. Where it is false no memory is touched, and a load gives 0.
};

class Emitter {
 public:
  Emitter() = default;
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

  /// Begins the kernel's one function. It returns after the last thing emitted.
  virtual Entry begin(std::string_view name) = 0;

  /// The lanes of the varying values made from now on: a power of two, and on a GPU the wave.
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

  /// Lane i gets the value of lane i ^ distance.
  virtual Value exchange(Value value, unsigned distance) = 0;
  /// Lane 0, as a uniform value.
  virtual Value first_lane(Value value) = 0;
  /// Whether a bool holds in some lane, as a uniform value.
  virtual Value any(Value condition) = 0;

  /// A pointer to global memory, read from the 8 bytes at `pointer`.
  virtual Value load_pointer(Value pointer) = 0;
  /// `pointer`, moved by a uniform int64 number of elements. It may leave its allocation.
  virtual Value advance(Value pointer, Value elements, DType dtype) = 0;
  /// Pointers are aligned to the element, and no further. In memory a bool is a byte, true if it is
  /// not 0, and stored as 0 or 1.
  virtual Value load(Value pointer, DType dtype, const Lanes& lanes) = 0;
  /// A uniform value or mask is spread if `lanes` needs it. One lane does a uniform store.
  virtual void store(Value pointer, Value value, const Lanes& lanes) = 0;
  /// A hint that the memory at `pointer`, which need not be valid, will be read soon.
  virtual void prefetch(Value pointer) = 0;
  /// Makes every lane's stores visible to the others.
  virtual void barrier() = 0;

  /// A variable with the type of `initial`, set to it here.
  virtual Variable declare(Value initial) = 0;
  virtual Value get(Variable variable) = 0;
  /// A uniform value is spread if the variable is varying.
  virtual void set(Variable variable, Value value) = 0;

  /// for (i = from; i < to; i += step), over uniform int64 values. Returns i.
  virtual Value begin_loop(Value from, Value to, Value step) = 0;
  virtual void end_loop() = 0;
  virtual void begin_if(Value condition, bool unlikely) = 0;
  virtual void end_if() = 0;
};

}  // namespace hotfuse::codegen
