#include "runtime/gpu/tensile.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <vector>

#include "support/error.hpp"

namespace hotfuse::runtime::gpu {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    names.push_back(next->path().filename());
  }
  return names;
}

/// Nothing for a build that has no such files, or keeps them where we do not know to look.
std::optional<fs::path> kernel_folder(const fs::path& home, std::string_view processor) {
  // Not secure_getenv, since rocBLAS obeys it in any process.
  if (const char* chosen = std::getenv("ROCBLAS_TENSILE_LIBPATH")) return chosen;
  const fs::path all = home / "rocblas/library";
  std::error_code ignored;
  for (const fs::path& folder : {all / processor, all}) {
    if (fs::is_directory(folder, ignored)) return folder;
  }
  return std::nullopt;
}

/// The index is one file for all chips, or a file for each.
bool is_index_for(std::string_view name, std::string_view processor) {
  return name.starts_with("TensileLibrary.") ||
         name.starts_with(fmt::format("TensileLibrary_{}.", processor)) ||
         name.starts_with(fmt::format("TensileLibrary_lazy_{}.", processor));
}

}  // namespace

void require_tensile_kernels(const std::string& path, std::string_view processor) {
  const std::optional<fs::path> folder = kernel_folder(fs::path(path).parent_path(), processor);
  const auto serves = [&](const std::string& name) { return is_index_for(name, processor); };
  if (!folder || std::ranges::any_of(names_in(*folder), serves)) return;
  fail(ErrorKind::Device,
       "rocBLAS has no kernels for {} in {}; install a build that has, or name their folder in "
       "ROCBLAS_TENSILE_LIBPATH",
       processor, folder->string());
}

}  // namespace hotfuse::runtime::gpu
