#include "frontend/files/idx_header.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::frontend {
namespace {

constexpr std::pair<std::uint32_t, DType> kDTypes[] = {
    {0x08, DType::UInt8}, {0x09, DType::Int8},    {0x0B, DType::Int16},
    {0x0C, DType::Int32}, {0x0D, DType::Float32}, {0x0E, DType::Float64}};

std::uint32_t read_word(int fd, std::string_view what) {
  std::array<char, 4> bytes{};
  const std::optional<std::size_t> got = read_all(fd, bytes);
  if (!got) fail(ErrorKind::Io, "{}: {}", what, errno_text(errno));
  if (*got < bytes.size()) fail(ErrorKind::Value, "{}: the file ends inside its header", what);
  std::uint32_t word = 0;
  for (const char byte : bytes) word = (word << 8U) | static_cast<unsigned char>(byte);
  return word;
}

}  // namespace

NpyHeader read_idx_header(int fd, std::string_view what) {
  constexpr std::uint32_t kGzip = 0x1F8B;
  const std::uint32_t magic = read_word(fd, what);
  if (magic >> 16U == kGzip) {
    fail(ErrorKind::Value, "{}: the file is compressed; unpack it with gunzip", what);
  }
  const auto* const known =
      std::ranges::find_if(kDTypes, [&](const auto& entry) { return entry.first == magic >> 8U; });
  if (known == std::end(kDTypes)) {
    fail(ErrorKind::Value,
         "{}: not an IDX file: it begins with {:#010x}, and not as 0x00000803 does", what, magic);
  }
  NpyHeader header{.dtype = known->second, .big_endian = true};
  for (std::uint32_t axis = 0; axis < (magic & 0xFFU); ++axis) {
    header.shape.push_back(read_word(fd, what));
  }
  ir::check_shape(what, header.shape);
  return header;
}

}  // namespace hotfuse::frontend
