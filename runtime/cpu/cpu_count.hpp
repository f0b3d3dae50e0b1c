// How many CPUs this process can keep busy.
#pragma once

#include <optional>
#include <string>

namespace hotfuse::runtime {

/// The tightest CPU quota of the process's cgroup and its ancestors, v1 or v2, rounded up to whole
/// CPUs. `root` is the folder that holds proc/ and sys/.
std::optional<int> cgroup_cpu_limit(const std::string& root = "");

/// The CPUs in the calling thread's affinity mask, or the cgroup's limit if that is lower.
int available_cpus();

}  // namespace hotfuse::runtime
