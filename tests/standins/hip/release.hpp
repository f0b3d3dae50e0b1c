// What the library of one ROCm release takes from the library behind it.
#pragma once

namespace standin::amd {

/// Sets the version, unless STANDIN_DRIVER_VERSION has one of HIP's.
[[gnu::visibility("default")]] void present_as(int version);

/// hipGetDevicePropertiesR0600.
[[gnu::visibility("default")]] int properties_since_rocm6(void* properties, int device);

}  // namespace standin::amd
