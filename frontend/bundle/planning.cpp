#include "frontend/bundle/planning.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/fusion/budget.hpp"
#include "ir/fusion/piece.hpp"
#include "ir/origin.hpp"
#include "ir/pipeline.hpp"
#include "ir/resize.hpp"
#include "runtime/code/bundled_code.hpp"
#include "runtime/gpu/replay.hpp"
#include "support/error.hpp"

namespace hotfuse::bundle {
namespace {

using Layouts = std::vector<ir::InputLayout>;

/// As far as a batch is likely to go.
constexpr std::int64_t kLongest = std::int64_t{1} << 26;

Layouts on_gpu(const Call& call, Place either) {
  Layouts layouts = call.layouts;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    const Place place = call.places[i] == Place::Either ? either : call.places[i];
    if (place == Place::Device || layouts[i].destination != ir::Destination::None) continue;
    layouts[i] = runtime::gpu::layout_from_host(call.graph[call.graph.inputs()[i]].shape);
  }
  return layouts;
}

std::vector<Layouts> ways_to_hold_inputs(const Call& call, const codegen::Target& target) {
  if (!target.machine.is_gpu()) return {call.layouts};
  if (call.stays_on_cpu) return {};
  std::vector ways{on_gpu(call, Place::Device), on_gpu(call, Place::Host)};
  // Donation changes addresses, and no code.
  const auto has_same_code = [](const ir::InputLayout& a, const ir::InputLayout& b) {
    return a.strides == b.strides && a.by_value == b.by_value;
  };
  if (std::ranges::equal(ways[0], ways[1], has_same_code)) ways.pop_back();
  return ways;
}

enum class Naming : std::uint8_t { AsSymbols, ByOperations };

Kernels plan_kernels(const Call& call, const Layouts& layouts, const codegen::Target& target,
                     bool has_blas, Naming naming) {
  ir::Machine machine = target.machine;
  machine.fuses = call.settings.fusion;
  machine.has_blas = has_blas;
  ir::Arithmetic arithmetic = target.arithmetic;
  arithmetic.fast_math = call.settings.fast_math;
  arithmetic.flush_subnormals = call.settings.flush_subnormals;

  Kernels kernels;
  ir::Plan plan = ir::plan_round(call.graph, layouts, machine, call.destinations());
  std::vector<std::string> names(plan.kernels.size());
  if (naming == Naming::ByOperations) {
    // The call outlives the plan, so this pointer owns nothing.
    ir::describe_origins(plan, {std::shared_ptr<void>(), &call.graph});
    for (std::size_t i = 0; i < plan.launches.size(); ++i) {
      const auto* launch = std::get_if<ir::KernelLaunch>(&plan.launches[i]);
      if (launch != nullptr) names[launch->kernel] = plan.origins[i].name;
    }
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    codegen::Request request = codegen::make_request(plan.kernels[i], target, arithmetic);
    std::string part = runtime::code_part(request);
    if (!names[i].empty()) request.name = names[i];
    kernels.emplace(std::move(part), std::move(request));
  }
  return kernels;
}

/// Finds the kernels for every size of one long extent. A kernel depends on a size through limits
/// that it, or a multiple of it, lies above or below. So where two sizes need the same kernels,
/// those between do too, and any other range is halved. In a loop that is one tile, a size may
/// count as features, and then its remainders matter too.
class SizeSearch {
 public:
  SizeSearch(const Call& call, const ir::LongExtent& extent, const codegen::Target& target)
      : call_(call), extent_(extent), target_(target) {}

  Kernels run() && {
    // Each size has kernels of its own, as the width of a product does.
    if (variety(std::max(extent_.size(), ir::kLargestSmall + 1)) == kPeriod) return {};
    // A few rows may be a product's whole block, which is built for their number.
    for (std::int64_t size = 2; size <= ir::kLargestSmall + 1; ++size) visit(size);
    if (variety(ir::kLongestFitted + 1) > 1) {
      for (std::int64_t size = 2; size <= ir::kLongestFitted; ++size) visit(size);
      // Each remainder has limits of its own.
      for (std::int64_t i = 0; i < kPeriod; ++i) search(ir::kLongestFitted + 1 + i, kPeriod);
    } else {
      search(ir::kLargestSmall + 1, 1);
    }
    // A size may be taken for a width, by itself or joined with another axis.
    for (const std::int64_t width : ir::input_widths(call_.graph)) {
      for (std::int64_t size = 2; size <= width; ++size) {
        if (width % size == 0) visit(size);
      }
    }
    return std::move(found_);
  }

 private:
  using Names = std::vector<std::string>;

  /// Enough for a dozen limits.
  static constexpr std::size_t kMostSizes = 160;

  /// A long sum is dealt to as many chains as divide both its length and this.
  static constexpr std::int64_t kPeriod = 4;

  /// How many sets of kernels the sizes of one period need, from `size` on.
  std::int64_t variety(std::int64_t size) {
    std::set<Names> different;
    for (std::int64_t each = size; each < size + kPeriod; ++each) different.insert(visit(each));
    return std::ssize(different);
  }

  /// Among the sizes `first + i * step`.
  void search(std::int64_t first, std::int64_t step) {
    const auto below = [&](std::int64_t size) { return size - ((size - first) % step); };
    std::set sizes{first, below(ir::kLargestMedium), below(ir::kLargestMedium) + step,
                   below(kLongest)};
    for (auto low = sizes.begin(); std::next(low) != sizes.end() && sizes.size() < kMostSizes;) {
      const std::int64_t high = *std::next(low);
      if (visit(*low) == visit(high) || high - *low == step) {
        ++low;
        continue;
      }
      const double middle = std::sqrt(static_cast<double>(*low) * static_cast<double>(high));
      sizes.insert(std::clamp(below(static_cast<std::int64_t>(middle)), *low + step, high - step));
    }
  }

  /// There are none if the graph makes no sense at this size, or is past a limit.
  const Names& visit(std::int64_t size) {
    const auto [known, is_new] = seen_.try_emplace(size);
    if (!is_new) return known->second;
    try {
      Call resized{call_.settings, extent_.resize(size), call_.layouts, call_.places};
      extent_.restride(resized.graph, resized.layouts);
      Kernels kernels = kernels_for(resized, target_);
      for (const auto& [name, request] : kernels) known->second.push_back(name);
      found_.merge(kernels);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Value && error.kind() != ErrorKind::Limit) throw;
    }
    return known->second;
  }

  const Call& call_;
  const ir::LongExtent& extent_;
  const codegen::Target& target_;
  Kernels found_;
  std::map<std::int64_t, Names> seen_;
};

}  // namespace

Kernels likely_kernels(const Call& call, const codegen::Target& target) {
  const std::vector<Layouts> ways = ways_to_hold_inputs(call, target);
  if (ways.empty()) return {};
  return plan_kernels(call, ways.back(), target, /*has_blas=*/true, Naming::ByOperations);
}

Kernels kernels_for(const Call& call, const codegen::Target& target) {
  Kernels kernels;
  for (const Layouts& layouts : ways_to_hold_inputs(call, target)) {
    for (const bool has_blas : {false, true}) {
      if (has_blas && !ir::wants_library(call.graph)) continue;
      kernels.merge(plan_kernels(call, layouts, target, has_blas, Naming::AsSymbols));
    }
  }
  return kernels;
}

Kernels kernels_for_all_sizes(const Call& call, const codegen::Target& target) {
  Kernels kernels = kernels_for(call, target);
  if (kernels.empty()) return kernels;
  for (const ir::LongExtent& extent : ir::long_extents(call.graph, call.destinations())) {
    kernels.merge(SizeSearch(call, extent, target).run());
  }
  return kernels;
}

}  // namespace hotfuse::bundle
