// Users initialize Options by name, which C++ allows only in order: a new member goes at the end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hotfuse/export.hpp"

namespace hotfuse {

/// What compiles kernels for a GPU. The two give the same results.
enum class GpuCompiler : std::uint8_t {
  Llvm,    ///< The LLVM inside Hotfuse, which needs no toolkit.
  Vendor,  ///< NVRTC or hipRTC.
};

/// What happens when a kernel is in no bundle and no cache. The results are the same in each mode.
enum class CompileMode : std::uint8_t {
  Background,  ///< It is interpreted until it has been compiled. A GPU waits.
  Wait,        ///< The call waits for the compiler.
  Off,         ///< It is interpreted, and never compiled. On a GPU that is an error.
  Forbid,      ///< The call fails with an error that names it.
};

/// The settings of the whole process. Each starts from the environment variable named beside it.
struct Options {
  /// HOTFUSE_CACHE_DIR. Empty means the default: $XDG_CACHE_HOME/hotfuse, else ~/.cache/hotfuse.
  std::string cache_dir;
  /// HOTFUSE_CACHE_SIZE. The disk cache's cap in bytes. 0 turns the disk cache off.
  std::uint64_t cache_size = std::uint64_t{1} << 30;
  /// HOTFUSE_CACHE_SHARED. Whether to load code from a folder that other users can write to.
  bool cache_shared = false;
  /// HOTFUSE_THREADS. 0 means as many as the affinity mask and the cgroup's quota allow.
  int threads = 0;
  /// HOTFUSE_CPU_TARGET. The instruction set to compile for, such as "x86-64-v3".
  std::string cpu_target = "host";
  /// HOTFUSE_FUSION. Without it each operation on arrays goes through memory, which is for tests.
  bool fusion = true;
  /// HOTFUSE_FAST_MATH. Whether kernels may round differently in order to run faster.
  bool fast_math = false;
  /// HOTFUSE_FLUSH_SUBNORMALS. Whether kernels treat subnormal numbers as zero.
  bool flush_subnormals = false;
  /// HOTFUSE_GPU_COMPILER: "llvm" or "vendor".
  GpuCompiler gpu_compiler = GpuCompiler::Llvm;
  /// HOTFUSE_DEVICE. Where new arrays go: "cpu", "cuda:N", "hip:N", or "auto" for the first usable
  /// GPU, else the CPU.
  std::string device = "cpu";
  /// HOTFUSE_GPU_MEMORY. The most bytes of array memory to hold on each GPU. 0 means no cap.
  std::uint64_t gpu_memory = 0;
  /// HOTFUSE_COMPILE: "background", "wait", "off" or "forbid".
  CompileMode compile = CompileMode::Background;
  /// HOTFUSE_BUNDLE, where ":" separates them. The paths of bundles to take kernels from.
  std::vector<std::string> bundles;
  /// HOTFUSE_REMOTE_CACHE. A redis:// address, behind the disk cache. Empty for none.
  std::string remote_cache;
  /// HOTFUSE_REMOTE_CACHE_SECRET. If set, only remote entries that were signed with it are used.
  std::string remote_cache_secret;
  /// HOTFUSE_TRACE. A file that gets a Chrome trace when the process ends, or when this changes.
  std::string trace;

  bool operator==(const Options&) const = default;
};

/// The current settings. The environment is read on first use; a bad value there is an error.
HOTFUSE_API Options options();

/// Replaces every setting, for the calls that start afterwards. If it throws, nothing has changed.
HOTFUSE_API void set_options(const Options& options);

}  // namespace hotfuse
