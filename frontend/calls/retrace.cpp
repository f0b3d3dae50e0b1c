#include "frontend/calls/retrace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "support/log.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::frontend {
namespace {

using timeline::Reason;

constexpr std::size_t kRecentSignatures = 16;
constexpr std::size_t kRememberedKeys = 16 * kMaxPlansPerFunction;
constexpr std::size_t kMostCulprits = 256;
constexpr std::size_t kMostSites = 4096;

/// How many traces one thing may cause without a warning. Data comes in a few shapes as a rule.
std::size_t patience(Reason reason) {
  return reason == Reason::Shape || reason == Reason::Layout ? 32 : 16;
}

std::string_view remedy(Reason reason) {
  switch (reason) {
    case Reason::StaticArgument:
      return "pass a number that changes as a run-time value, not a static one";
    case Reason::Shape:
      return "pad it to a few sizes";
    case Reason::Layout:
      return "pass a dense copy, or views with the same strides";
    case Reason::Option:
      return "set the options once, before the first call";
    case Reason::Evicted:
      return "call it with fewer kinds of arguments";
    default:
      return "keep it the same from call to call";
  }
}

std::string argument_name(const Signature& signature, std::size_t argument) {
  const std::string& name = signature.arguments[argument].name;
  return name.empty() ? fmt::format("argument {}", argument) : name;
}

/// The thing that differs, and the same with the way to its leaf.
struct Naming {
  std::string what;
  std::string exactly;
};

Naming name_of(const Difference& difference, const Identity& function, const Signature& signature,
               const decltype(detail::CallNote::path)& path) {
  if (!difference.option.empty()) return {difference.option, "the option " + difference.option};
  if (!difference.argument) {
    return {"", difference.reason == Reason::Option ? "the options" : "the arguments"};
  }
  if (difference.leaf && *difference.leaf < function.leaves.size()) {
    return {function.leaves[*difference.leaf].name, function.leaves[*difference.leaf].name};
  }
  const std::size_t argument = *difference.argument;
  const std::string what = argument_name(signature, argument);
  if (!difference.leaf) return {what, what};
  std::size_t leaf = *difference.leaf;
  for (std::size_t i = 0; i < argument; ++i) leaf -= signature.arguments[i].leaves;
  if (path) return {what, what + path(argument, leaf)};
  if (signature.arguments[argument].leaves == 1) return {what, what};
  return {what, fmt::format("array {} of {}", leaf, what)};
}

/// Whether a function of this name and line has had this first trace before, in a profile.
bool was_jitted_before(const Identity& function, const Digest& key) {
  struct Seen {
    ForkSafeMutex mutex;
    std::set<std::tuple<Location, std::string, Digest>> firsts;
  };
  if (!function.site) return false;
  auto& seen = process_wide<Seen>();
  const std::lock_guard lock(seen.mutex);
  if (seen.firsts.size() == kMostSites) seen.firsts.clear();
  return !seen.firsts.emplace(function.site, function.name, key).second;
}

void report(const Identity& function, Reason reason, std::string_view what, std::string_view detail,
            Location location) {
  const SourceLine source =
      timeline::during(timeline::Phase::Profiler, [&] { return resolve(location); });
  timeline::report({.event = timeline::Event::Trace,
                    .reason = reason,
                    .subject = function.name,
                    .what = what,
                    .detail = detail,
                    .file = source.file,
                    .line = source.line});
}

void report_first(const Identity& function, const Digest& key) {
  if (was_jitted_before(function, key)) {
    report(function, Reason::NewFunction, "",
           "it was jitted anew, and a new jitted function starts with no plans", function.site);
  } else {
    report(function, Reason::First, "", "it is the first call", function.site);
  }
}

}  // namespace

std::optional<Difference> TraceHistory::remember(const Digest& key,
                                                 std::shared_ptr<const Signature> now) {
  std::vector<std::shared_ptr<const Signature>> earlier;
  bool was_dropped = false;
  {
    const std::lock_guard lock(mutex_);
    earlier = recent_;
    recent_.insert(recent_.begin(), now);
    recent_.resize(std::min(recent_.size(), kRecentSignatures));
    was_dropped = keys_.size() > kMaxPlansPerFunction && std::ranges::count(keys_, key.low) > 0;
    if (keys_.size() == kRememberedKeys) {
      keys_.erase(keys_.begin(), keys_.begin() + kMaxPlansPerFunction);
    }
    keys_.push_back(key.low);
    // Threads that make one call at once each trace it, as does a call that failed before.
    if (!was_dropped && std::ranges::count(keys_, key.low) > 1) return std::nullopt;
  }
  if (was_dropped) {
    return Difference{.reason = Reason::Evicted,
                      .change = fmt::format("had a plan, but a function keeps only its last {}",
                                            kMaxPlansPerFunction)};
  }
  std::optional<Difference> nearest;
  for (const auto& signature : earlier) {
    std::optional<Difference> difference = compare(*signature, *now);
    if (!difference && signature->options_generation != now->options_generation) {
      return Difference{.reason = Reason::Option,
                        .change = "were changed and changed back, which drops every plan"};
    }
    if (!difference) {
      return Difference{.reason = Reason::Structure,
                        .change = "are of other types, or overlap the results in another way"};
    }
    if (!nearest || difference->others < nearest->others) nearest = std::move(difference);
  }
  return nearest;
}

bool TraceHistory::blame(Culprit culprit) {
  const std::lock_guard lock(mutex_);
  if (traces_by_culprit_.size() == kMostCulprits) traces_by_culprit_.clear();
  const std::size_t most = patience(culprit.first);
  return ++traces_by_culprit_[std::move(culprit)] == most && !std::exchange(has_warned_, true);
}

void TraceHistory::add(const Identity& function, const Digest& key, Signature signature,
                       const decltype(detail::CallNote::path)& path) {
  const auto now = std::make_shared<const Signature>(std::move(signature));
  const std::optional<Difference> difference = remember(key, now);
  if (!difference) {
    if (timeline::is_on()) report_first(function, key);
    return;
  }
  const auto [what, exactly] = name_of(*difference, function, *now, path);
  std::string detail = fmt::format("{} {}", exactly, difference->change);
  if (difference->others > 0 && (difference->argument || !difference->option.empty())) {
    detail += fmt::format(" ({} more changed too)", difference->others);
  }
  if (timeline::is_on()) {
    const std::size_t leaf = difference->leaf.value_or(function.leaves.size());
    report(function, difference->reason, what, detail,
           leaf < function.leaves.size() ? function.leaves[leaf].location
                                         : locate_caller(function.site));
  }

  if (!blame({difference->reason, what})) return;
  const auto [file, line] = resolve(function.site);
  const std::string site = fmt::format("{}:{}", file, line);
  std::string subject = line == 0 ? function.name : fmt::format("{} ({})", function.name, site);
  if (line != 0 && function.name.ends_with(fmt::format(":{}", line)))
    subject = "the function at " + site;
  // One topic for all the functions that one line makes.
  warn_once(fmt::format("retrace {} {}", subject, what),
            fmt::format("jit: {} has been traced again {} times because of {}. This time {}; {}",
                        subject, patience(difference->reason), what.empty() ? exactly : what,
                        detail, remedy(difference->reason)));
}

}  // namespace hotfuse::frontend
