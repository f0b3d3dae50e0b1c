// The copy to a destination is one more piece, which fusion joins to those that make the result.
// It is free only if they all walk the elements in one order, and that should be the memory's.
#include "ir/fusion/destinations.hpp"

#include <algorithm>
#include <map>

#include "ir/fusion/domain.hpp"

namespace hotfuse::ir {
namespace {

using Order = std::vector<std::size_t>;

bool is_laid_out(const InputLayout& input) {
  return input.destination == Destination::Direct && !input.strides.empty();
}

Piece strided_copy(const Pieces& all, BufferId from, BufferId to, Ints shape, Ints strides) {
  Piece piece = copying_piece(all, from, to, shape);
  piece.write = Domain(shape).offset(strides);
  return piece;
}

/// A piece that copies a dense array of this shape to memory with these strides, in that memory's
/// order. Empty strides mean dense.
Piece storing_piece(const Pieces& all, BufferId from, BufferId to, Ints shape, Ints strides) {
  if (strides.empty()) {
    const std::int64_t size = element_count(shape);
    return copying_piece(all, from, to, size > 1 ? IntVector{size} : IntVector{});
  }
  Piece piece = strided_copy(all, from, to, shape, strides);
  piece.reorder(memory_order(piece.write));
  return piece;
}

/// The plain store whose element `reader` takes at each point, if there is one.
std::optional<std::uint32_t> source_in_step(const Pieces& all, const Piece& reader,
                                            const Read& read) {
  if (!read.is_load() || !read.guards.empty() || all[read.buffer].writers.size() != 1) return {};
  const std::uint32_t number = all[read.buffer].writers[0];
  const Piece& writer = all.pieces[number];
  const bool is_plain = writer.role == Piece::Role::Plain && writer.kind == Sink::Kind::Store &&
                        writer.unit == 0 && writer.depth == 0 && !writer.nested;
  if (is_plain && writer.extents == reader.extents && writer.write == read.at) return number;
  return {};
}

/// Hands each piece's order on to the stores that feed it, and applies them. What passes only
/// between pieces of one order is dense in that order.
void spread(Pieces& all, std::map<std::uint32_t, Order> orders) {
  std::vector<bool> keeps_layout(all.buffers.size());
  for (const BufferId output : all.outputs) keeps_layout[index(output)] = true;
  for (auto number = static_cast<std::uint32_t>(all.pieces.size()); number-- > 0;) {
    const Piece& piece = all.pieces[number];
    const auto own = orders.find(number);
    for (const Read& read : piece.reads) {
      const auto source = own != orders.end() ? source_in_step(all, piece, read) : std::nullopt;
      if (source && orders.emplace(*source, own->second).first->second == own->second) continue;
      if (read.is_load()) keeps_layout[index(read.buffer)] = true;
    }
  }
  for (const auto& [number, order] : orders) {
    Piece& piece = all.pieces[number];
    piece.reorder(order);
    const Linear dense{0, dense_strides(piece.extents)};
    if (!keeps_layout[index(piece.target)]) piece.write = dense;
    for (Read& read : piece.reads) {
      if (read.is_load() && !keeps_layout[index(read.buffer)]) read.at = dense;
    }
  }
}

}  // namespace

void lay_out_for_destinations(Pieces& all, const Graph& graph,
                              std::span<const InputLayout> inputs) {
  std::map<std::uint32_t, Order> orders;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_laid_out(inputs[i])) continue;
    const BufferId from = all.outputs[i];
    all.outputs[i] = all.add({all[from].node, all[from].dtype, all[from].size, reason::kOutput});
    Piece piece =
        strided_copy(all, from, all.outputs[i], graph[graph.inputs()[i]].shape, inputs[i].strides);
    if (Order order = memory_order(piece.write); !std::ranges::is_sorted(order)) {
      orders.emplace(all.pieces.size(), std::move(order));
    }
    append(all, std::move(piece));
  }
  if (!orders.empty()) spread(all, std::move(orders));
}

void add_returns(Pieces& pieces, Partition& partition, const Graph& graph,
                 std::span<const InputLayout> carried) {
  const int level = partition.clusters.empty() ? 0 : partition.clusters.back().level + 1;
  for (std::size_t i = 0; i < carried.size(); ++i) {
    BufferId& output = pieces.outputs[i];
    const Buffer next = pieces[output];
    const BufferId from = std::exchange(output, pieces.add({next.node, next.dtype, next.size}));
    partition.escapes.push_back(true);
    if (next.size == 0) continue;
    // Any other result has its destination's strides already.
    const bool is_last = carried[i].destination == Destination::Last;
    append(pieces, storing_piece(pieces, from, output, graph[graph.inputs()[i]].shape,
                                 is_last ? Ints(carried[i].strides) : Ints()));
    partition.clusters.push_back(
        {natural_tiling(pieces, static_cast<std::uint32_t>(pieces.pieces.size() - 1)),
         level,
         {{next.node, reason::kLongLoop}}});
  }
}

std::optional<std::vector<InputLayout>> postpone_destinations(std::span<const InputLayout> inputs,
                                                              std::span<const BufferId> results,
                                                              std::span<const Address> addresses) {
  std::optional<std::vector<InputLayout>> layouts;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_laid_out(inputs[i]) || addresses[index(results[i])].block == i) continue;
    if (!layouts) layouts.emplace(inputs.begin(), inputs.end());
    (*layouts)[i].destination = Destination::Last;
  }
  return layouts;
}

}  // namespace hotfuse::ir
