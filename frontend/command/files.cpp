#include "frontend/command/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <filesystem>

#include "frontend/elements.hpp"
#include "frontend/ops/promotion.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/npy.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"

namespace hotfuse::command {
namespace {

/// Rounding to a float keeps a value, and overflow does not. Anything else must be exact.
bool keeps_value(DType from, Bits before, DType to, Bits after) {
  const double old_value = bits_to_double(from, before);
  const double new_value = bits_to_double(to, after);
  if (is_float(to)) return std::isinf(old_value) == std::isinf(new_value);
  return old_value == new_value;
}

/// On the host, so that it compiles nothing.
Array convert(const std::string& name, const Array& array, DType to) {
  const DType from = array.dtype();
  const std::vector<std::byte> elements = frontend::elements_of(array);
  const frontend::Blank blank = frontend::allocate(name, to, array.shape());
  const auto count = static_cast<std::size_t>(array.size());
  for (std::size_t i = 0; i < count; ++i) {
    const Bits before = frontend::load_element(elements, from, i);
    const Bits after = convert_bits(from, before, to);
    if (!keeps_value(from, before, to, after)) {
      fail(ErrorKind::Value,
           "'{}' must be {}, but was given {}, and {} cannot hold its element {}: {}", name,
           hotfuse::name(to), hotfuse::name(from), hotfuse::name(to), i, format_bits(from, before));
    }
    frontend::store_element(blank.elements, to, i, after);
  }
  return blank.array;
}

}  // namespace

Array load_input(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  const bool is_idx = name.find("idx") != std::string::npos && file_ending(name) != "npy";
  return is_idx ? load_idx(path) : load_npy(path);
}

Array adapt_input(const std::string& name, const Array& array, DType dtype, std::int64_t rank,
                  std::vector<std::string>& notes) {
  Array adapted = array;
  if (array.dtype() != dtype) {
    adapted = convert(name, array, dtype);
    notes.push_back(fmt::format("{} was converted from {} to {}, as the program declares", name,
                                hotfuse::name(array.dtype()), hotfuse::name(dtype)));
  }
  if (array.ndim() == rank + 1 && array.shape(rank) == 1) {
    adapted = squeeze(adapted, rank);
  } else if (array.ndim() == rank - 1) {
    adapted = expand_dims(adapted, rank - 1);
  } else {
    return adapted;
  }
  notes.push_back(fmt::format("{} of shape {} is read as {}", name, ir::format_shape(array.shape()),
                              ir::format_shape(adapted.shape())));
  return adapted;
}

std::vector<std::string> list_arrays(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".npy") names.push_back(entry.path().stem());
  }
  if (error) fail(ErrorKind::Io, "cannot read the folder {}: {}", folder, error.message());
  return names;
}

void prepare_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(ErrorKind::Io, "cannot make the folder {}: {}", folder, error.message());
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    fail(ErrorKind::Io, "cannot write to the folder {}: {}", folder, errno_text(errno));
  }
}

void check_writable(std::string_view who, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path wanted =
      fs::exists(path, ignored) ? fs::path(path) : fs::path(path).parent_path() / ".";
  const bool is_folder = fs::is_directory(path, ignored);
  if (!is_folder && access(wanted.c_str(), W_OK) == 0) return;
  fail(ErrorKind::Io, "{}: cannot write {}: {}", who, path, errno_text(is_folder ? EISDIR : errno));
}

}  // namespace hotfuse::command
