// libamdhip64 of the release ROCM_VERSION. The symbols that every release has are in api.cpp.
#include "standins/hip/release.hpp"

[[gnu::constructor]] static void announce() { standin::amd::present_as(ROCM_VERSION); }

#if ROCM_VERSION >= 60'000'000
extern "C"
    [[gnu::visibility("default")]] int hipGetDevicePropertiesR0600(void* properties, int device) {
  return standin::amd::properties_since_rocm6(properties, device);
}
#endif
