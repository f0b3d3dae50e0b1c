// LLVM's scalar operations, each applied to a row of lanes.
#pragma once

#include <cstdint>
#include <string_view>

namespace standin::amd {

using Word = uint64_t;

constexpr Word low_bits(unsigned count) { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }

/// Stands for an undefined value. It is not zero, so that code which leans on one goes wrong.
constexpr Word kUndefined = 0x7ff7'dead'7fb7'7dad;

struct Widths {
  Word sign = 0;  ///< The sign bit of the operands.
  Word mask = 0;  ///< The bits of the result.
};

/// `result` overlaps no operand. No bits make it trap, since it also runs on idle lanes.
using Operation = void (*)(Word* result, const Word* a, const Word* b, const Word* c, Widths widths,
                           unsigned lanes);

/// Null if there is none. `name` is that of an instruction or an intrinsic in LLVM, then the
/// predicate if any, then each type involved that is a float: "add", "fcmp.olt.f32",
/// "fpext.f16.f64".
Operation find_operation(std::string_view name);

}  // namespace standin::amd
