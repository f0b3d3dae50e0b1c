// Why a jitted function is traced again. Nothing here is on the path of a call that finds its plan.
#pragma once

#include <map>

#include "frontend/calls/signature.hpp"
#include "support/process.hpp"

namespace hotfuse::frontend {

constexpr std::size_t kMaxPlansPerFunction = 256;

/// How the user knows a jitted function.
struct Identity {
  std::string name;
  Location site;

  struct Declaration {
    std::string name;
    Location location;
  };
  /// For a function whose source declares each leaf, as a program does. Otherwise empty.
  std::vector<Declaration> leaves = {};
};

/// The last few traces of one function. Any thread may use it.
class TraceHistory {
 public:
  /// Tells the timeline how this trace differs from the nearest earlier one, and warns once if the
  /// same thing keeps differing. `key` is that of the plan, and `path` is a CallNote's.
  void add(const Identity& function, const Digest& key, Signature signature,
           const decltype(detail::CallNote::path)& path);

 private:
  using Culprit = std::pair<timeline::Reason, std::string>;

  /// Nothing for the first trace.
  std::optional<Difference> remember(const Digest& key, std::shared_ptr<const Signature> now);
  /// Whether the time has come for the one warning.
  bool blame(Culprit culprit);

  ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<const Signature>> recent_;  ///< The latest first.
  std::vector<std::uint64_t> keys_;                       ///< Of many more, the latest last.
  std::map<Culprit, std::size_t> traces_by_culprit_;
  bool has_warned_ = false;
};

}  // namespace hotfuse::frontend
