// The limits that split kernels, and the size classes through which a long extent may affect one.
#pragma once

#include <cstdint>
#include <string_view>

namespace hotfuse::ir {

/// A decision that shapes a kernel may look at an extent, or a product of extents, only through
/// its class. Everything else about a size is an argument.
enum class SizeClass : std::uint8_t { Small, Medium, Large };

constexpr std::int64_t kLargestSmall = 16;
constexpr std::int64_t kLargestMedium = 16384;

constexpr SizeClass size_class(std::int64_t count) {
  if (count <= kLargestSmall) return SizeClass::Small;
  return count <= kLargestMedium ? SizeClass::Medium : SizeClass::Large;
}
constexpr bool is_small(std::int64_t count) { return size_class(count) == SizeClass::Small; }
constexpr bool is_large(std::int64_t count) { return size_class(count) == SizeClass::Large; }

/// Code is fitted to a number of features up to this.
constexpr std::int64_t kLongestFitted = 256;

/// Costs are in the op table's units. They bound compile time, register pressure and the number of
/// memory streams.
namespace budget {

constexpr int kLoadCost = 4;
constexpr int kPieceCost = 192;
constexpr int kProgramCost = 512;
constexpr std::size_t kProgramPieces = 48;
constexpr int kProgramStages = 12;
constexpr std::size_t kKernelPrograms = 16;
constexpr int kKernelInstructions = 1024;

/// For a program with products or loops, whose equal stages are compiled once.
constexpr std::size_t kSteppedPieces = 4096;
constexpr int kSteppedCost = 65536;

/// What each tile may repeat to save a launch: operations before a product, and bytes that a loop
/// keeps for all rows alike.
constexpr std::int64_t kReplicatedWork = 16384;
constexpr std::int64_t kReplicatedBytes = 16384;

/// A loop whose rows cannot be parted is one tile if no piece has more points than this. The limit
/// is lower for a product of matrices, which does better in tiles of its own.
constexpr std::int64_t kSerialPoints = std::int64_t{1} << 18;
constexpr std::int64_t kSerialProductPoints = 8192;

/// The elements of a result that each group may sum for itself.
constexpr std::int64_t kPartialElements = std::int64_t{1} << 18;

/// What may be computed again rather than stored: 0-d arithmetic in each kernel that uses it, a
/// broadcast value at each element, and a value with several users in each of them.
constexpr int kRecomputedScalarOps = 64;
constexpr int kRecomputedBroadcastCost = 32;
constexpr int kRecomputedSharedCost = 2;

/// 0-d arithmetic on more results than this, such as a norm over many tensors, is computed again
/// only for few users. Each user's record would hold every address.
constexpr int kRereadResults = 8;
constexpr int kFewUsers = 64;

/// A wider Concat is not computed in place by its users: each part is written to its slice.
constexpr std::size_t kInlineConcatParts = 4;

}  // namespace budget

/// Why an array goes through memory. An empty reason means that nothing objects.
using Reason = std::string_view;

namespace reason {

constexpr Reason kOutput = "it is an output";
constexpr Reason kOff = "fusion is switched off";
constexpr Reason kShared = "it is used in several places";
constexpr Reason kBudget = "the kernel's budget of operations is spent";
constexpr Reason kBroadcast = "it would be computed again for each element it is broadcast to";
constexpr Reason kReshape = "its reshape cannot be written as strides";
constexpr Reason kProductOperand = "it is an operand of a matrix product";
constexpr Reason kLibrary =
    "a library does the matrix product, which is too wide to gain by fusing";
constexpr Reason kIndexed = "its rows are chosen at run time";
constexpr Reason kLoopOperand = "it goes into or comes out of a loop";
constexpr Reason kLongLoop = "a round of the loop needs several launches";
constexpr Reason kAssembled = "an array that is written in parts has kernels of its own";
constexpr Reason kPartials = "a reduction across tiles ends in a later kernel";
constexpr Reason kTiles = "its reader needs elements from other tiles";
constexpr Reason kOrder = "other work must run between its writer and its reader";

}  // namespace reason

}  // namespace hotfuse::ir
