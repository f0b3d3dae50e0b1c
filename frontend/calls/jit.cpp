// A call of a jitted function, on flat lists of leaves. Everything from `find` to the end of `run`
// is on the path of a steady step, and must not allocate.
#include "hotfuse/jit.hpp"

#include <algorithm>
#include <bit>

#include "frontend/bundle/recorder.hpp"
#include "frontend/calls/destinations.hpp"
#include "frontend/calls/jit_cache.hpp"
#include "frontend/calls/overlap.hpp"
#include "frontend/free_list.hpp"
#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "support/error.hpp"
#include "support/options.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::detail {

struct JitCall::Frame {
  /// The leaves of argument `argnum`, as a range of positions.
  [[nodiscard]] std::pair<std::size_t, std::size_t> leaves_of(std::size_t argnum,
                                                              std::string_view option) const {
    if (argnum >= arguments.ends.size()) {
      fail(ErrorKind::Value, "jit: {} names argument {}, but the call has {}", option, argnum,
           arguments.ends.size());
    }
    return {argnum == 0 ? 0 : arguments.ends[argnum - 1], arguments.ends[argnum]};
  }

  [[nodiscard]] Record& record(std::size_t leaf) const {
    return *Record::of(*arguments.leaves[leaf]);
  }

  [[nodiscard]] frontend::Signature signature(const JitOptions& options,
                                              std::vector<ArgumentNote> notes) const;
  void protect_shared_loans();
  void gather_inputs();
  void return_donations() noexcept;

  std::optional<timeline::Span> span;
  Arguments arguments;
  std::vector<std::size_t> donated;  ///< The positions of the stored leaves that are, ascending.
  frontend::Destinations destinations;
  Digest key;
  std::shared_ptr<const JitPlan> plan;
  std::vector<runtime::Tensor> inputs;
  std::vector<runtime::Tensor> outputs;
  Arrays results;
  frontend::OverlapFinder overlaps;
  std::vector<runtime::Storage> protections;
  Frame* next_free = nullptr;
};

namespace {

// More than one, since copying a user's tree may call a jitted function.
using Frames = frontend::FreeList<JitCall::Frame, 4>;

/// Functions of one name from one line count as one, however often that line runs.
timeline::Id profile_id(const frontend::Identity& function) {
  const timeline::Id id = hash_bytes(std::as_bytes(std::span(function.name)),
                                     std::bit_cast<std::uint64_t>(function.site));
  if (!timeline::wants(id, timeline::Field::Name)) return id;
  const timeline::Span span(timeline::Phase::Profiler);
  timeline::note(id, timeline::Field::Name, function.name);
  if (const auto [file, line] = resolve(function.site); !file.empty()) {
    timeline::note(id, timeline::Field::Source, file, line);
  }
  return id;
}

}  // namespace

frontend::Signature JitCall::Frame::signature(const JitOptions& options,
                                              std::vector<ArgumentNote> notes) const {
  if (notes.empty()) notes.resize(arguments.leaves.size(), {.leaves = 1});
  frontend::Signature signature{.arguments = std::move(notes),
                                .options = hotfuse::options(),
                                .options_generation = hotfuse::options_generation(),
                                .destinations = destinations.count};
  signature.leaves.reserve(arguments.leaves.size());
  for (const Array* leaf : arguments.leaves) {
    const Record& held = *Record::of(*leaf);
    signature.leaves.push_back({frontend::type_of(*leaf), frontend::layout_of(*leaf).strides,
                                held.kind == Record::Kind::Scalar, held.device});
  }
  for (const std::size_t argnum : options.static_argnums) {
    for (auto [leaf, end] = leaves_of(argnum, "static_argnums"); leaf < end; ++leaf) {
      signature.leaves[leaf].static_value = record(leaf).bits;
    }
  }
  return signature;
}

/// The same memory can be borrowed twice, which no count of references shows. One more reference
/// keeps the executable from writing there.
void JitCall::Frame::protect_shared_loans() {
  const auto is_loan = [&](std::size_t leaf) { return record(leaf).tensor.storage.is_borrowed(); };
  if (std::ranges::none_of(donated, is_loan)) return;
  const std::size_t leaves = arguments.leaves.size();
  for (std::size_t leaf = 0; leaf < leaves; ++leaf) {
    overlaps.add(record(leaf), leaf, std::ranges::binary_search(donated, leaf));
  }
  for (const Array& array : plan->captured) overlaps.add(*Record::of(array), leaves, false);
  overlaps.drain([&](std::size_t one, std::size_t other) {
    for (const std::size_t leaf : {one, other}) {
      if (leaf < leaves) protections.push_back(record(leaf).tensor.storage);
    }
  });
}

/// A donated record gives up its reference, so the executable sees the only one unless the memory
/// is also passed, viewed or captured elsewhere.
void JitCall::Frame::gather_inputs() {
  inputs.resize(arguments.leaves.size());
  for (const Array& array : plan->captured) inputs.push_back(Record::of(array)->tensor);
  auto next_donated = donated.begin();
  for (std::size_t leaf = 0; leaf < arguments.leaves.size(); ++leaf) {
    if (next_donated != donated.end() && *next_donated == leaf) {
      ++next_donated;
    } else {
      inputs[leaf] = record(leaf).tensor;
    }
  }
  for (runtime::Tensor& place : std::span(inputs).first(destinations.count)) {
    place.storage = runtime::Storage::borrow(place.data, {}, true);
  }
  for (const std::size_t leaf : donated) {
    Record& giver = record(leaf);
    if (giver.kind == Record::Kind::Donated) {
      inputs[leaf] = inputs[giver.donor];
    } else {
      giver.kind = Record::Kind::Donated;
      giver.donor = static_cast<std::uint32_t>(leaf);
      inputs[leaf] = std::move(giver.tensor);
    }
  }
}

void JitCall::Frame::return_donations() noexcept {
  for (const std::size_t leaf : donated) {
    record(leaf).kind = Record::Kind::Stored;
    record(leaf).tensor = std::move(inputs[leaf]);
  }
}

std::shared_ptr<JitCache> make_jit_cache(JitOptions options, Site site) {
  std::vector<std::size_t>& donated = options.donate_argnums;
  std::ranges::sort(donated);
  donated.erase(std::ranges::unique(donated).begin(), donated.end());
  frontend::Identity identity{options.name, locate(site.file, site.line)};
  if (identity.name.empty()) {
    const std::string_view file = site.file.substr(site.file.rfind('/') + 1);
    identity.name = identity.site ? fmt::format("{}:{}", file, site.line) : "jit";
  }
  return std::make_shared<JitCache>(std::move(options), std::move(identity));
}

JitCall::JitCall(JitCache& cache) : cache_(cache), frame_(Frames::take()) {
  if (timeline::is_on()) frame_->span.emplace(timeline::Phase::Call, profile_id(cache.identity));
}

JitCall::~JitCall() {
  frame_->arguments.leaves.clear();
  frame_->arguments.structure.clear();
  frame_->arguments.ends.clear();
  frame_->donated.clear();
  frame_->destinations.count = 0;
  frame_->plan.reset();
  frame_->inputs.clear();
  frame_->outputs.clear();
  frame_->results.clear();
  frame_->overlaps.clear();
  frame_->protections.clear();
  frame_->span.reset();
  Frames::give(frame_);
}

JitCall::Arguments& JitCall::arguments() { return frame_->arguments; }

void JitCall::set_destinations(std::size_t count) { frame_->destinations.count = count; }

const void* JitCall::result_structure() const { return frame_->plan->result_structure.get(); }

bool JitCall::find() {
  Frame& frame = *frame_;
  std::vector<std::int64_t>& key = frame.arguments.structure;
  const std::int64_t structure_words = std::ssize(key);
  for (const Array* leaf : frame.arguments.leaves) {
    frontend::append_key(key, frontend::readable("jit", *leaf));
  }
  for (const std::size_t argnum : cache_.options.static_argnums) {
    for (auto [leaf, end] = frame.leaves_of(argnum, "static_argnums"); leaf < end; ++leaf) {
      if (!frame.record(leaf).weak) {
        fail(ErrorKind::Type, "jit: static argument {} holds {}, but only numbers can be static",
             argnum, frontend::describe(*frame.arguments.leaves[leaf]));
      }
      key.push_back(static_cast<std::int64_t>(frame.record(leaf).bits));
    }
  }
  for (const std::size_t argnum : cache_.options.donate_argnums) {
    for (auto [leaf, end] = frame.leaves_of(argnum, "donate_argnums"); leaf < end; ++leaf) {
      if (frame.record(leaf).kind == Record::Kind::Stored) frame.donated.push_back(leaf);
    }
  }
  frame.destinations.survey(frame.arguments.leaves, key);
  for (const std::size_t end : frame.arguments.ends) key.push_back(static_cast<std::int64_t>(end));
  key.push_back(structure_words);
  key.push_back(static_cast<std::int64_t>(hotfuse::options_generation()));
  frame.key = frontend::digest_of(key);
  frame.plan = cache_.plans.find(frame.key);
  return frame.plan != nullptr;
}

void JitCall::trace(const std::function<Results(Leaves)>& function, CallNote note) {
  const frontend::HostScreen screen;
  Frame& frame = *frame_;
  std::vector<frontend::ArrayType> types;
  std::vector<ir::InputLayout> layouts;
  frontend::Placement placement;
  for (const Array* leaf : frame.arguments.leaves) {
    placement.add("jit", *leaf);
    types.push_back(frontend::type_of(*leaf));
    layouts.push_back(frontend::layout_of(*leaf));
  }
  for (const std::size_t leaf : frame.donated) layouts[leaf].donated = frame.record(leaf).dense;
  frame.destinations.mark(layouts);

  const frontend::Identity& identity = cache_.identity;
  cache_.history.add(identity, frame.key,
                     frame.signature(cache_.options, std::move(note.arguments)), note.path);

  std::shared_ptr<const void> structure;
  const auto on_tracers = [&](Leaves tracers) {
    Arrays leaves(tracers.begin(), tracers.end());
    for (const std::size_t argnum : cache_.options.static_argnums) {
      for (auto [leaf, end] = frame.leaves_of(argnum, "static_argnums"); leaf < end; ++leaf) {
        leaves[leaf] = *frame.arguments.leaves[leaf];
      }
    }
    frame.destinations.unify(leaves);
    Results results = function(leaves);
    frame.destinations.fit(frame.arguments.leaves, results.leaves);
    structure = std::move(results.structure);
    return std::move(results.leaves);
  };
  frontend::Traced traced = frontend::trace(types, on_tracers, {identity.name, identity.site});

  frontend::Placement whole = placement;
  for (const Array& array : traced.captured) whole.add("jit", array);
  const Device device = whole.choose(traced.outputs);
  frame.destinations.check_device(frame.arguments.leaves, device);
  Arrays captured;
  for (Array array : traced.captured) {
    // Only borrowed memory can change, and so has to be copied at every call.
    if (device.is_gpu() && !Record::of(array)->tensor.storage.is_borrowed())
      array = to_device(array, device);
    placement.add("jit", array);
    layouts.push_back(frontend::layout_of(array));
    const Record& record = *Record::of(array);
    captured.push_back(frontend::make_stored(record.dtype, record.shape(), record.strides(),
                                             record.tensor, record.device));
  }
  if (bundle::is_recording()) {
    Arrays inputs;
    for (const Array* leaf : frame.arguments.leaves) inputs.push_back(*leaf);
    inputs.insert(inputs.end(), captured.begin(), captured.end());
    bundle::record_call(traced.graph, layouts, inputs, traced.outputs);
  }
  frame.plan = std::make_shared<const JitPlan>(
      JitPlan{frontend::Program(traced.graph, layouts, std::move(traced.outputs), placement),
              std::move(captured), std::move(traced.narrowings), std::move(structure)});
  cache_.plans.insert(frame.key, frame.plan, 1);
}

std::span<Array> JitCall::run() {
  Frame& frame = *frame_;
  const JitPlan& plan = *frame.plan;
  for (const auto& [input, dtype, operation] : plan.narrowings) {
    frontend::scalar_bits(operation, frame.record(input), dtype);
  }
  frame.outputs.resize(plan.program.output_count());
  frame.results.resize(plan.program.output_count());
  frame.destinations.check_captured(frame.arguments.leaves, plan.captured);
  frame.protect_shared_loans();
  frame.gather_inputs();
  try {
    plan.program.run(frame.inputs, frame.outputs, frame.results);
  } catch (const runtime::Interrupted&) {
    throw;
  } catch (...) {
    frame.return_donations();
    throw;
  }
  return frame.results;
}

const Array& static_number(const Array& number) {
  if (!frontend::known_number(number)) {
    fail(ErrorKind::Type,
         "jit: a number is a run-time value, but its parameter is a C++ number; make the parameter "
         "an Array, or list the argument in static_argnums");
  }
  return number;
}

}  // namespace hotfuse::detail
