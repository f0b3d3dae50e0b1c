// Finding and opening GPUs. A vendor's library is loaded when one of its devices is first named.
#pragma once

#include <string>

#include "hotfuse/device.hpp"

namespace hotfuse::runtime::gpu {

class Gpu;

/// Throws, and says what to do, if `device` is not a GPU that can be used.
Gpu& open(Device device);

struct VendorFacts {
  std::string version;
  int devices = 0;
};

/// Throws if the vendor has no driver here, or no device.
VendorFacts find_vendor(Device::Kind kind);

/// Where the options send new arrays. Only `auto` opens anything.
Device default_device();

/// Waits for the launches that are being timed, so that a profile has them all.
void finish_timing();

/// Gives the idle memory of every open GPU back to its driver.
void trim_memory();

}  // namespace hotfuse::runtime::gpu
