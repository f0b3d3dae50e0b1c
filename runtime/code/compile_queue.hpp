// Compiles interpreted kernels in the background, the hottest first, on at most half of the CPUs.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

namespace hotfuse::runtime {

class CpuKernel;

/// How long exit waits for the queue, so that a short program still warms the cache.
constexpr std::chrono::milliseconds kExitWait{2000};

/// Once this many are queued, those that no plan uses any more are dropped.
constexpr std::size_t kMaxQueuedKernels = 256;

/// Makes compiled code take over `kernel`. If the compile fails, there is one warning and the
/// kernel stays interpreted.
void compile_in_background(std::shared_ptr<CpuKernel> kernel);

/// Returns when the queue is empty and idle. Meanwhile it may use all the CPUs.
void await_compile_queue();

}  // namespace hotfuse::runtime
