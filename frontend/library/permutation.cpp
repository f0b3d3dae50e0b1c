// A random permutation as a keyed function of one position. It needs no sort, no table and no loop,
// so a step can compute the indices of its own minibatch.
#include <algorithm>
#include <bit>
#include <limits>

#include "frontend/library/random_key.hpp"
#include "frontend/ops/promotion.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/random.hpp"
#include "ir/fusion/budget.hpp"
#include "support/error.hpp"

namespace hotfuse::random {
namespace {

/// Fisher and Yates's shuffle, followed for one position. Its choices are the digits of one random
/// number, which has 19 bits more than 16! has.
Array through_swaps(const Array& key, std::int64_t n, Array position) {
  const Array number = fold_in(key, std::numeric_limits<std::int64_t>::min());
  position = astype(position, int32);
  std::int64_t orders = 1;
  for (std::int64_t last = 1; last < n; ++last) {
    orders *= last;
    const Array other = astype(floor_divide(number, orders) % (last + 1), int32);
    position = where(position == last, other, where(position == other, last, position));
  }
  return position;
}

/// The positions, laid out in rows of about the square root of their number. The last row is short.
struct Grid {
  explicit Grid(std::int64_t n)
      : dtype(n < std::int64_t{1} << 31 ? uint32 : uint64),
        rounds(ir::is_large(n) ? 8 : 16),
        column_bits(half_bits(n)),
        width(std::int64_t{1} << half_bits(n)),
        full_rows(n >> half_bits(n)),
        rest(n % (std::int64_t{1} << half_bits(n))) {}

  static int half_bits(std::int64_t n) {
    return (static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n - 1))) + 1) / 2;
  }

  DType dtype;  ///< Holds the square of either side.
  int rounds;   ///< A smaller grid takes more to forget which positions shared a row.
  Array column_bits;
  Array width;
  Array full_rows;
  Array rest;
};

/// `place` moved around a ring of `length`, by a hash of `line` and `salt`. The hash's constants
/// are those of Chris Wellons's lowbias32.
Array rotated(const Array& place, const Array& length, const Array& line, const Array& salt) {
  Array hash = (astype(line, uint32) ^ salt) * 0x7FEB352D;
  hash = (hash ^ (hash >> 15)) * 0x846CA68B;
  const Array moved = place + (place.dtype() == uint32 ? ((hash >> 16) * length) >> 16
                                                       : (astype(hash, uint64) * length) >> 32);
  return minimum(moved, moved - length);
}

/// A Feistel network: each row is rotated, then each column, and so on. Every line turns within its
/// own length, so no position leaves the grid.
Array through_grid(const Array& key, const Grid& grid, const Array& position) {
  const auto typed = [&](const Array& x) { return astype(x, grid.dtype); };
  Array row = typed(position) >> grid.column_bits;
  Array column = typed(position) & (typed(grid.width) - 1);
  for (int round = 1; round <= grid.rounds; ++round) {
    const Array mixed = (key ^ (kGolden * static_cast<std::uint64_t>(round))) * 0xBF58476D1CE4E5B9;
    const Array salt = astype(mixed >> 32, uint32);
    const Array rows = typed(grid.full_rows);
    const Array rest = typed(grid.rest);
    if (round % 2 == 1) {
      column = rotated(column, where(row < rows, typed(grid.width), rest), row, salt);
    } else {
      row = rotated(row, where(column < rest, rows + 1, rows), column, salt);
    }
  }
  return (row << grid.column_bits) | column;
}

/// `positions()` is called inside the graph, and the sizes are run-time values of it.
template <class Positions>
Array permuted(const Array& key, std::int64_t n, const Positions& positions) {
  require_key("permutation", key);
  ir::check_shape("permutation", std::array{n});
  const Grid grid(std::max<std::int64_t>(n, 1));
  const Array count = n;
  return fused([&] {
    const Array from = astype(positions(), int64);
    const Array to = ir::is_small(n) ? through_swaps(key, n, from) : through_grid(key, grid, from);
    return where(from >= 0 && from < count, astype(to, int64), count);
  });
}

}  // namespace

Array permutation(const Array& key, std::int64_t n) {
  return permuted(key, n, [&] { return arange(n); });
}

Array permutation(const Array& key, std::int64_t n, const Array& positions) {
  if (!is_integer(frontend::usable("permutation", positions).dtype)) {
    fail(ErrorKind::Type, "permutation: positions are integers, not {}",
         frontend::describe(positions));
  }
  return permuted(key, n, [&] { return positions; });
}

}  // namespace hotfuse::random
