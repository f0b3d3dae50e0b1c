// `hotfuse doctor`. It tries each thing and does not infer it, and one failure hides no other line.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "cache/disk_cache.hpp"
#include "cache/remote_cache.hpp"
#include "codegen/gpu_target.hpp"
#include "frontend/command/commands.hpp"
#include "frontend/command/words.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/elementwise.hpp"
#include "ir/pipeline.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/gpu.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/options.hpp"

namespace hotfuse::command {
namespace {

/// Prints one line, and says whether `look` worked.
bool report(std::string_view topic, const std::function<std::string()>& look) {
  try {
    const std::string found = look();
    fmt::print("{}: {}\n", topic, found);
    return true;
  } catch (const Error& error) {
    std::string_view reason = error.what();
    if (reason.starts_with(fmt::format("{}: ", topic))) reason.remove_prefix(topic.size() + 2);
    fmt::print("{}: not usable: {}\n", topic, reason);
    return false;
  }
}

codegen::Request trial_request(const codegen::Target& target) {
  const frontend::ArrayType type{float32, {1000}};
  const frontend::Traced traced =
      frontend::trace({&type, 1}, [](detail::Leaves x) { return detail::Arrays{x[0] * x[0]}; });
  const ir::InputLayout layout;
  const ir::Plan plan = ir::make_plan(traced.graph, {&layout, 1}, target.machine);
  return codegen::make_request(plan.kernels.at(0), target, target.arithmetic);
}

std::string describe_cpu() {
  std::string runnable;
  for (const codegen::Target& target : codegen::targets()) {
    if (codegen::runs_here(target)) append_item(runnable, target.name);
  }
  return fmt::format("{} (this CPU runs {})", runtime::cpu_target().name, runnable);
}

std::string describe_compiler() {
  const std::string version = runtime::compiler_version();
  if (codegen::llvm_major() != 0) runtime::compile(trial_request(codegen::host_target()));
  return fmt::format("{} at {}", version, runtime::compiler_path());
}

std::string describe_targets() {
  if (codegen::llvm_major() == 0) return "only GPUs, with NVRTC or hipRTC";
  std::vector<codegen::Request> requests;
  for (const codegen::Target& target : codegen::targets())
    requests.push_back(trial_request(target));
  const std::vector<runtime::CompileResult> results = runtime::compile_all(requests);
  std::string working;
  std::string failing;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const auto* error = std::get_if<Error>(&results[i])) {
      failing += fmt::format("\n  not {}: {}", requests[i].target, error->what());
    } else {
      append_item(working, requests[i].target);
    }
  }
  return working + failing;
}

std::string describe_gpu(Device device) {
  runtime::gpu::Driver& driver = runtime::gpu::open(device).driver();
  const runtime::gpu::Driver::Scope scope(driver);
  const auto [free, total] = driver.memory();
  return fmt::format("{} ({}), {} free of {}, {}", driver.model(), driver.target().name,
                     format_size(free), format_size(total),
                     runtime::gpu::find_vendor(device.kind()).version);
}

/// A vendor with no devices gets a line for its first, which says why.
void report_gpus() {
  const std::vector<Device> found = devices();
  for (const Device::Kind kind : {Device::Kind::Cuda, Device::Kind::Hip}) {
    const auto count = std::max<std::ptrdiff_t>(std::ranges::count(found, kind, &Device::kind), 1);
    for (int index = 0; index < count; ++index) {
      const Device device(kind, index);
      if (!report(to_string(device), [&] { return describe_gpu(device); })) continue;
      report(to_string(device) + " blas",
             [&] { return runtime::gpu::open(device).blas_library(); });
    }
  }
}

std::string describe_default_device() {
  const Device device = default_device();
  if (device.is_gpu()) runtime::gpu::open(device);
  return to_string(device);
}

/// The folder, or the nearest parent that exists, must take new files.
void require_writable(std::string folder) {
  while (access(folder.c_str(), W_OK | X_OK) != 0) {
    if (errno != ENOENT || folder == ".") {
      fail(ErrorKind::Io, "cannot write to {}: {}", folder, errno_text(errno));
    }
    const std::size_t slash = folder.rfind('/');
    folder = slash == std::string::npos ? "." : folder.substr(0, std::max<std::size_t>(slash, 1));
  }
}

std::string describe_cache() {
  const cache::DiskCache cache(options());
  if (cache.caps().bytes == 0) return "off, since HOTFUSE_CACHE_SIZE is 0";
  if (const std::string problem = cache.problem(); !problem.empty())
    throw Error(ErrorKind::Io, problem);
  require_writable(cache.folder());
  const auto damaged = std::ranges::count_if(
      cache.list(), [](const cache::Listing& entry) { return !entry.problem.empty(); });
  const cache::Usage usage = cache.stats();
  return fmt::format(
      "{}, {}, {} of {}, {}", cache.folder(), counted(usage.entries, "entry", "entries"),
      format_size(usage.bytes), format_size(cache.caps().bytes),
      damaged == 0 ? "healthy" : fmt::format("{} damaged: run 'hotfuse cache verify'", damaged));
}

std::string describe_remote_cache() {
  const Options chosen = options();
  return chosen.remote_cache.empty() ? "none" : cache::RemoteCache(chosen).check();
}

}  // namespace

bool doctor() {
  fmt::print("version: {}\n", HOTFUSE_VERSION);
  const bool has_cpu = report("cpu", describe_cpu);
  report("threads", [] { return std::to_string(runtime::thread_count()); });
  const bool compiles = report("compiler", describe_compiler);
  if (compiles) {
    report("compiles for", describe_targets);
    // A GPU runs without these.
    report("nvrtc", [] { return runtime::describe_vendor_library(runtime::VendorTool::Nvrtc); });
    report("nvjitlink",
           [] { return runtime::describe_vendor_library(runtime::VendorTool::NvJitLink); });
    report("hiprtc", [] { return runtime::describe_vendor_library(runtime::VendorTool::Hiprtc); });
  }
  // Programs run without these three, only more slowly.
  report("blas", runtime::describe_blas);
  report("cache", describe_cache);
  report("remote cache", describe_remote_cache);
  report_gpus();
  const bool has_device = report("default device", describe_default_device);
  return has_cpu && compiles && has_device;
}

}  // namespace hotfuse::command
