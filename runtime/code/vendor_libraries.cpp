#include "runtime/code/vendor_libraries.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <optional>
#include <vector>

#include "codegen/gpu_target.hpp"
#include "hotfuse/options.hpp"
#include "runtime/code/compiler.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"
#include "support/split.hpp"

namespace hotfuse::runtime {
namespace {

using codegen::Family;
using codegen::Output;
using codegen::Target;
using codegen::VendorLibrary;
using Names = std::vector<std::string>;

/// The oldest chip that CUDA 13 knows.
constexpr int kOldestOfCuda13 = 75;

struct Search {
  std::string_view name;
  const char* override_variable;
  std::array<const char*, 2> root_variables;
  const char* usual_root;
  std::string_view advice;
};

/// In the order of `VendorTool`.
// clang-format off
constexpr std::array<Search, 3> kSearches = {{
    {"NVRTC", "HOTFUSE_NVRTC", {"CUDA_HOME", "CUDA_PATH"}, "/usr/local/cuda",
     "install the CUDA toolkit 12 or 13, or use HOTFUSE_GPU_COMPILER=llvm"},
    {"nvJitLink", "HOTFUSE_NVJITLINK", {"CUDA_HOME", "CUDA_PATH"}, "/usr/local/cuda",
     "it comes with the CUDA toolkit 12 or 13, and without it the driver assembles kernels"},
    {"hipRTC", "HOTFUSE_HIPRTC", {"ROCM_PATH", "HIP_PATH"}, "/opt/rocm",
     "install ROCm 5, 6 or 7, or use HOTFUSE_GPU_COMPILER=llvm"},
}};
// clang-format on

const Search& search_for(VendorTool tool) { return kSearches.at(static_cast<std::size_t>(tool)); }

/// The best first.
Names file_names(VendorTool tool) {
  if (tool == VendorTool::Nvrtc) return {"libnvrtc.so.13", "libnvrtc.so.12"};
  if (tool == VendorTool::NvJitLink) return {"libnvJitLink.so.13", "libnvJitLink.so.12"};
  return {"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5"};
}

/// The loader's cache holds whole paths as C strings, in each of its formats.
void add_cached_folders(const Names& files, Names& folders) {
  constexpr std::size_t kMaxCacheBytes = 64 << 20;
  const std::string cache = read_file("/etc/ld.so.cache", kMaxCacheBytes).value_or("");
  for (const std::string& file : files) {
    const std::string ending = "/" + file + '\0';
    for (auto at = cache.find(ending); at != std::string::npos; at = cache.find(ending, at + 1)) {
      const std::size_t start = cache.rfind('\0', at) + 1;
      folders.push_back(cache.substr(start, at - start));
    }
  }
}

/// What the user has named comes before what the system has.
Names folders_to_search(const Search& search, const Names& files) {
  Names folders;
  const auto add_root = [&](std::string_view root) {
    if (root.empty()) return;
    folders.push_back(fmt::format("{}/lib64", root));
    folders.push_back(fmt::format("{}/lib", root));
  };
  for (std::string_view rest = environment_variable("LD_LIBRARY_PATH"); !rest.empty();) {
    if (const std::string_view folder = take_until(rest, ':'); !folder.empty()) {
      folders.emplace_back(folder);
    }
  }
  for (const char* name : search.root_variables) add_root(environment_variable(name));
  add_root(environment_variable("CONDA_PREFIX"));
  add_root(search.usual_root);
  add_cached_folders(files, folders);
  add_root("/usr");
  return folders;
}

std::optional<VendorLibrary> library_at(const std::string& path) {
  struct stat status{};
  std::array<char, PATH_MAX> resolved{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      realpath(path.c_str(), resolved.data()) == nullptr) {
    return {};
  }
  return VendorLibrary{.path = resolved.data(),
                       .stamp = fmt::format("{} bytes, modified at {}.{:09}", status.st_size,
                                            status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
}

std::optional<VendorLibrary> first_of(const Names& files, const Names& folders) {
  for (const std::string& folder : folders) {
    for (const std::string& file : files) {
      if (auto library = library_at(fmt::format("{}/{}", folder, file))) return library;
    }
  }
  return {};
}

/// Nothing if it is not installed, or is turned off.
std::optional<VendorLibrary> look_for(VendorTool tool, const Target& target) {
  const Search& search = search_for(tool);
  if (const std::string chosen(setting_variable(search.override_variable)); !chosen.empty()) {
    if (folded(chosen) == "off") return {};
    if (auto library = library_at(chosen)) return library;
    fail(ErrorKind::Compile, "compile: {} is \"{}\", which is no file; give the path of {}",
         search.override_variable, chosen, file_names(tool).front());
  }
  const Names files = file_names(tool);
  const Names folders = folders_to_search(search, files);
  if (target.family == Family::Nvidia && codegen::capability(target) < kOldestOfCuda13) {
    if (auto older = first_of({files.back()}, folders)) return older;
  }
  if (auto library = first_of(files, folders); library || tool != VendorTool::Hiprtc)
    return library;
  // Early ROCm 5 has hipRTC only inside the HIP library.
  const Names runtime = {"libamdhip64.so.5"};
  return first_of(runtime, folders_to_search(search, runtime));
}

}  // namespace

VendorLibrary find_vendor_library(VendorTool tool, const Target& target) {
  if (auto library = look_for(tool, target)) return *library;
  const Search& search = search_for(tool);
  if (!setting_variable(search.override_variable).empty()) {
    fail(ErrorKind::Compile, "compile: {} is turned off by {}", search.name,
         search.override_variable);
  }
  std::string files;
  for (const std::string& file : file_names(tool)) files += (files.empty() ? "" : " or ") + file;
  fail(ErrorKind::Compile,
       "compile: {} is missing: there is no {} on the loader's path, or under ${} or {}; {}. If it "
       "is elsewhere, set {} to its path",
       search.name, files, search.root_variables.front(), search.usual_root, search.advice,
       search.override_variable);
}

std::string describe_vendor_library(VendorTool tool) {
  const Target& target = codegen::find_target(tool == VendorTool::Hiprtc ? "gfx906" : "sm_90");
  const VendorLibrary library = find_vendor_library(tool, target);
  codegen::Request request{
      .name = "(none)", .target = std::string(target.name), .output = Output::Version};
  (tool == VendorTool::NvJitLink ? request.toolchain.assembler : request.toolchain.compiler) =
      library;
  return fmt::format("{}, at {}", compile(request).bytes, library.path);
}

codegen::Toolchain toolchain_for(const Target& target, Output output) {
  codegen::Toolchain tools;
  if (!target.machine.is_gpu() || output == Output::LlvmIr || output == Output::Source)
    return tools;
  const bool is_nvidia = target.family == Family::Nvidia;
  if (options().gpu_compiler == GpuCompiler::Vendor || codegen::llvm_major() == 0) {
    tools.compiler =
        find_vendor_library(is_nvidia ? VendorTool::Nvrtc : VendorTool::Hiprtc, target);
  }
  if (is_nvidia && output == Output::Code) {
    tools.assembler = look_for(VendorTool::NvJitLink, target).value_or(VendorLibrary{});
  }
  return tools;
}

}  // namespace hotfuse::runtime
