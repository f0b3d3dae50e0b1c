#include "runtime/interpreter/stage.hpp"

#include <algorithm>

#include "runtime/interpreter/scatter.hpp"

namespace hotfuse::runtime::interpreter {
namespace {

using ir::Op;

// Rough costs, in tenths of a nanosecond, by which the axis of the blocks is chosen.
constexpr std::int64_t kCallCost = 40;
constexpr std::int64_t kResultCost = 600;
constexpr std::int64_t kStridedCost = 5;
constexpr std::int64_t kInTurnCost = 15;

/// The stage's body in machine ops. Where a contraction does not fuse its multiply and its add, the
/// product takes the place of the first factor.
ir::ScalarProgram machine_body(const ir::Stage& stage, const ir::Arithmetic& arithmetic) {
  ir::ScalarProgram body = ir::expand(stage.body, arithmetic);
  std::size_t result = 0;
  for (const ir::Sink& sink : stage.sinks) {
    const DType dtype = body[body.results[result]].dtype;
    if (sink.kind == ir::Sink::Kind::Contract && !(is_float(dtype) && arithmetic.has_fma)) {
      body.instructions.push_back(
          {Op::Mul, dtype, {body.results[result], body.results[result + 1]}});
      body.results[result] = static_cast<ir::ValueId>(body.instructions.size() - 1);
    }
    result += sink.results();
  }
  return body;
}

}  // namespace

struct Stage::Pass {
  const Nest& nest;
  const Tile& tile;
  std::byte* memory;
  Evaluation body;
};

Stage::Stage(const ir::Stage& stage, std::size_t parallel_axes, const ir::Arithmetic& arithmetic)
    : Stage(stage, parallel_axes, arithmetic, machine_body(stage, arithmetic)) {}

Stage::Stage(const ir::Stage& stage, std::size_t parallel_axes, const ir::Arithmetic& arithmetic,
             const ir::ScalarProgram& body)
    : stage_(stage),
      tracks_(stage, parallel_axes),
      routine_(body, &stage, &tracks_),
      dealing_(stage),
      lane_axis_(stage.lane_axis + 1 - parallel_axes),
      panel_(routine_.block()),
      nest_place_(routine_.bytes()),
      bytes_(nest_place_ + in_lines(tracks_.words() * sizeof(std::int64_t))) {
  for (std::uint32_t axis = 0; axis < tracks_.axes(); ++axis) {
    (stage.axes[parallel_axes - 1 + axis].reduced ? reduced_ : kept_).push_back(axis);
  }
  if (const auto lane = std::ranges::find(reduced_, lane_axis_); lane != reduced_.end()) {
    std::rotate(lane, lane + 1, reduced_.end());
  }
  term_axis_ = reduced_.empty() ? tracks_.axes() : reduced_.back();
  row_axis_ = reduced_.size() < 2 ? tracks_.axes() : reduced_[reduced_.size() - 2];

  reductions_.reserve(stage.sinks.size());
  std::size_t result = 0;
  for (std::size_t i = 0; i < stage.sinks.size(); ++i) {
    const ir::Sink& sink = stage.sinks[i];
    const Reduction* reduction = nullptr;
    if (sink.accumulates()) {
      const DType dtype = body[body.results[result]].dtype;
      const bool is_fused =
          sink.kind == ir::Sink::Kind::Contract && is_float(dtype) && arithmetic.has_fma;
      reduction = &reductions_.emplace_back(stage, i, tracks_, dtype, is_fused, arithmetic,
                                            routine_.block(), bytes_);
      bytes_ = reduction->end_of_memory();
      panel_ = std::min(panel_, reduction->capacity());
    }
    sinks_.push_back({sink, tracks_.sink(i), result,
                      static_cast<std::int64_t>(itemsize(in_register(sink.dtype))),
                      loops().store(sink.dtype), reduction});
    result += sink.results();
  }
  find_product(body, arithmetic);
}

void Stage::run(const Tile& tile, std::byte* memory) const {
  const Nest nest(tracks_, tile, reinterpret_cast<std::int64_t*>(memory + nest_place_));
  if (product_ != nullptr && multiply_rows(nest, tile, memory)) return;
  if (dots_ != nullptr && multiply_along_lanes(nest, tile, memory)) return;
  const Pass pass{nest, tile, memory, {routine_, nest, tile, memory}};
  const std::size_t axis = choose_axis(nest);
  if (axis == term_axis_ && !reduced_.empty()) {
    along_terms(pass);
  } else if (axis == row_axis_ && axis != nest.no_axis()) {
    across_rows(pass);
  } else {
    across_results(pass, axis);
  }
}

std::size_t Stage::choose_axis(const Nest& nest) const {
  const auto cost = [&](std::size_t axis) {
    const bool is_terms = axis == term_axis_;
    const std::int64_t points = std::min(nest.extent(axis), is_terms ? routine_.block() : panel_);
    std::int64_t each = axis == row_axis_ ? kInTurnCost : 0;
    for (std::size_t track = 0; track < tracks_.size(); ++track) {
      const std::int64_t stride = nest.strides(axis)[track];
      if (stride < 0 || stride > 8) each += stride < 4096 ? kStridedCost : 4 * kStridedCost;
    }
    const auto calls = static_cast<std::int64_t>(routine_.steps() + sinks_.size() + 2);
    return static_cast<float>(each) +
           (static_cast<float>((calls * kCallCost) + (is_terms ? kResultCost : 0)) /
            static_cast<float>(points));
  };
  std::size_t best = nest.no_axis();
  const auto consider = [&](std::size_t axis) {
    if (nest.extent(axis) > 1 && (best == nest.no_axis() || cost(axis) < cost(best))) best = axis;
  };
  for (const std::uint32_t axis : kept_) consider(axis);
  consider(term_axis_);
  if (can_go_across_rows(nest)) consider(row_axis_);
  return best;
}

bool Stage::can_go_across_rows(const Nest& nest) const {
  // The order stays the same if a row is a block by itself, or gives each accumulator one term.
  const std::int64_t terms = nest.extent(term_axis_);
  return nest.extent(row_axis_) > terms && terms > 0 &&
         std::ranges::all_of(sinks_, [&](const Sink& sink) {
           if (sink.reduction == nullptr) return sink.how.kind == ir::Sink::Kind::Store;
           return terms <= (sink.reduction->has_totals() ? dealing_.block : dealing_.lanes);
         });
}

template <class Visit>
void Stage::deal(const Nest& nest, std::int64_t first, std::int64_t terms,
                 const Visit& visit) const {
  const std::int64_t tail = dealing_.tail(nest.extent(term_axis_));
  for (std::int64_t term = first, slot = 0; term < first + terms; ++term, ++slot) {
    if (slot == (term < tail ? dealing_.slots() : dealing_.lanes) || term == tail) slot = 0;
    visit(slot);
    nest.move(term_axis_, 1);
  }
  nest.move(term_axis_, -terms);
}

void Stage::across_results(const Pass& pass, std::size_t axis) const {
  const Nest& nest = pass.nest;
  const auto reduce = [&](std::int64_t count) {
    nest.in_blocks(term_axis_, dealing_.block, [&](std::int64_t first, std::int64_t terms) {
      deal(nest, first, terms, [&](std::int64_t slot) {
        compute(pass, axis, count);
        add(pass, 0, count, slot * count, count);
      });
      end_block(pass, count);
    });
  };
  nest.at_each_point(kept_, axis, axis, [&] {
    nest.in_blocks(axis, panel_, [&](std::int64_t, std::int64_t count) {
      if (reduced_.empty() && reductions_.empty()) return compute(pass, axis, count);
      begin(pass, count);
      nest.at_each_point(reduced_, term_axis_, term_axis_, [&] { reduce(count); });
      finish(pass, {axis, count, nest.no_axis()});
    });
  });
}

void Stage::along_terms(const Pass& pass) const {
  const Nest& nest = pass.nest;
  const std::int64_t extent = nest.extent(term_axis_);
  const std::int64_t tail = dealing_.tail(extent);
  const std::int64_t slots = dealing_.slots();
  // A block of points begins at the first slot, and may hold the ends of several blocks of sums.
  const auto take = [&](std::int64_t first, std::int64_t count) {
    compute(pass, term_axis_, count);
    for (std::int64_t at = first; at < first + count && !reductions_.empty();) {
      const std::int64_t left = dealing_.block - (at % dealing_.block);
      const std::int64_t terms =
          std::min({left, first + count - at, (at < tail ? tail : extent) - at});
      add(pass, at - first, terms, 0, at < tail ? slots : dealing_.lanes);
      at += terms;
      if (terms == left || at == extent) end_block(pass, 1);
    }
  };
  nest.at_each_point(kept_, term_axis_, term_axis_, [&] {
    begin(pass, 1);
    nest.at_each_point(reduced_, term_axis_, term_axis_,
                       [&] { nest.in_blocks(term_axis_, routine_.block() / slots * slots, take); });
    finish(pass, {nest.no_axis(), 1, nest.no_axis()});
  });
}

void Stage::across_rows(const Pass& pass) const {
  const Nest& nest = pass.nest;
  const std::int64_t terms = nest.extent(term_axis_);
  const auto take = [&](std::int64_t, std::int64_t rows) {
    for (const Reduction& reduction : reductions_) {
      if (reduction.has_totals()) reduction.clear_running(pass.memory, rows);
    }
    deal(nest, 0, terms, [&](std::int64_t slot) {
      compute(pass, row_axis_, rows);
      for (const Sink& sink : sinks_) {
        if (sink.reduction == nullptr) continue;
        const std::int64_t width = sink.reduction->has_totals() ? rows : 1;
        add(pass, sink, 0, rows, slot * width, width);
      }
    });
    for (const Reduction& reduction : reductions_) {
      if (reduction.has_totals()) reduction.end_rows(pass.memory, rows, terms);
    }
  };
  nest.at_each_point(kept_, term_axis_, term_axis_, [&] {
    begin(pass, 1);
    nest.at_each_point(reduced_, row_axis_, term_axis_,
                       [&] { nest.in_blocks(row_axis_, panel_, take); });
    finish(pass, {nest.no_axis(), 1, nest.no_axis()});
  });
}

void Stage::begin(const Pass& pass, std::int64_t results) const {
  for (const Reduction& reduction : reductions_) {
    reduction.clear_running(pass.memory, results);
    reduction.clear_totals(pass.memory, results);
  }
}

void Stage::compute(const Pass& pass, std::size_t axis, std::int64_t count) const {
  pass.body.run(axis, count);
  const std::int64_t* strides = pass.nest.strides(axis);
  for (const Sink& sink : sinks_) {
    if (sink.reduction != nullptr) continue;
    const Operand& value = pass.body.result(sink.result);
    std::byte* to = pass.nest.address(sink.track);
    if (sink.how.kind == ir::Sink::Kind::Store) {
      sink.store(to, strides[sink.track], value.data, value.step == 0 ? 0 : sink.item, count);
    } else {
      scatter(sink.how, pass.tile, to, strides[sink.track], value,
              pass.body.result(sink.result + 1), count);
    }
  }
}

void Stage::add(const Pass& pass, std::int64_t first, std::int64_t count, std::int64_t at,
                std::int64_t width) const {
  for (const Sink& sink : sinks_) {
    if (sink.reduction != nullptr) add(pass, sink, first, count, at, width);
  }
}

void Stage::add(const Pass& pass, const Sink& sink, std::int64_t first, std::int64_t count,
                std::int64_t at, std::int64_t width) {
  const std::array factors{pass.body.result(sink.result),
                           pass.body.result(sink.result + sink.how.results() - 1)};
  sink.reduction->add(pass.memory, factors.data(), first, count, at, width);
}

void Stage::end_block(const Pass& pass, std::int64_t results) const {
  for (const Reduction& reduction : reductions_) {
    if (reduction.end_block(pass.memory, results)) reduction.clear_running(pass.memory, results);
  }
}

void Stage::finish(const Pass& pass, const Panel& panel) const {
  for (const Reduction& reduction : reductions_) {
    reduction.write(pass.memory, reduction.finish(pass.memory, panel.size()), panel, pass.nest,
                    pass.tile);
  }
}

}  // namespace hotfuse::runtime::interpreter
