#include "frontend/c/shortcut.hpp"

#include <algorithm>

#include "frontend/c/jitted.hpp"
#include "frontend/calls/overlap.hpp"
#include "support/options.hpp"

namespace hotfuse::c {

using detail::Record;

bool ShortCall::describe(std::span<const hotfuse_buffer> buffers) {
  for (const hotfuse_buffer& buffer : buffers) {
    if (buffer.struct_size != sizeof(buffer) || buffer.data == nullptr ||
        buffer.device.kind != HOTFUSE_CPU || buffer.device.index != 0 || buffer.rank < 0 ||
        buffer.rank > static_cast<int>(Shape::kMaxRank) ||
        (buffer.rank > 0 && buffer.shape == nullptr)) {
      return false;
    }
    const bool has_strides = buffer.strides != nullptr;
    const bool has_name = buffer.name != nullptr;
    words_.push_back((std::int64_t{buffer.dtype} << 32) | (buffer.rank << 2) |
                     (int{has_strides} << 1) | int{has_name});
    for (std::int32_t axis = 0; axis < buffer.rank; ++axis) {
      words_.push_back(buffer.shape[axis]);
      if (has_strides) words_.push_back(buffer.strides[axis]);
    }
    if (has_name) detail::append_text(words_, buffer.name);
    places_.emplace_back().data = reinterpret_cast<std::intptr_t>(buffer.data);
  }
  return true;
}

const ShortCall::Output* ShortCall::twin_of(const Place& input) const {
  const bool has_twin = input.next < outputs_.size() && outputs_[input.next].data == input.data;
  return has_twin ? &outputs_[input.next] : nullptr;
}

void ShortCall::locate_inputs() {
  std::ranges::sort(outputs_, {}, &Output::data);
  for (std::size_t i = outputs_.size(); i < places_.size(); ++i) {
    Place& input = places_[i];
    input.next = static_cast<std::size_t>(
        std::ranges::lower_bound(outputs_, input.data, {}, &Output::data) - outputs_.begin());
    if (const Output* twin = twin_of(input)) {
      words_.push_back(static_cast<std::int64_t>((i << 32) | twin->number));
    }
  }
}

/// Whether each buffer is aligned, and nothing but its twins comes within the reach of an output.
bool ShortCall::fits(std::span<const Shortcut::Reach> reaches) const {
  const auto low = [&](std::size_t i) { return places_[i].data + reaches[i].low; };
  const auto high = [&](std::size_t i) { return places_[i].data + reaches[i].high; };
  for (std::size_t k = 1; k < outputs_.size(); ++k) {
    if (high(outputs_[k - 1].number) > low(outputs_[k].number)) return false;
  }
  for (std::size_t i = 0; i < places_.size(); ++i) {
    if ((places_[i].data & (reaches[i].alignment - 1)) != 0) return false;
    if (i < outputs_.size() || twin_of(places_[i]) != nullptr) continue;
    const std::size_t next = places_[i].next;
    if (next > 0 && high(outputs_[next - 1].number) > low(i)) return false;
    if (next < outputs_.size() && high(i) > low(outputs_[next].number)) return false;
  }
  return true;
}

bool ShortCall::run(Shortcuts& shortcuts, detail::JitCache& cache,
                    std::span<const hotfuse_buffer> outputs,
                    std::span<const hotfuse_buffer> inputs) {
  words_.push_back(static_cast<std::int64_t>(options_generation()));
  words_.push_back(std::ssize(outputs));
  words_.push_back(std::ssize(inputs));
  if (!describe(outputs) || !describe(inputs)) return false;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs_.push_back({places_[i].data, i});
  locate_inputs();

  const Digest key = frontend::digest_of(words_);
  const std::shared_ptr<const Shortcut> shortcut = shortcuts.find(key);
  if (shortcut == nullptr) unknown_ = key;
  if (shortcut == nullptr || !fits(shortcut->reaches)) return false;
  const std::shared_ptr<const detail::JitPlan> plan = cache.plans.find(shortcut->plan);
  if (plan == nullptr || !plan->captured.empty()) return false;

  // The plan's inputs, and after them room for its outputs.
  tensors_.resize(std::max(tensors_.size(), places_.size() + outputs.size()));
  results_.resize(outputs.size());
  for (std::size_t i = 0; i < places_.size(); ++i) {
    void* const data = (i < outputs.size() ? outputs[i] : inputs[i - outputs.size()]).data;
    tensors_[i].data = static_cast<std::byte*>(data);
    if (i < outputs.size()) tensors_[i].storage = runtime::Storage::borrow(data, {}, true);
  }
  const std::span all(tensors_);
  plan->program.run(all.first(places_.size()), all.subspan(places_.size(), outputs.size()),
                    results_);
  return true;
}

void ShortCall::remember(Shortcuts& shortcuts, std::span<const Array> arrays, const Digest& plan) {
  if (!unknown_) return;
  found_.plan = plan;
  found_.reaches.clear();
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Record& record = *Record::of(arrays[i]);
    if (ir::element_count(record.shape()) == 0) return;
    const Output* twin = i < outputs_.size() ? nullptr : twin_of(places_[i]);
    if (twin != nullptr && !frontend::is_same_view(record, *Record::of(arrays[twin->number]))) {
      return;
    }
    const auto [low, high] = frontend::bytes_reached(record);
    found_.reaches.push_back({low, high, static_cast<std::intptr_t>(itemsize(record.dtype))});
  }
  if (fits(found_.reaches)) shortcuts.insert(*unknown_, std::make_shared<Shortcut>(found_), 1);
}

void ShortCall::clear() {
  // Of the tensors, only those of the outputs have storage.
  for (std::size_t i = 0; i < results_.size(); ++i) tensors_[i].storage = {};
  results_.clear();
  words_.clear();
  unknown_.reset();
  places_.clear();
  outputs_.clear();
}

}  // namespace hotfuse::c
