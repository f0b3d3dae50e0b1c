// The layouts of dlpack.h 1.3 that nanobind does not declare. tests/python checks them against it.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace hotfuse::python {

struct DlpackVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

/// Under another major version, nothing after `deleter` may be read.
struct ManagedTensor {
  static constexpr const char* kCapsuleName = "dltensor_versioned";
  static constexpr std::uint64_t kIsCopied = 2;

  DlpackVersion version;
  void* context;
  void (*deleter)(ManagedTensor*);
  std::uint64_t flags;
  nanobind::dlpack::dltensor tensor;
};

/// The functions that a type offers as `__dlpack_c_exchange_api__`, as PyTorch's does from 2.10.
struct ExchangeApi {
  DlpackVersion version;
  const ExchangeApi* earlier;
  void* allocate;
  int (*to_managed)(void* object, ManagedTensor** tensor);
  void* from_managed;
  int (*describe)(void* object, nanobind::dlpack::dltensor* tensor);  ///< May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t index, void** stream);
};

}  // namespace hotfuse::python
