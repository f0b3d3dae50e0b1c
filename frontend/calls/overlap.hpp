// Which arrays share memory. Only borrowed memory needs asking: the pool's is counted.
#pragma once

#include <algorithm>
#include <vector>

#include "frontend/record.hpp"

namespace hotfuse::frontend {

/// Whether two stored arrays are the same elements in the same order.
bool is_same_view(const Record& a, const Record& b);

/// False only if no two elements of a stored array are in one place.
bool may_overlap_itself(const Record& record);

/// Where the bytes of a stored array with elements begin and end, counted from its first element.
std::pair<std::intptr_t, std::intptr_t> bytes_reached(const Record& record);

/// Keeps its memory from one use to the next.
class OverlapFinder {
 public:
  /// Only pairs of which one `is_written` are looked for.
  void add(const Record& record, std::size_t id, bool is_written);

  /// Calls `visit(id, other_id)` for each pair that may share a byte, and forgets all that was
  /// added. Blocks and rows of one matrix are told apart.
  template <class Visit>
  void drain(const Visit& visit) {
    std::ranges::sort(views_, {}, &View::low);
    for (auto a = views_.begin(); a != views_.end(); ++a) {
      for (auto b = a + 1; b != views_.end() && b->low < a->high; ++b) {
        if ((a->is_written || b->is_written) && !interleave(*a, *b)) visit(a->id, b->id);
      }
    }
    clear();
  }

  void clear() { views_.clear(); }

 private:
  struct View {
    const Record* record;
    std::size_t id;
    bool is_written;
    std::intptr_t low;
    std::intptr_t high;  ///< Past its last byte.
  };

  /// Whether each lies in the gaps of the other. `b` does not begin before `a`.
  static bool interleave(const View& a, const View& b);

  std::vector<View> views_;
};

}  // namespace hotfuse::frontend
