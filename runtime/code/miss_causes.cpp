#include "runtime/code/miss_causes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "runtime/code/kernel_note.hpp"
#include "support/process.hpp"
#include "support/split.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {
namespace {

using timeline::Reason;
using Notes = std::vector<KernelNote>;

constexpr std::size_t kMostNotes = 512;

constinit thread_local const Seeking* current = nullptr;

struct Noted {
  Digest key;
  std::shared_ptr<const KernelNote> note;
  bool was_compiled = false;
};

struct History {
  ForkSafeMutex mutex;
  std::deque<Noted> own;  ///< The latest last.
  std::string folder;     ///< Whose notes `stored` holds, as they were when first needed.
  std::shared_ptr<const Notes> stored;
};

std::shared_ptr<const Notes> stored_notes(const cache::DiskCache& disk) {
  auto& history = process_wide<History>();
  {
    const std::lock_guard lock(history.mutex);
    if (history.stored && history.folder == disk.folder()) return history.stored;
  }
  auto notes = std::make_shared<Notes>();
  const std::string text = disk.notes();
  for (std::string_view rest = text; !rest.empty();) {
    if (auto note = KernelNote::parse(take_until(rest, '\n'))) notes->push_back(std::move(*note));
  }
  const std::lock_guard lock(history.mutex);
  history.folder = disk.folder();
  return history.stored = std::move(notes);
}

/// Explains the misses of one plan.
class Inquiry {
 public:
  explicit Inquiry(const cache::DiskCache& disk) : disk_(disk), stored_(stored_notes(disk)) {
    {
      auto& history = process_wide<History>();
      const std::lock_guard lock(history.mutex);
      own_ = history.own;
    }
    if (current == nullptr) return;
    const ir::Plan& plan = current->plan;
    std::vector<bool> is_listed(plan.kernels.size());
    for (std::size_t i = 0; i < plan.launches.size(); ++i) {
      const auto* launch = std::get_if<ir::KernelLaunch>(&plan.launches[i]);
      if (launch == nullptr || is_listed[launch->kernel]) continue;
      is_listed[launch->kernel] = true;
      origins_.emplace(ir::serialize(plan.kernels[launch->kernel]), &plan.origins[i]);
    }
  }

  void report(const Miss& miss, const KernelNote& note) const {
    const Explanation why = explain(miss, note);
    const auto origin = origins_.find(miss.request->kernel);
    const bool is_known = origin != origins_.end();
    std::vector<SourceLine> lines;
    if (is_known) lines = resolve(origin->second->sources);
    lines.resize(1);
    timeline::report({.event = timeline::Event::Miss,
                      .reason = why.reason,
                      .subject = is_known ? origin->second->name : miss.request->name,
                      .kernel = timeline::id_of(miss.key),
                      .what = why.what,
                      .detail = why.detail,
                      .file = lines[0].file,
                      .line = lines[0].line});
  }

 private:
  [[nodiscard]] Explanation explain(const Miss& miss, const KernelNote& note) const {
    using Kind = cache::Absence::Kind;
    if (miss.is_undecodable) return {Reason::Damaged, "", "its entry holds no code"};
    const auto [kind, why] = disk_.why_absent(miss.key);
    if (kind == Kind::Damaged) return {Reason::Damaged, "", "its entry is not used: " + why};
    if (kind == Kind::Evicted) return {Reason::Evicted, "cache_size", why};
    const auto is_it = [&](const KernelNote& each) {
      return each[KernelNote::kKey] == note[KernelNote::kKey];
    };
    const bool was_compiled =
        std::ranges::any_of(*stored_, is_it) || std::ranges::any_of(own_, [&](const Noted& each) {
          return each.was_compiled && each.key == miss.key;
        });
    if (was_compiled && kind == Kind::Missing) {
      return {Reason::Evicted, "", "it was compiled before, but the cache no longer has its entry"};
    }
    if (std::optional<Explanation> difference = nearest(note); difference && !was_compiled) {
      return std::move(*difference);
    }
    if (kind == Kind::NoCache) return {Reason::NoCache, "", why};
    return {Reason::First, "", "no kernel like it has been compiled"};
  }

  /// Of those that are as near, the latest.
  [[nodiscard]] std::optional<Explanation> nearest(const KernelNote& note) const {
    std::optional<Explanation> best;
    const auto consider = [&](const KernelNote& earlier, std::string_view where) {
      std::optional<Explanation> found = compare(earlier, note);
      if (!found || (best && best->distance < found->distance)) return;
      found->detail = fmt::format("the nearest kernel {} is for {}", where, found->detail);
      best = std::move(found);
    };
    for (const KernelNote& earlier : *stored_) consider(earlier, "in the cache");
    for (const Noted& earlier : own_) consider(*earlier.note, "in this process");
    return best;
  }

  const cache::DiskCache& disk_;
  std::shared_ptr<const Notes> stored_;
  std::deque<Noted> own_;
  std::unordered_map<std::string, const ir::Origin*> origins_;  ///< By the kernel's bytes.
};

}  // namespace

Seeking::Seeking(const ir::Plan& plan, const ir::Graph& graph,
                 std::span<const ir::InputLayout> inputs)
    : plan(plan), graph(graph), inputs(inputs), outer_(std::exchange(current, this)) {}

Seeking::~Seeking() { current = outer_; }

void note_misses(std::span<const Miss> misses, const cache::DiskCache& disk) {
  if (misses.empty()) return;
  const KernelNote common =
      current != nullptr ? KernelNote::of(current->graph, current->inputs) : KernelNote();
  std::vector<Noted> fresh;
  for (const Miss& miss : misses) {
    fresh.push_back({miss.key, std::make_shared<KernelNote>(common.with(*miss.request, miss.key))});
  }
  if (timeline::is_on()) {
    const timeline::Span span(timeline::Phase::Profiler);
    const Inquiry inquiry(disk);
    for (std::size_t i = 0; i < misses.size(); ++i) inquiry.report(misses[i], *fresh[i].note);
  }
  auto& history = process_wide<History>();
  const std::lock_guard lock(history.mutex);
  history.own.insert(history.own.end(), fresh.begin(), fresh.end());
  while (history.own.size() > kMostNotes) history.own.pop_front();
}

void note_compiled(std::span<const cache::Item> items, const cache::DiskCache& disk) {
  std::string lines;
  {
    auto& history = process_wide<History>();
    const std::lock_guard lock(history.mutex);
    for (const cache::Item& item : items) {
      const auto found =
          std::ranges::find(history.own.rbegin(), history.own.rend(), item.key, &Noted::key);
      if (found == history.own.rend()) continue;
      found->was_compiled = true;
      lines += found->note->line();
    }
  }
  disk.add_notes(lines);
}

}  // namespace hotfuse::runtime
