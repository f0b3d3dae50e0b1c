// A contraction of two arrays, with its accumulators in the CPU's registers. The general way gives
// the same bits, and takes over for the layouts that these loops do not suit.
#include <algorithm>

#include "runtime/interpreter/stage.hpp"

namespace hotfuse::runtime::interpreter {
namespace {

/// The rows of a panel, which share the loads of one factor.
constexpr std::int64_t kPanelRows = 16;

}  // namespace

void Stage::find_product(const ir::ScalarProgram& body, const ir::Arithmetic& arithmetic) {
  if (sinks_.size() != 1 || !stage_.contracts() || !arithmetic.has_fma ||
      stage_.blocks == ir::Blocks::Wide) {
    return;
  }
  for (std::size_t i = 0; i < factors_.size(); ++i) {
    const ir::Instruction& factor = body[body.results[i]];
    if (factor.op != ir::Op::Input) return;
    const ir::Port& port = stage_.ports[factor.immediate];
    if (port.kind != ir::Port::Kind::Load || !port.guards.empty()) return;
    factors_[i] = factor.immediate;
  }
  const DType dtype = body[body.results[0]].dtype;
  if (dealing_.lanes == 1 && !dealing_.has_tail) {
    product_ = loops().product(dtype);
  } else if (dealing_.parts == 1) {
    dots_ = loops().dots(dtype, stage_.lanes);
  }
}

bool Stage::has_one_axis_of_terms(const Nest& nest) const {
  return std::ranges::all_of(reduced_, [&](std::uint32_t axis) {
    return axis == term_axis_ ? nest.extent(axis) > 0 : nest.extent(axis) == 1;
  });
}

bool Stage::multiply_rows(const Nest& nest, const Tile& tile, std::byte* memory) const {
  const Reduction& sum = reductions_[0];
  auto [wide, narrow] = factors_;
  const std::int64_t* along = nest.strides(lane_axis_);
  if (along[wide] == 0) std::swap(wide, narrow);
  const bool suits =
      nest.extent(lane_axis_) == 1 || (along[wide] == sum.item() && along[narrow] == 0);
  if (!suits || lane_axis_ == term_axis_ || !has_one_axis_of_terms(nest)) return false;

  std::size_t row_axis = nest.no_axis();
  for (const std::uint32_t axis : kept_) {
    if (axis != lane_axis_ && nest.strides(axis)[wide] == 0 &&
        nest.extent(axis) > nest.extent(row_axis)) {
      row_axis = axis;
    }
  }
  const std::int64_t most_rows = std::min({nest.extent(row_axis), kPanelRows, panel_ / kChunk});
  const std::int64_t chains = dealing_.parts;
  const std::int64_t* next = nest.strides(term_axis_);
  const auto multiply = [&](const Panel& panel) {
    sum.clear_totals(memory, panel.size());
    nest.in_blocks(term_axis_, dealing_.block, [&](std::int64_t, std::int64_t terms) {
      for (std::int64_t chain = 0; chain < chains; ++chain) {
        const auto factor = [&](std::size_t port) {
          return Factor{nest.address(port, chain * next[port]), chains * next[port]};
        };
        product_(sum.running(memory) + (chain * panel.size() * sum.item()), factor(wide),
                 factor(narrow), nest.strides(row_axis)[narrow], panel.rows, panel.count,
                 chains == 1 ? terms : (terms - chain + chains - 1) / chains);
      }
      sum.end_block(memory, panel.size());
    });
    sum.write(memory, sum.finish(memory, panel.size()), panel, nest, tile);
  };
  const std::int64_t most_columns = most_rows == 1 ? panel_ : panel_ / most_rows / kChunk * kChunk;
  nest.at_each_point(kept_, lane_axis_, row_axis, [&] {
    nest.in_blocks(lane_axis_, most_columns, [&](std::int64_t, std::int64_t count) {
      nest.in_blocks(row_axis, most_rows, [&](std::int64_t, std::int64_t rows) {
        multiply({lane_axis_, count, row_axis, rows});
      });
    });
  });
  return true;
}

bool Stage::multiply_along_lanes(const Nest& nest, const Tile& tile, std::byte* memory) const {
  const Reduction& sum = reductions_[0];
  const std::int64_t* along = nest.strides(lane_axis_);
  if (along[factors_[0]] != sum.item() || along[factors_[1]] != sum.item()) return false;
  std::size_t run_axis = nest.no_axis();
  for (const std::uint32_t reduced : reduced_) {
    if (reduced == term_axis_ || nest.extent(reduced) == 1) continue;
    if (run_axis != nest.no_axis()) return false;
    run_axis = reduced;
  }
  const Terms terms{.count = nest.extent(lane_axis_),
                    .runs = nest.extent(run_axis),
                    .a_stride = nest.strides(run_axis)[factors_[0]],
                    .b_stride = nest.strides(run_axis)[factors_[1]],
                    .has_blocks = stage_.blocks != ir::Blocks::None};
  std::size_t axis = nest.no_axis();
  for (const std::uint32_t kept : kept_) {
    if (nest.extent(kept) >= nest.extent(axis)) axis = kept;
  }
  nest.at_each_point(kept_, axis, axis, [&] {
    nest.in_blocks(axis, panel_, [&](std::int64_t, std::int64_t count) {
      const auto factor = [&](std::size_t port) {
        return Factor{nest.address(port), nest.strides(axis)[port]};
      };
      dots_(sum.running(memory), factor(factors_[0]), factor(factors_[1]), count, terms);
      sum.write(memory, sum.running(memory), {axis, count, nest.no_axis()}, nest, tile);
    });
  });
  return true;
}

}  // namespace hotfuse::runtime::interpreter
