// The workloads as Hotfuse runs them. Their inputs are made here, for the peers as well.
// workloads.py has an entry of the same name for each, with its reference and its target.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hotfuse/array.hpp"

namespace bench {

using Arrays = std::vector<hotfuse::Array>;

/// A workload bound to its inputs. Nothing is traced until the first call.
struct Case {
  /// Does the work once, and returns when it is done.
  std::function<void()> call;
  /// What the last call computed.
  std::function<Arrays()> outputs;
};

/// One way to write a workload.
struct Form {
  std::string name;
  std::function<Case(Arrays inputs)> bind;
};

struct Workload {
  std::string name;
  std::function<Arrays()> make_inputs;
  /// The first is the one that is judged, and the rest are shown beside it.
  std::vector<Form> forms;
};

const std::vector<Workload>& workloads();

}  // namespace bench
