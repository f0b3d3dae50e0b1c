// What is remembered of a kernel that missed, in this process and in the cache's folder, and how a
// later one differs from it. A note is text, so that any build can compare it with its own.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "codegen/request.hpp"
#include "ir/plan.hpp"
#include "support/timeline/vocabulary.hpp"

namespace hotfuse::runtime {

class KernelNote {
 public:
  /// In the order of a line's fields. A new one goes last.
  enum Facet : std::uint8_t {
    kKey,
    kKernel,
    kOperations,
    kKernelDtypes,
    kTarget,
    kFusion,
    kFastMath,
    kFlushSubnormals,
    kGpuCompiler,
    kCompiler,
    // These are of the graph that the kernel was planned for.
    kFunction,  ///< Empty for a call outside jit.
    kDtypes,
    kShapes,
    kLayouts,
    kStructure,
    kFacets,
  };

  /// One with only the facets of a graph.
  static KernelNote of(const ir::Graph& graph, std::span<const ir::InputLayout> inputs);
  /// This one, for a kernel of that graph.
  [[nodiscard]] KernelNote with(const codegen::Request& request, const Digest& key) const;

  /// Nothing for a line that was damaged.
  static std::optional<KernelNote> parse(std::string_view line);
  [[nodiscard]] std::string line() const;

  const std::string& operator[](Facet facet) const { return facets_.at(facet); }

 private:
  std::array<std::string, kFacets> facets_;
};

struct Explanation {
  timeline::Reason reason = timeline::Reason::First;
  std::string what;
  std::string detail;
  std::size_t distance = 0;  ///< The less, the nearer the two kernels are.
};

/// Nothing if `earlier` has nothing to do with `now`, or was planned with it.
std::optional<Explanation> compare(const KernelNote& earlier, const KernelNote& now);

}  // namespace hotfuse::runtime
