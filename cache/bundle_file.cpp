#include "cache/bundle_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "cache/packing.hpp"
#include "support/error.hpp"

namespace hotfuse::cache {
namespace {

constexpr std::array<char, 8> kMagic{'H', 'O', 'T', 'F', 'U', 'S', 'E', 'B'};
constexpr std::uint64_t kVersion = 1;

/// The index follows it, and then the parts, in the same order.
struct Header {
  std::array<char, 8> magic;
  std::uint64_t version;
  std::uint64_t file_bytes;
  std::uint64_t index_bytes;
  std::uint64_t checksum_high;  ///< Of the index.
  std::uint64_t checksum_low;
};
static_assert(sizeof(Header) == 48 && std::endian::native == std::endian::little);

}  // namespace

std::string pack_bundle(const std::map<std::string, std::string>& parts) {
  Packer index;
  index.count(parts.size());
  std::size_t total = sizeof(Header);
  for (const auto& [name, content] : parts) {
    const Digest checksum = digest(content);
    index.text(name).count(content.size());
    index.number(static_cast<std::int64_t>(checksum.high));
    index.number(static_cast<std::int64_t>(checksum.low));
    total += content.size();
  }
  const Digest checksum = digest(index.bytes);
  const Header header{.magic = kMagic,
                      .version = kVersion,
                      .file_bytes = total + index.bytes.size(),
                      .index_bytes = index.bytes.size(),
                      .checksum_high = checksum.high,
                      .checksum_low = checksum.low};
  std::string bytes;
  bytes.reserve(header.file_bytes);
  bytes.append(reinterpret_cast<const char*>(&header), sizeof header).append(index.bytes);
  for (const auto& [name, content] : parts) bytes.append(content);
  return bytes;
}

BundleFile::BundleFile(const std::string& path) : name_(path) {
  const auto give_up = [&] { fail(ErrorKind::Io, "bundle {}: {}", path, errno_text(errno)); };
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::Value, "bundle: the path holds a null character");
  }
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  file_ = FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) give_up();
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  if (const auto size = static_cast<std::size_t>(status.st_size); size > 0) {
    void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.get(), 0);
    if (start == MAP_FAILED) give_up();
    mapping_ = std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); });
    bytes_ = {static_cast<const char*>(start), size};
  }
  read_index();
}

BundleFile::BundleFile(std::string_view bytes, std::string name)
    : name_(std::move(name)), bytes_(bytes) {
  read_index();
}

void BundleFile::read_index() {
  if (bytes_.empty()) refuse("it is empty");
  if (bytes_.starts_with("version https://git-lfs")) {
    refuse("it is a Git LFS pointer; run git lfs pull");
  }
  if (!std::string_view(kMagic.data(), kMagic.size())
           .starts_with(bytes_.substr(0, kMagic.size()))) {
    refuse("it is not a Hotfuse bundle");
  }
  Header header{};
  if (size() < sizeof header) refuse("it is cut short, inside its header");
  std::memcpy(&header, bytes_.data(), sizeof header);
  if (header.version > kVersion) {
    refuse(
        fmt::format("it has the newer format version {}, and this release reads up to {}; "
                    "upgrade Hotfuse, or make the bundle again with this release",
                    header.version, kVersion));
  }
  if (header.file_bytes != size()) {
    refuse(fmt::format(
        "it is {}: it has {} bytes, and its header says {}; copy it again, as a binary file",
        header.file_bytes > size() ? "cut short" : "damaged", size(), header.file_bytes));
  }
  if (header.version == 0 || header.index_bytes > size() - sizeof header) {
    refuse("it is damaged: its header makes no sense");
  }
  index_ = bytes_.substr(sizeof header, header.index_bytes);
  if (digest(index_) != Digest{header.checksum_high, header.checksum_low}) {
    refuse("it is damaged: the checksum of its index is wrong");
  }
  try {
    Unpacker index(index_);
    parts_.resize(index.count());
    std::size_t offset = sizeof header + index_.size();
    for (Part& part : parts_) {
      part.name = index.text();
      part.offset = offset;
      part.size = index.index(size() - offset + 1);
      part.checksum.high = static_cast<std::uint64_t>(index.number());
      part.checksum.low = static_cast<std::uint64_t>(index.number());
      offset += part.size;
    }
    if (std::ranges::adjacent_find(parts_, std::greater_equal(), &Part::name) != parts_.end()) {
      fail(ErrorKind::Value, "the names are out of order");
    }
  } catch (const Error& error) {
    refuse(fmt::format("it is damaged: in its index, {}", error.what()));
  }
}

const BundleFile::Part* BundleFile::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(parts_, name, {}, &Part::name);
  return found != parts_.end() && found->name == name ? &*found : nullptr;
}

std::span<const BundleFile::Part> BundleFile::under(std::string_view prefix) const {
  const auto start = [&](const Part& part) { return part.name.substr(0, prefix.size()); };
  const auto [first, last] = std::ranges::equal_range(parts_, prefix, {}, start);
  return {first, last};
}

std::vector<std::string> BundleFile::names_under(std::string_view prefix) const {
  std::vector<std::string> names;
  for (const Part& part : under(prefix)) names.emplace_back(part.name.substr(prefix.size()));
  return names;
}

std::string BundleFile::read(const Part& part) const {
  // Touching a mapping past the end of its file raises SIGBUS.
  if (struct stat status{}; file_ && fstat(file_.get(), &status) == 0 &&
                            std::cmp_less(status.st_size, part.offset + part.size)) {
    refuse("it was cut short after it was opened");
  }
  std::string content(bytes_.substr(part.offset, part.size));
  if (digest(content) != part.checksum) {
    refuse(fmt::format("it is damaged: the checksum of {} is wrong", part.name));
  }
  return content;
}

void BundleFile::refuse(std::string_view cause) const {
  fail(ErrorKind::Value, "bundle {}: {}", name_, cause);
}

}  // namespace hotfuse::cache
