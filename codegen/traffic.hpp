// How a CPU's stage uses the memory system: what it fetches early, and what it writes past the
// cache. None of this changes a value. A program with steps works in scratch, and gets none of it.
#pragma once

#include "codegen/scope.hpp"

namespace hotfuse::codegen {

class Traffic {
 public:
  Traffic(const StageCode& code, const Tile& tile);

  /// Before the whole steps of a row that has `length` elements along the lanes.
  void begin_row(const Scope& row, Value length);

  /// In a whole step. After its first stage a tile works in the cache, and memory would stand idle
  /// if the later stages did not fetch the next tile's operands.
  void fetch_ahead(const Scope& step) const;

  /// Writes a Store sink.
  void store(const Scope& point, std::size_t sink) const;

 private:
  /// Whether the innermost loop walks straight through a tensor, of which each tile has its part.
  [[nodiscard]] bool walks(const ir::Access& access) const;
  [[nodiscard]] Value is_worth_streaming(std::size_t sink) const;

  const Builder& b_;
  const StageCode& code_;
  const ir::Stage& stage_;
  const Tile& tile_;
  std::vector<std::optional<Value>> ahead_;     ///< For each port, the elements to the next tile.
  std::vector<std::optional<Value>> is_worth_;  ///< For each sink that might be streamed.
  std::vector<std::optional<Value>> streams_;   ///< Whether it is, in this row.
};

}  // namespace hotfuse::codegen
