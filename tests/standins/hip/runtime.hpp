// The state that HIP's entry points and rocBLAS's share.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "standins/common/handles.hpp"
#include "standins/common/machine.hpp"

namespace standin::amd {

/// Versions, as hipRuntimeGetVersion counts.
constexpr int kRocm6 = 60'000'000;
constexpr int kRocm63 = 60'300'000;
constexpr int kRocm7 = 70'000'000;

constexpr unsigned kMostThreads = 1024;
constexpr unsigned kMostSharedBytes = 64 << 10;

struct Runtime {
  [[gnu::visibility("default")]] static Runtime& get();

  /// The calling thread's.
  [[gnu::visibility("default")]] static int& current_device();

  /// The stream behind a handle, whose device must be alive. Null is the current device's own.
  [[gnu::visibility("default")]] Stream& stream(void* handle);

  /// The chip with its features, such as "gfx906:sramecc+:xnack-".
  std::string target_id() const;
  unsigned wave() const;

  Machine machine{{.arch_prefix = "gfx",
                   .arch = "gfx906",
                   .driver_version = kRocm7,
                   .first_address = uint64_t{3} << 47}};
  Handles<void*, Stream> streams{"stream"};
  std::map<int, std::shared_ptr<Stream>> null_streams;
};

}  // namespace standin::amd
