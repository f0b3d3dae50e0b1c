// This is where numbers leave the code. Four kinds are built into a kernel: a stride of 0, a
// stride of 1 along the lanes, the distance between the features of a product's block, and the
// widths of a loop that has products and no rows. Every other number goes into the record.
#include "ir/fusion/encode.hpp"

#include <algorithm>
#include <cstdlib>

#include "ir/fusion/schedule.hpp"

namespace hotfuse::ir {
namespace {

constexpr std::int64_t kWidestFeature = 4096;
constexpr std::int64_t kRoundsAhead = 2;
constexpr std::int64_t kSquaresAhead = 2;

/// Turns one stage's numbers into words of the record.
class StageEncoder {
 public:
  StageEncoder(const Pieces& pieces, const Draft& whole, const ScratchPlan& scratch,
               const Machine& machine, bool is_serial, const DraftStage& draft, Task& task,
               Stage& stage)
      : pieces_(pieces),
        whole_(whole),
        scratch_(scratch),
        machine_(machine),
        draft_(draft),
        task_(task),
        stage_(stage),
        is_fitted_(is_serial && draft.depth > 0) {}

  void encode() {
    stage_.is_replicated = draft_.is_replicated || is_fitted_;
    stage_.axes.reserve(draft_.extents.size());
    stage_.ports.reserve(draft_.reads.size());
    stage_.sinks.reserve(draft_.writes.size());
    for (std::size_t axis = 0; axis < draft_.extents.size(); ++axis) {
      stage_.axes.push_back({axis < whole_.parallel.size()
                                 ? Word{}
                                 : word(draft_.extents[axis], is_width(draft_.extents[axis])),
                             draft_.reduced[axis]});
    }
    for (const Read& read : draft_.reads) stage_.ports.push_back(port(read));
    for (const Write& write : draft_.writes) {
      const Buffer& buffer = pieces_[write.buffer];
      Sink sink{write.kind, write.combiner, buffer.dtype, access(write.buffer, write.at, true), {}};
      sink.access.is_padded = (is_in_cpu_scratch(sink.access) && has_padding(write)) ||
                              writes_whole_vectors() ||
                              (stage_.kind == Stage::Kind::Transpose && whole_.pitch == 0);
      if (write.is_partial) sink.group_stride = argument(buffer.size / task_.groups);
      stage_.sinks.push_back(std::move(sink));
    }
    stage_.body = draft_.body;
    const auto may_overrun = [&](const Access& each) {
      return each.is_padded || each.address.strides[stage_.lane_axis].is(0);
    };
    stage_.overruns |= whole_.pitch > 0 && !draft_.is_replicated &&
                       stage_.kind == Stage::Kind::Nest && !draft_.reduced[0] &&
                       !draft_.has_sink(Sink::Kind::Scatter) &&
                       std::ranges::all_of(stage_.sinks, may_overrun, &Sink::access) &&
                       std::ranges::all_of(stage_.ports, [&](const Port& each) {
                         return each.kind != Port::Kind::Load || may_overrun(each.access);
                       });
  }

 private:
  Word argument(std::int64_t value) {
    task_.record.push_back(value);
    return {true, stage_.argument_count++};
  }

  [[nodiscard]] bool is_width(std::int64_t number) const {
    return is_fitted_ && pieces_.widths.contains(number);
  }

  Word word(std::int64_t value, bool is_fixed) {
    return is_fixed ? Word{false, value} : argument(value);
  }

  /// There each buffer ends with a whole vector.
  [[nodiscard]] bool is_in_cpu_scratch(const Access& each) const {
    return whole_.is_stepped && !machine_.is_gpu() && each.space == Space::Scratch && !each.choice;
  }

  /// Whether the results of every block of a product fill a vector.
  [[nodiscard]] bool writes_whole_vectors() const {
    return stage_.jam_fits && draft_.reduced[stage_.lane_axis] && stage_.jam == stage_.lanes &&
           draft_.extents[stage_.jam_axis] % stage_.jam == 0;
  }

  /// Whether nothing lies in the rest of a write's last vector.
  [[nodiscard]] bool has_padding(const Write& write) const {
    const bool is_together = stage_.jam > 1 && draft_.reduced[stage_.lane_axis];
    if (whole_.pitch > 0 && !draft_.is_replicated) return !is_together;
    const std::size_t axis = is_together ? stage_.jam_axis : stage_.lane_axis;
    const std::int64_t size = pieces_[write.buffer].size;
    return draft_.extents[axis] == size && write.at.strides[axis] >= 0 && !draft_.reduced[axis] &&
           (!is_together || stage_.jam == size ||
            (stage_.jam == stage_.lanes && stage_.jam_fits)) &&
           (draft_.is_replicated || element_count(whole_.parallel) == 1);
  }

  /// Whether a stride says nothing of the number of rows.
  [[nodiscard]] bool is_between_features(const Linear& at, std::size_t axis, Space space) const {
    const std::int64_t stride = std::abs(at.strides[axis]);
    const std::int64_t row = std::abs(at.strides[whole_.parallel.size() - 1]);
    return space == Space::Scratch || (stride <= kWidestFeature && (row == 0 || stride < row));
  }

  /// `varies` is false for what would be the same in all lanes however many there were.
  Affine affine(Word base, const Linear& at, bool varies, Space space = Space::Tensor) {
    Affine result{base, {}, {}};
    result.strides.reserve(at.strides.size());
    for (std::size_t axis = 0; axis < at.strides.size(); ++axis) {
      const bool is_lane = axis == stage_.lane_axis;
      // Along a single lane any stride serves. With 1, a tensor of one element shares the kernel
      // of longer ones.
      const std::int64_t stride =
          is_lane && draft_.extents[axis] == 1 && varies ? 1 : at.strides[axis];
      const bool is_jammed = stage_.jam > 1 && axis == stage_.jam_axis;
      const bool is_fixed =
          stride == 0 || (stride == 1 && (is_lane || is_jammed)) ||
          (is_jammed && stage_.jam_fits && is_between_features(at, axis, space)) ||
          is_width(stride);
      result.strides.push_back(word(stride, is_fixed));
    }
    for (const std::int64_t stride : at.rounds) result.rounds.push_back(word(stride, stride == 0));
    return result;
  }

  Access access(BufferId buffer, const Linear& at, bool varies) {
    const std::int64_t offset = at.base * pieces_[buffer].item_bytes();
    Access result;
    if (const auto slot = scratch_.offsets.find(buffer); slot != scratch_.offsets.end()) {
      const bool by_rows = std::ranges::any_of(Ints(at.strides).first(whole_.parallel.size()),
                                               [](std::int64_t stride) { return stride != 0; });
      result.space =
          by_rows && scratch_.replicas.contains(buffer) ? Space::Replica : Space::Scratch;
      result.address = affine(argument(slot->second + offset), at, varies, result.space);
    } else {
      task_.references.push_back({task_.record.size(), buffer, offset});
      const Word base = argument(0);
      if (machine_.is_gpu()) argument(0);  // The address's slot.
      result.address = affine(base, at, varies);
    }
    // A loop's many tapes are more streams than a CPU follows by itself. Across rows, they are
    // short.
    if (!machine_.is_gpu() && whole_.pitch == 0 && result.space == Space::Tensor &&
        !at.rounds.empty() && at.rounds.size() == draft_.depth && !draft_.contracts()) {
      result.ahead =
          argument(at.rounds.back() * (draft_.is_reversed ? -kRoundsAhead : kRoundsAhead));
    }
    // Nor does it follow a copy by squares, which takes a little from each of many rows.
    if (stage_.kind == Stage::Kind::Transpose && result.space == Space::Tensor) {
      result.ahead = argument(at.strides[at.strides[0] == 1 ? stage_.jam_axis : 0] * stage_.lanes *
                              kSquaresAhead);
    }
    if (at.chooses()) result.choice = {argument(at.row_stride), argument(at.row_count)};
    return result;
  }

  Port port(const Read& read) {
    Port result{.kind = read.kind, .dtype = read.dtype};
    if (read.is_load() || read.kind == Port::Kind::Passed) {
      result.access = access(read.buffer, read.at, !read.is_uniform);
      result.access.is_padded = is_in_cpu_scratch(result.access) && read.guards.empty() &&
                                result.access.address.strides[stage_.lane_axis].is(1);
    } else if (read.kind != Port::Kind::Inside) {
      result.access.address = affine(argument(read.at.base), read.at, false);
    }
    for (const Bound& bound : read.guards) {
      const auto known = std::ranges::find(bounds_, bound);
      result.guards.push_back(static_cast<std::uint32_t>(known - bounds_.begin()));
      if (known != bounds_.end()) continue;
      bounds_.push_back(bound);
      Affine at = affine(argument(bound.index.base), bound.index, false);
      stage_.guards.push_back({std::move(at), argument(bound.extent)});
    }
    return result;
  }

  const Pieces& pieces_;
  const Draft& whole_;
  const ScratchPlan& scratch_;
  const Machine& machine_;
  const DraftStage& draft_;
  Task& task_;
  Stage& stage_;
  /// Whether its widths are built in. On a few vectors, loops would cost as much as the work.
  bool is_fitted_;
  std::vector<Bound> bounds_;
};

/// Encodes the steps that steer loops. A jump forward is filled in when its loop ends.
class Steering {
 public:
  Steering(const ScratchPlan& scratch, IntVector& record) : scratch_(scratch), record_(record) {}

  /// The record ends with the word for the step's stage.
  Stage encode(const DraftStage& draft) {
    const std::size_t step = record_.size() - 1;
    record_.push_back(0);
    record_.push_back(draft.reads.empty() ? 0 : scratch_.offsets.at(draft.reads[0].buffer));
    if (draft.kind == Stage::Kind::Enter) exits_.emplace_back();
    if (draft.kind == Stage::Kind::Next) {
      jump(step, exits_.back()[0] + kWords);
      for (const std::size_t exit : exits_.back()) jump(exit, record_.size());
      exits_.pop_back();
    } else {
      exits_.back().push_back(step);
    }
    return {.kind = draft.kind,
            .depth = draft.kind == Stage::Kind::Enter ? draft.depth : draft.depth - 1,
            .is_reversed = draft.is_reversed,
            .argument_count = kWords - 1};
  }

 private:
  static constexpr std::uint32_t kWords = 3;

  void jump(std::size_t from, std::size_t to) {
    record_[from + 1] = static_cast<std::int64_t>(to) - static_cast<std::int64_t>(from);
  }

  const ScratchPlan& scratch_;
  IntVector& record_;
  std::vector<std::vector<std::size_t>> exits_;  ///< For each open loop; its Enter is the first.
};

}  // namespace

void encode(const Pieces& pieces, Draft draft, const ScratchPlan& scratch, const Machine& machine,
            Task& task) {
  task.program.parallel_axes = static_cast<std::uint32_t>(draft.parallel.size());
  const std::size_t first_step = task.record.size();
  Steering steering(scratch, task.record);
  const bool is_serial = !machine.is_gpu() && element_count(draft.parallel) == 1 &&
                         std::ranges::any_of(draft.stages, &DraftStage::contracts);
  for (DraftStage& each : draft.stages) {
    if (draft.is_stepped) task.record.push_back(0);
    Stage& stage = task.program.stages.emplace_back();
    if (each.steers()) {
      stage = steering.encode(each);
      continue;
    }
    coalesce_inner_axes(each, draft.parallel.size());
    choose_lanes(pieces, draft, each, machine, stage);
    StageEncoder(pieces, draft, scratch, machine, is_serial, each, task, stage).encode();
  }
  if (!draft.is_stepped) return;
  task.record.push_back(kEndOfSteps);
  task.program.step_words = task.record.size() - first_step;
}

}  // namespace hotfuse::ir
