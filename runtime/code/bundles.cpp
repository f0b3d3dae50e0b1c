#include "runtime/code/bundles.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "cache/store.hpp"
#include "codegen/protocol.hpp"
#include "runtime/code/bundled_code.hpp"
#include "runtime/code/kernel_key.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/options.hpp"
#include "support/process.hpp"
#include "support/spelling.hpp"

namespace hotfuse::runtime {
namespace {

using BundlePointer = std::shared_ptr<const CodeBundle>;

/// A path from the options.
struct Named {
  std::string path;
  BundlePointer bundle;
  std::string problem;  ///< Why there is no bundle.
};

struct Registry {
  ForkSafeMutex mutex;
  std::vector<std::weak_ptr<const CodeBundle>> loaded;
  std::shared_ptr<const std::vector<Named>> named = std::make_shared<std::vector<Named>>();
  std::uint64_t generation = 0;  ///< Of the options that `named` is from.
  std::atomic<std::uint64_t> loads{0};
};

void warn_about(const std::string& bundle, std::string_view problem) {
  if (!problem.empty()) warn_once("bundle " + bundle, problem);
}

Named open_named(const std::string& path) {
  Named named{path};
  try {
    named.bundle = std::make_shared<const CodeBundle>(path);
  } catch (const Error& error) {
    named.problem = error.what();
  }
  warn_about(path, named.bundle ? named.bundle->mismatch() : named.problem);
  return named;
}

/// Files are opened outside the lock, so threads that race may each open one.
std::shared_ptr<const std::vector<Named>> named_bundles() {
  auto& registry = process_wide<Registry>();
  const std::uint64_t generation = options_generation();
  std::unique_lock lock(registry.mutex);
  const auto old = registry.named;
  if (registry.generation == generation) return registry.named;
  lock.unlock();

  auto named = std::make_shared<std::vector<Named>>();
  const Options chosen = options();
  for (const std::string& path : chosen.bundles) {
    const auto known = std::ranges::find(*old, path, &Named::path);
    named->push_back(known != old->end() && known->bundle ? *known : open_named(path));
  }
  lock.lock();
  registry.named = named;
  registry.generation = generation;
  return named;
}

std::vector<BundlePointer> open_bundles() {
  std::vector<BundlePointer> bundles;
  {
    auto& registry = process_wide<Registry>();
    const std::lock_guard lock(registry.mutex);
    for (const auto& each : registry.loaded) bundles.push_back(each.lock());
  }
  const auto named = named_bundles();
  for (const Named& each : *named) bundles.push_back(each.bundle);
  std::erase(bundles, nullptr);
  return bundles;
}

bool serves(const CodeBundle& bundle, std::string_view target) {
  return bundle.mismatch().empty() && bundle.find(target_part(target)) != nullptr;
}

/// Where a driver has had to assemble this PTX itself, the disk cache holds its CUBIN.
codegen::Code with_drivers_cubin(const codegen::Request& request, codegen::Code code) {
  if (codegen::find_target(request.target).family != codegen::Family::Nvidia) return code;
  const std::optional<std::string> stored = cache::Store(options()).get_local(kernel_key(request));
  std::optional<codegen::Code> known = stored ? codegen::decode_code(*stored) : std::nullopt;
  if (known && known->bytes == code.bytes && !known->cubin.empty()) code = *std::move(known);
  return code;
}

std::string why_missing(const CodeBundle& bundle, const codegen::Request& request) {
  if (!bundle.mismatch().empty()) return bundle.mismatch();
  if (!serves(bundle, request.target)) {
    std::string targets;
    for (const std::string& each : bundle.targets())
      targets += (targets.empty() ? "" : ", ") + each;
    return fmt::format("bundle {} has code for {}, and none for {}", bundle.name(), targets,
                       request.target);
  }
  try {
    if (const auto* part = bundle.find(code_part(request))) static_cast<void>(bundle.kernel(*part));
  } catch (const Error& error) {
    return error.what();
  }
  return fmt::format("bundle {} has code for {}, but not this kernel", bundle.name(),
                     request.target);
}

}  // namespace

void use_bundle(const std::shared_ptr<const CodeBundle>& bundle) {
  warn_about(bundle->name(), bundle->mismatch());
  auto& registry = process_wide<Registry>();
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.loaded, [](const auto& each) { return each.expired(); });
  registry.loaded.push_back(bundle);
  ++registry.loads;
}

std::uint64_t bundles_loaded() { return process_wide<Registry>().loads.load(); }

std::optional<codegen::Code> find_in_bundles(const codegen::Request& request) {
  for (const BundlePointer& bundle : open_bundles()) {
    if (!serves(*bundle, request.target)) continue;
    try {
      const auto* part = bundle->find(code_part(request));
      if (part != nullptr) return with_drivers_cubin(request, bundle->kernel(*part).code);
    } catch (const Error& error) {
      warn_about(bundle->name(), error.what());
    }
  }
  return std::nullopt;
}

std::string describe_bundles(const codegen::Request& request) {
  std::string text;
  const auto add = [&](const std::string& clause) { text += (text.empty() ? "" : "; ") + clause; };
  for (const BundlePointer& bundle : open_bundles()) add(why_missing(*bundle, request));
  const auto named = named_bundles();
  for (const Named& each : *named) {
    if (!each.bundle) add(each.problem);
  }
  return text.empty() ? "no bundle is loaded" : text;
}

const codegen::Target& target_with_bundles(std::string_view name) {
  if (folded(name) != "host") return codegen::find_target(name);
  const std::vector<BundlePointer> bundles = open_bundles();
  const codegen::Target* best = nullptr;
  std::ptrdiff_t most = 0;
  // A family's CPUs go from worst to best.
  for (const codegen::Target& target : codegen::targets()) {
    if (!codegen::runs_here(target)) continue;
    const std::ptrdiff_t count = std::ranges::count_if(
        bundles, [&](const BundlePointer& bundle) { return serves(*bundle, target.name); });
    if (count < most) continue;
    best = &target;
    most = count;
  }
  return *best;
}

}  // namespace hotfuse::runtime
