// Runs a test against each vendor's stand-in. It does so in a child process, so that it meets a
// driver that is new and can be broken.
#pragma once

#include "standins/common/control.hpp"
#include "support/change_options.hpp"
#include "support/harness.hpp"

namespace hotfuse {

struct Vendor {
  std::string kind;
  std::string library;
  std::string blas;
  std::string allocate;
  std::string launch;
  std::string wait_for_event;
  /// A step's own calls: launches, and setting the thread's device and capture mode.
  std::vector<std::string> steady_calls;
};

inline const Vendor kCuda{
    "cuda",
    "libcuda.so.1",
    "libcublas.so.13",
    "cuMemAlloc",
    "cuLaunchKernel",
    "cuEventSynchronize",
    {"cuCtxPushCurrent", "cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode", "cuLaunchKernel",
     "cuGraphLaunch", "cuGraphExecKernelNodeSetParams"}};
inline const Vendor kHip{
    "hip",
    "libamdhip64.so.7",
    "librocblas.so.5",
    "hipMalloc",
    "hipModuleLaunchKernel",
    "hipEventSynchronize",
    {"hipGetDevice", "hipThreadExchangeStreamCaptureMode", "hipModuleLaunchKernel"}};

/// Runs `body` with the vendor's first device as the default. No call may break the contract.
inline void with(const Vendor& vendor, const std::function<void(standin::Control&)>& body,
                 const std::function<void(standin::Settings&)>& configure = {}) {
  EXPECT_EQ(harness::in_child([&] {
              standin::Control& driver = standin::control(vendor.library);
              standin::Settings settings = driver.settings();
              if (configure) configure(settings);
              driver.configure(settings);
              change_options([&](Options& next) { next.device = vendor.kind; });
              body(driver);
              EXPECT_EQ(driver.stats().violations, 0);
            }),
            harness::kQuietSuccess);
}

class Drivers : public ::testing::TestWithParam<const Vendor*> {
 protected:
  const Vendor& vendor_ = *GetParam();
};

}  // namespace hotfuse
