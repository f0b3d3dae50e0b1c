#include "codegen/scope.hpp"

#include <algorithm>

namespace hotfuse::codegen {
namespace {

using ir::Op;
using ir::Port;

/// `from`, an address or an index, moved `steps` along an axis.
Value moved(const Builder& builder, const StageCode::Track& track, Value from, std::size_t axis,
            Value steps) {
  if (!track.byte_strides.empty() && track.affine->strides[axis].is_argument) {
    return builder->advance(from, builder.multiply(steps, track.byte_strides[axis]), DType::UInt8);
  }
  const Value distance =
      track.affine->strides[axis].is(1) ? steps : builder.multiply(steps, track.strides[axis]);
  return track.element ? builder->advance(from, distance, *track.element)
                       : builder.add(from, distance);
}

/// `element` is set for an address, and not for an index.
void add_track(StageCode& code, const Tile& tile, const ir::Affine& affine,
               std::optional<DType> element = {}, const ir::Access& access = {}) {
  const Builder& builder = code.builder;
  StageCode::Track track{.affine = &affine, .element = element, .is_padded = access.is_padded};
  for (std::size_t axis = 0; axis < affine.strides.size(); ++axis) {
    track.strides.push_back(value_of(builder, tile, affine.strides[axis]));
    track.axes[axis] = !affine.strides[axis].is(0);
    if (!element || !builder.machine().is_gpu()) continue;
    const Value size = builder.number(static_cast<std::int64_t>(itemsize(*element)));
    track.byte_strides.push_back(builder.multiply(track.strides.back(), size));
  }
  if (access.ahead) track.ahead = value_of(builder, tile, *access.ahead);
  if (access.choice) {
    track.row_stride = value_of(builder, tile, access.choice->stride);
    track.row_count = value_of(builder, tile, access.choice->count);
  }
  Value origin{};
  if (access.space == ir::Space::Tensor) {
    origin = element ? builder->to_pointer(builder.address(tile.arguments, affine.base.value))
                     : value_of(builder, tile, affine.base);
  } else {
    origin = builder->advance(tile.scratch, value_of(builder, tile, affine.base), DType::UInt8);
  }
  if (access.space != ir::Space::Scratch && !code.stage.is_replicated) {
    for (std::size_t axis = 0; axis < tile.start.size(); ++axis) {
      if (track.axes[axis]) origin = moved(builder, track, origin, axis, tile.start[axis]);
    }
  }
  for (std::size_t depth = 0; depth < affine.rounds.size(); ++depth) {
    if (affine.rounds[depth].is(0)) continue;
    const Value distance =
        builder.multiply(tile.rounds[depth], value_of(builder, tile, affine.rounds[depth]));
    origin = element ? builder->advance(origin, distance, *element) : builder.add(origin, distance);
  }
  code.tracks.push_back(std::move(track));
  code.origins.push_back(origin);
}

void add_tracks(StageCode& code, const Tile& tile) {
  const Builder& builder = code.builder;
  for (const Port& port : code.stage.ports) {
    if (port.kind == Port::Kind::Load) {
      add_track(code, tile, port.access.address, carrier(port.dtype), port.access);
    } else {
      add_track(code, tile, port.access.address);
    }
    if (port.kind == Port::Kind::Passed) {
      code.origins.back() = builder.address(tile.arguments, port.access.address.base.value);
    }
  }
  for (const ir::Guard& guard : code.stage.guards) {
    add_track(code, tile, guard.index);
    code.guard_extents.push_back(value_of(builder, tile, guard.extent));
  }
  for (const ir::Sink& sink : code.stage.sinks) {
    add_track(code, tile, sink.access.address, carrier(sink.dtype), sink.access);
    if (!sink.group_stride) continue;
    const Value distance =
        builder.multiply(tile.group, value_of(builder, tile, *sink.group_stride));
    code.origins.back() = builder->advance(code.origins.back(), distance, carrier(sink.dtype));
  }
}

/// The operands that are computed whether or not a rare path is taken.
std::vector<ir::ValueId> common_operands(const ir::Instruction& instruction) {
  if (instruction.op == Op::Rare) return {instruction.operands[0], instruction.operands[2]};
  return {instruction.used().begin(), instruction.used().end()};
}

}  // namespace

Value value_of(const Builder& builder, const Tile& tile, ir::Word word) {
  return word.is_argument ? builder.word(tile.arguments, word.value) : builder.number(word.value);
}

std::size_t StageCode::first_result(std::size_t sink) const {
  std::size_t results = 0;
  for (const ir::Sink& earlier : std::span(stage.sinks).first(sink)) results += earlier.results();
  return results;
}

StageCode::StageCode(const Builder& builder, const ir::Stage& stage, const Tile& tile)
    : builder(builder), stage(stage), body(ir::expand(stage.body, builder.arithmetic())) {
  add_tracks(*this, tile);
  for (const ir::Instruction& instruction : body.instructions) {
    AxisSet axes;
    for (const ir::ValueId operand : instruction.used()) axes |= depends[index(operand)];
    if (instruction.op == Op::Input) {
      axes = tracks[instruction.immediate].axes;
      for (const std::uint32_t guard : stage.ports[instruction.immediate].guards) {
        axes |= tracks[guard_track(guard)].axes;
      }
    }
    depends.push_back(axes);
  }
  is_common.resize(body.instructions.size());
  for (const ir::ValueId result : body.results) is_common[index(result)] = true;
  for (std::size_t i = body.instructions.size(); i-- > 0;) {
    if (!is_common[i]) continue;
    for (const ir::ValueId id : common_operands(body.instructions[i])) is_common[index(id)] = true;
  }
}

Scope::Scope(const StageCode& code)
    : code_(&code),
      known_(code.body.instructions.size()),
      values_(known_.size() * code.stage.jam * std::max(code.stage.unroll, 1U)) {
  for (const Value origin : code.origins) cursors_.insert(cursors_.end(), code.stage.jam, origin);
  emit_known();
}

void Scope::move(std::size_t axis, std::span<const Value> indices) {
  const ir::Stage& stage = code_->stage;
  open_[axis] = true;
  for (std::size_t number = 0; number < code_->tracks.size() && !indices.empty(); ++number) {
    const StageCode::Track& track = code_->tracks[number];
    if (!track.axes[axis]) continue;
    const bool is_jammed = track.axes[stage.jam_axis] && !stage.jam_fits;
    const auto cursors = std::span(cursors_).subspan(number * stage.jam, stage.jam);
    for (std::size_t copy = 0; copy < cursors.size(); ++copy) {
      cursors[copy] = copy > 0 && (!is_jammed || copy >= jam_)
                          ? cursors[0]
                          : moved(code_->builder, track, cursors[copy], axis,
                                  indices[std::min(copy, indices.size() - 1)]);
    }
  }
  emit_known();
}

Scope Scope::at(std::size_t axis, std::optional<Value> index) const {
  Scope inner = *this;
  inner.move(axis, index ? std::span<const Value>(&*index, 1) : std::span<const Value>());
  return inner;
}

Scope Scope::at_jam(std::span<const Value> indices) const {
  Scope inner = *this;
  inner.jam_ = code_->stage.jam;
  inner.move(code_->stage.jam_axis, indices);
  return inner;
}

Scope Scope::at_step(Value index, bool is_aligned) const {
  Scope inner = *this;
  inner.vectors_ = code_->stage.unroll;
  inner.spacing_ = code_->builder.machine().is_gpu() ? inner.vectors_ : 1;
  inner.is_aligned_ = is_aligned;
  inner.move(code_->stage.lane_axis, std::span(&index, 1));
  return inner;
}

Scope Scope::at_tail(Value index, Value mask, std::optional<Value> count) const {
  Scope inner = *this;
  inner.mask_ = mask;
  inner.count_ = count;
  inner.move(code_->stage.lane_axis, std::span(&index, 1));
  return inner;
}

Value Scope::runs_are_aligned() const {
  const Builder& builder = code_->builder;
  const ir::Stage& stage = code_->stage;
  Value stray = builder.number(0);
  const auto note = [&](Value number, std::int64_t multiple) {
    stray = builder.apply(Op::Or,
                          {stray, builder.apply(Op::And, {number, builder.number(multiple - 1)})});
  };
  for (std::size_t number = 0; number < code_->tracks.size(); ++number) {
    const StageCode::Track& track = code_->tracks[number];
    if (!track.element || !track.affine->strides[stage.lane_axis].is(1)) continue;
    note(builder->to_address(cursor(number, {})),
         static_cast<std::int64_t>(stage.unroll * itemsize(*track.element)));
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
      const bool is_to_come = !open_[axis] || (jam_ > 1 && axis == stage.jam_axis);
      if (is_to_come && track.axes[axis] && axis != stage.lane_axis)
        note(track.strides[axis], stage.unroll);
    }
  }
  return builder.apply(Op::Equal, {stray, builder.number(0)});
}

std::vector<Copy> Scope::copies_of(const AxisSet& axes) const {
  std::vector<Copy> result;
  for (std::uint32_t jam = 0; jam < (axes[code_->stage.jam_axis] ? jam_ : 1); ++jam) {
    for (std::uint32_t vector = 0; vector < (axes[code_->stage.lane_axis] ? vectors_ : 1);
         ++vector) {
      result.push_back({jam, vector});
    }
  }
  return result;
}

std::vector<Copy> Scope::copies() const { return copies_of(AxisSet().set()); }

std::size_t Scope::slot(std::size_t instruction, Copy copy) const {
  const ir::Stage& stage = code_->stage;
  const AxisSet& axes = code_->depends[instruction];
  const std::size_t row = (instruction * stage.jam) + (axes[stage.jam_axis] ? copy.jam : 0);
  return (row * std::max(stage.unroll, 1U)) + (axes[stage.lane_axis] ? copy.vector : 0);
}

Value Scope::get(ir::ValueId id, Copy copy) const { return values_[slot(index(id), copy)]; }

Value Scope::result(std::size_t number, Copy copy) const {
  return get(code_->body.results[number], copy);
}

void Scope::emit_known() {
  for (std::size_t i = 0; i < known_.size(); ++i) {
    if (known_[i] || !code_->is_common[i] || (code_->depends[i] & ~open_).any()) continue;
    code_->body.instructions[i].op == Op::Rare ? emit_rare(i) : emit_plain(i);
  }
}

void Scope::emit_plain(std::size_t number) {
  const Builder& builder = code_->builder;
  const ir::Instruction& instruction = code_->body.instructions[number];
  known_[number] = true;
  // Its Gather does the loading.
  if (instruction.op == Op::Input && code_->stage.ports[instruction.immediate].access.choice)
    return;
  std::vector<Value> operands;
  for (const Copy copy : copies_of(code_->depends[number])) {
    operands.clear();
    for (const ir::ValueId operand : instruction.used()) operands.push_back(get(operand, copy));
    Value& value = values_[slot(number, copy)];
    if (instruction.op == Op::Input && is_run(instruction.immediate) &&
        code_->stage.ports[instruction.immediate].guards.empty()) {
      if (copy.vector > 0) continue;
      std::ranges::copy(
          builder->load_run(cursor(instruction.immediate, copy), instruction.dtype, vectors_),
          &value);
    } else if (instruction.op == Op::Input) {
      value = read(instruction.immediate, copy);
    } else if (instruction.op == Op::Gather) {
      value = gather(code_->body[instruction.operands[0]].immediate, operands[1], copy);
    } else if (instruction.op == Op::Constant) {
      value = builder->constant(instruction.dtype, instruction.immediate);
    } else {
      // Inside a rare path, a rarer one is not worth a branch of its own.
      const Op op = instruction.op == Op::Rare ? Op::Select : instruction.op;
      value = builder->apply(op, instruction.dtype, operands);
    }
  }
}

void Scope::emit_rare(std::size_t number) {
  const Builder& builder = code_->builder;
  const auto [condition, slow, fast] = code_->body.instructions[number].operands;
  const std::vector<Copy> copies = copies_of(code_->depends[number]);
  const bool varies = code_->depends[number][code_->stage.lane_axis];

  std::optional<Value> needed;
  std::vector<Variable> variables;
  for (const Copy copy : copies) {
    needed = needed ? builder.apply(Op::Or, {*needed, get(condition, copy)}) : get(condition, copy);
    variables.push_back(
        builder->declare(varies ? builder->spread(get(fast, copy)) : get(fast, copy)));
  }
  std::vector<bool> wanted(number);
  wanted[index(slow)] = true;
  for (std::size_t i = number; i-- > 0;) {
    wanted[i] = wanted[i] && !known_[i];
    if (!wanted[i]) continue;
    for (const ir::ValueId id : code_->body.instructions[i].used()) wanted[index(id)] = true;
  }

  const Value anywhere = needed.value_or(Value{});
  builder->begin_if(builder->is_varying(anywhere) ? builder->any(anywhere) : anywhere, true);
  Scope branch = *this;
  for (std::size_t i = 0; i < number; ++i) {
    if (wanted[i]) branch.emit_plain(i);
  }
  branch.emit_plain(number);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    builder->set(variables[i], branch.values_[slot(number, copies[i])]);
  }
  builder->end_if();
  for (std::size_t i = 0; i < copies.size(); ++i) {
    values_[slot(number, copies[i])] = builder->get(variables[i]);
  }
  known_[number] = true;
}

void Scope::fetch_ahead(std::size_t number, Copy copy) const {
  const StageCode::Track& track = code_->tracks[number];
  if (!track.ahead || !track.element) return;
  code_->builder->prefetch(
      code_->builder->advance(cursor(number, copy), *track.ahead, *track.element));
}

bool Scope::is_run(std::size_t number) const {
  const StageCode::Track& track = code_->tracks[number];
  return is_aligned_ && track.element && track.affine->strides[code_->stage.lane_axis].is(1);
}

Value Scope::cursor(std::size_t number, Copy copy) const {
  const ir::Stage& stage = code_->stage;
  const StageCode::Track& track = code_->tracks[number];
  Value first = cursors_[(number * stage.jam) + copy.jam];
  if (stage.jam_fits && copy.jam > 0 && track.axes[stage.jam_axis]) {
    first = moved(code_->builder, track, first, stage.jam_axis, code_->builder.number(copy.jam));
  }
  if (copy.vector == 0 || !track.axes[stage.lane_axis]) return first;
  const Value steps =
      code_->builder.number(std::int64_t{copy.vector} * (spacing_ > 1 ? 1 : stage.lanes));
  return moved(code_->builder, track, first, stage.lane_axis, steps);
}

Value Scope::index_value(std::size_t number, Copy copy) const {
  const Builder& builder = code_->builder;
  const StageCode::Track& track = code_->tracks[number];
  if (!track.axes[code_->stage.lane_axis]) return cursor(number, copy);
  Value lanes = builder.convert(Op::Cast, builder->lane_index(), DType::Int64);
  if (spacing_ > 1) lanes = builder.multiply(lanes, builder.number(spacing_));
  return moved(builder, track, cursor(number, copy), code_->stage.lane_axis, lanes);
}

Lanes Scope::lanes_of(std::size_t number) const {
  const StageCode::Track& track = code_->tracks[number];
  const std::size_t axis = code_->stage.lane_axis;
  if (!track.axes[axis]) return {};
  if (spacing_ > 1) {
    return {Lanes::Kind::Strided,
            code_->builder.multiply(track.strides[axis], code_->builder.number(spacing_)),
            {}};
  }
  const bool is_contiguous = track.affine->strides[axis].is(1);
  return {.kind = is_contiguous ? Lanes::Kind::Contiguous : Lanes::Kind::Strided,
          .stride = track.strides[axis],
          .mask = track.is_padded ? std::nullopt : mask_,
          .count = is_contiguous && !track.is_padded ? count_ : std::nullopt};
}

std::optional<Value> Scope::inside(const Port& port, Copy copy) const {
  const Builder& builder = code_->builder;
  std::optional<Value> all;
  for (const std::uint32_t guard : port.guards) {
    const Value holds = builder.is_within(index_value(code_->guard_track(guard), copy),
                                          code_->guard_extents[guard]);
    all = all ? builder.apply(Op::And, {*all, holds}) : holds;
  }
  return all;
}

Value Scope::read(std::size_t number, Copy copy) const {
  const Builder& builder = code_->builder;
  const Port& port = code_->stage.ports[number];
  const DType dtype = carrier(port.dtype);
  if (port.kind == Port::Kind::Index) return index_value(number, copy);
  if (port.kind == Port::Kind::Scalar || port.kind == Port::Kind::Passed) {
    const Value bits = cursor(number, copy);
    if (dtype == DType::Bool) return builder.apply(Op::NotEqual, {bits, builder.number(0)});
    return builder.convert(Op::Bitcast, builder.convert(Op::Cast, bits, unsigned_like(dtype)),
                           dtype);
  }
  const std::optional<Value> guarded = inside(port, copy);
  if (port.kind == Port::Kind::Inside) return guarded.value_or(builder->constant(DType::Bool, 1));

  fetch_ahead(number, copy);
  return load(cursor(number, copy), dtype, lanes_of(number), guarded);
}

Value Scope::load(Value pointer, DType dtype, Lanes lanes, std::optional<Value> guard) const {
  const Builder& builder = code_->builder;
  if (guard) {
    const bool varies = builder->is_varying(*guard) || lanes.kind != Lanes::Kind::Uniform;
    Value mask = varies && mask_ ? builder.apply(Op::And, {*guard, *mask_}) : *guard;
    if (varies) {
      mask = lanes.kind == Lanes::Kind::Uniform ? builder->any(mask) : builder->spread(mask);
    }
    lanes.mask = mask;
    lanes.count.reset();
  }
  return builder->load(pointer, dtype, lanes);
}

Value Scope::gather(std::size_t number, Value row, Copy copy) const {
  const Builder& builder = code_->builder;
  const Port& port = code_->stage.ports[number];
  const StageCode::Track& track = code_->tracks[number];
  const DType dtype = carrier(port.dtype);
  Value guard = builder.is_within(row, track.row_count);
  if (const auto outer = inside(port, copy)) guard = builder.apply(Op::And, {guard, *outer});
  Value distance = builder.multiply(row, track.row_stride);
  const Lanes lanes = lanes_of(number);
  if (!builder->is_varying(row)) {
    return load(builder->advance(cursor(number, copy), distance, dtype), dtype, lanes, guard);
  }
  if (lanes.kind != Lanes::Kind::Uniform) {
    const Value lane = builder.convert(Op::Cast, builder->lane_index(), DType::Int64);
    distance = builder.add(distance, builder.multiply(lane, lanes.stride));
  }
  return load(cursor(number, copy), dtype, {Lanes::Kind::Indexed, distance, {}}, guard);
}

void Scope::scatter(std::size_t sink, std::size_t number) const {
  const Builder& builder = code_->builder;
  const ir::Sink& how = code_->stage.sinks[sink];
  const StageCode::Track& track = code_->tracks[code_->sink_track(sink)];
  const DType dtype = carrier(how.dtype);
  for (const Copy copy : copies()) {
    // On a CPU the lanes share a row.
    const Value row = builder->first_lane(result(number + 1, copy));
    builder->begin_if(builder.is_within(row, track.row_count), false);
    const auto [first, lanes] = destination(sink, copy);
    const Value pointer = builder->advance(first, builder.multiply(row, track.row_stride), dtype);
    Value value = result(number, copy);
    if (how.combiner != Op::Select) {
      value = builder.compute(how.combiner, std::array{builder->load(pointer, dtype, lanes), value},
                              std::array{how.dtype, how.dtype});
    }
    builder->store(pointer, value, lanes);
    builder->end_if();
  }
}

void Scope::store(std::size_t sink, std::size_t number) const {
  std::vector<Value> run;
  for (const Copy copy : copies()) {
    if (!is_run(code_->sink_track(sink))) {
      fetch_ahead(code_->sink_track(sink), copy);
      const auto [pointer, lanes] = destination(sink, copy);
      code_->builder->store(pointer, result(number, copy), lanes);
      continue;
    }
    run.push_back(result(number, copy));
    if (run.size() < vectors_) continue;
    code_->builder->store_run(cursor(code_->sink_track(sink), {copy.jam, 0}), run);
    run.clear();
  }
}

std::pair<Value, Lanes> Scope::destination(std::size_t sink, Copy copy) const {
  return {cursor(code_->sink_track(sink), copy), lanes_of(code_->sink_track(sink))};
}

}  // namespace hotfuse::codegen
