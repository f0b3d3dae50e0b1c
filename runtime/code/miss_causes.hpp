// Why a kernel was in no cache. Every miss leaves a note, since a later process may be profiled,
// and a hit leaves none. Notes are compared only while the timeline is on.
#pragma once

#include <span>

#include "cache/store.hpp"
#include "codegen/request.hpp"
#include "ir/plan.hpp"

namespace hotfuse::runtime {

/// While one lives, the kernels that this thread looks for are those of this plan.
class Seeking {
 public:
  Seeking(const ir::Plan& plan, const ir::Graph& graph, std::span<const ir::InputLayout> inputs);
  Seeking(const Seeking&) = delete;
  Seeking& operator=(const Seeking&) = delete;
  ~Seeking();

  const ir::Plan& plan;
  const ir::Graph& graph;
  const std::span<const ir::InputLayout> inputs;

 private:
  const Seeking* outer_;
};

struct Miss {
  const codegen::Request* request;
  Digest key;
  bool is_undecodable = false;  ///< Whether a cache had an entry, which held no code.
};

void note_misses(std::span<const Miss> misses, const cache::DiskCache& disk);

/// Keeps the notes of these kernels, which have now been compiled, for later processes.
void note_compiled(std::span<const cache::Item> items, const cache::DiskCache& disk);

}  // namespace hotfuse::runtime
