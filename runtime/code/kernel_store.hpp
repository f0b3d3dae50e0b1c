// How the runtime gets code: from memory, else a bundle, else the caches, else the compiler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "codegen/request.hpp"
#include "codegen/target.hpp"
#include "ir/kernel.hpp"
#include "runtime/code/kernel_key.hpp"
#include "support/hash.hpp"

namespace hotfuse::runtime {

struct CodeSources;

/// A kernel's code, in memory that is executable and never writable, and is freed with it.
class LoadedKernel {
 public:
  using Entry = void (*)(const std::int64_t* record, std::int64_t first_group,
                         std::int64_t end_group, std::byte* scratch);

  explicit LoadedKernel(const codegen::Code& code);
  LoadedKernel(const LoadedKernel&) = delete;
  LoadedKernel& operator=(const LoadedKernel&) = delete;
  ~LoadedKernel();

  [[nodiscard]] Entry entry() const { return entry_; }

 private:
  void* mapping_ = nullptr;
  std::size_t size_ = 0;
  Entry entry_ = nullptr;
};

/// How many kernels that nothing uses stay in memory. Those asked for last are kept.
constexpr std::size_t kMaxUnusedKernels = 512;

/// The code of each of `kernels`, which were planned for `target`, a CPU that runs here. A kernel
/// is compiled once, however many threads ask, and a hit does not start the compiler. If the
/// options rule out compiling, a miss is an error.
std::vector<std::shared_ptr<const LoadedKernel>> load_kernels(std::span<const ir::Kernel> kernels,
                                                              const codegen::Target& target,
                                                              const ir::Arithmetic& arithmetic);

std::vector<Wanted> wanted_for(std::span<const ir::Kernel> kernels, const codegen::Target& target,
                               const ir::Arithmetic& arithmetic);

/// As `load_kernels`, but a miss is null. It does not wait for a compile in flight.
std::vector<std::shared_ptr<const LoadedKernel>> find_kernels(std::span<const Wanted> wanted);

/// As `load_kernels`, on one of the library's own threads, for a kernel that `find_kernels` missed.
std::shared_ptr<const LoadedKernel> compile_kernel(const Wanted& wanted,
                                                   const CodeSources& sources);

/// A GPU kernel's code, and its place in the disk cache.
struct GpuCode : codegen::Code {
  std::string name;  ///< Of the function to launch.
  Digest key;
  std::string description;
};

/// As `load_kernels`, for a GPU, with the compiler that the options choose. NVIDIA code is PTX in
/// `bytes` and perhaps a `cubin`; AMD code is a code object in `bytes`.
std::vector<std::shared_ptr<const GpuCode>> find_code(std::span<const ir::Kernel> kernels,
                                                      const codegen::Target& target,
                                                      const ir::Arithmetic& arithmetic);

/// Stores on disk the CUBIN that a driver made from `code`'s PTX, in place of any that it had, so
/// that later processes need no driver JIT.
void store_cubin(const GpuCode& code, std::string cubin);

/// Drops from memory every kernel that nothing uses. The disk cache keeps its copies.
void release_unused_kernels();

}  // namespace hotfuse::runtime
