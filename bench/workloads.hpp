// The workloads as Hotfuse runs them. Their inputs are made here, for the peers as well.
// workloads.py has an entry of the same name for each, with its reference and its target.
#pragma once

#include <functional>
#include <stdexcept>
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
  /// All the results of one step, for tracing. It may be empty.
  std::function<Arrays()> step;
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

template <class Entry>
const Entry& find(const std::vector<Entry>& entries, const std::string& name) {
  std::string names;
  for (const Entry& entry : entries) {
    if (entry.name == name) return entry;
    names += " " + entry.name;
  }
  throw std::invalid_argument("'" + name + "' is not one of" + names);
}

}  // namespace bench
