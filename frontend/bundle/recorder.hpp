// Notes the calls that a process plans, for `precompile`. They go to each Recorder that lives, and
// to the folder that `kRecordVariable` names. There each is a small bundle with no code, written at
// once, so a process may end in any way and any number may share the folder.
#pragma once

#include <set>
#include <string>

#include "frontend/trace.hpp"

namespace hotfuse::bundle {

constexpr const char* kRecordVariable = "HOTFUSE_INTERNAL_RECORD";

bool is_recording();

/// For each graph that is about to be planned, if `is_recording`.
void record_call(const ir::Graph& graph, std::span<const ir::InputLayout> layouts,
                 std::span<const Array> inputs, std::span<const frontend::ArrayType> outputs);

/// Takes the calls of all threads. Plans from before it are made again, so that none is missed.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Those so far, packed.
  std::set<std::string> take();

 private:
  std::set<std::string> calls_;
};

}  // namespace hotfuse::bundle
