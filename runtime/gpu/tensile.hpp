// rocBLAS keeps its products' kernels in files beside it, which it calls Tensile's library. If none
// is for the GPU, its first product aborts the process. AMD's builds leave out chips that HIP still
// runs, such as gfx906 and gfx1103, and no call asks about this. So the files are looked at first.
#pragma once

#include <string>
#include <string_view>

namespace hotfuse::runtime::gpu {

/// Throws if the rocBLAS at `path` has a folder of kernels, and nothing in it for `processor`.
void require_tensile_kernels(const std::string& path, std::string_view processor);

}  // namespace hotfuse::runtime::gpu
