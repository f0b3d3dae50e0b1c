// An AMD code object, read as LLVM's "User Guide for AMDGPU Backend" describes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace standin::amd {

/// From the metadata note and the kernel descriptor, and so true of the machine code.
struct KernelInfo {
  struct Argument {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  std::string name;
  std::vector<Argument> arguments;  ///< Without the hidden ones.
  uint64_t static_shared_bytes = 0;
  uint64_t most_threads = 0;
  unsigned wave = 0;
  bool flushes_float32 = false;
  bool flushes_other_floats = false;

  uint64_t argument_bytes() const {
    return arguments.empty() ? 0 : arguments.back().offset + arguments.back().bytes;
  }
};

struct CodeObject {
  int version = 0;
  std::string target_id;
  std::vector<KernelInfo> kernels;
  /// What the kernels are run from. One of the two is empty.
  std::string bitcode;
  std::string source;

  /// Whether the processor is the device's, and so is each feature that the code names.
  bool runs_on(std::string_view device_id) const;
};

/// The image ends with its section table, as HIP assumes. Refuses one that HIP could not load.
CodeObject read_code_object(const void* image);

}  // namespace standin::amd
