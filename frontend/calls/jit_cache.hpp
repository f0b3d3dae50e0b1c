// What a jitted function keeps between calls.
#pragma once

#include "frontend/calls/program.hpp"
#include "frontend/calls/retrace.hpp"
#include "hotfuse/jit.hpp"

namespace hotfuse::detail {

struct JitPlan {
  frontend::Program program;
  /// Views of them, so that the user may still donate the arrays themselves.
  Arrays captured;
  std::vector<frontend::Narrowing> narrowings;
  std::shared_ptr<const void> result_structure;
};

class JitCache {
 public:
  JitCache(JitOptions given, frontend::Identity known_as)
      : options(std::move(given)), identity(std::move(known_as)) {}

  const JitOptions options;
  frontend::Identity identity;  ///< It changes only before the first call.
  frontend::RecentCache<JitPlan> plans{frontend::kMaxPlansPerFunction};
  frontend::TraceHistory history;
};

}  // namespace hotfuse::detail
