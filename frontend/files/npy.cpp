// The elements of .npy and IDX files. All is done on the host, so that reading compiles nothing.
#include "hotfuse/npy.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "frontend/calls/placement.hpp"
#include "frontend/elements.hpp"
#include "frontend/files/atomic_file.hpp"
#include "frontend/files/idx_header.hpp"
#include "frontend/trace.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse {
namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The elements as the file orders them.
frontend::Blank read_elements(int fd, const frontend::NpyHeader& header, const std::string& what) {
  const std::size_t needed =
      static_cast<std::size_t>(ir::element_count(header.shape)) * itemsize(header.dtype);
  const auto check_length = [&](std::size_t present) {
    if (present >= needed) return;
    fail(ErrorKind::Value, "{}: the file is cut short: {} needs {} bytes, and it has {}", what,
         ir::format_type(header.dtype, header.shape), needed, present);
  };
  // Checked first, so that a header alone cannot ask for much memory.
  if (struct stat status{}; fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
    check_length(static_cast<std::size_t>(status.st_size - lseek(fd, 0, SEEK_CUR)));
  }
  frontend::Blank blank = frontend::allocate(what, header.dtype, header.shape);
  const auto got = read_all(fd, {reinterpret_cast<char*>(blank.elements.data()), needed});
  if (!got) fail(ErrorKind::Io, "{}: {}", what, errno_text(errno));
  check_length(*got);
  return blank;
}

std::vector<std::byte> widen_bfloat16(std::span<const std::byte> narrow) {
  std::vector<std::byte> wide(2 * narrow.size());
  for (std::size_t i = 0; i < narrow.size() / 2; ++i) {
    frontend::store_element(wide, float32, i, frontend::load_element(narrow, bfloat16, i) << 16);
  }
  return wide;
}

Array load(const std::string& path, const std::string& what,
           frontend::NpyHeader (*read_header)(int, std::string_view)) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail(ErrorKind::Io, "{}: {}", what, errno_text(errno));
  const frontend::NpyHeader header = read_header(file.get(), what);
  const frontend::Blank stored = read_elements(file.get(), header, what);

  const std::size_t width = itemsize(header.dtype);
  for (std::size_t i = 0; header.big_endian && width > 1 && i < stored.elements.size();
       i += width) {
    std::ranges::reverse(stored.elements.subspan(i, width));
  }
  if (header.dtype == bool_) {
    for (std::byte& element : stored.elements) element = std::byte{element != std::byte{0}};
  }
  if (!header.fortran_order || header.shape.size() < 2) return frontend::placed(stored.array);

  ir::IntVector strides =
      ir::dense_strides(ir::IntVector(header.shape.rbegin(), header.shape.rend()));
  std::ranges::reverse(strides);
  const frontend::Blank dense = frontend::allocate(what, header.dtype, header.shape);
  borrow(stored.elements.data(), header.dtype, header.shape, strides).copy_to(dense.elements);
  return frontend::placed(dense.array);
}

}  // namespace

Array load_npy(const std::string& path) {
  return load(path, "load_npy: " + path, frontend::read_npy_header);
}

Array load_idx(const std::string& path) {
  return load(path, "load_idx: " + path, frontend::read_idx_header);
}

void save_npy(const std::string& path, const Array& x) {
  const bool widens = x.dtype() == bfloat16;
  std::vector<std::byte> elements = frontend::elements_of(x);
  if (widens) elements = widen_bfloat16(elements);
  const std::string header = frontend::format_npy_header(widens ? float32 : x.dtype(), x.shape());
  frontend::replace_file(path, {header, as_text(elements)}, "save_npy: " + path);
}

}  // namespace hotfuse
