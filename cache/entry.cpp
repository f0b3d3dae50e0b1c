#include "cache/entry.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

namespace hotfuse::cache {
namespace {

constexpr std::array<char, 8> kMagic{'H', 'O', 'T', 'F', 'U', 'S', 'E', 'K'};
constexpr std::uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic;
  std::uint64_t checksum;  ///< Of all that follows it in the entry.
  std::uint32_t version;
  std::uint32_t description_bytes;
  std::uint64_t payload_bytes;
  std::uint64_t key_high;
  std::uint64_t key_low;
};
static_assert(sizeof(Header) == 48 && std::endian::native == std::endian::little);

std::uint64_t checksum(std::string_view entry) {
  return hash_bytes(std::as_bytes(std::span(entry).subspan(offsetof(Header, version))));
}

}  // namespace

std::string encode_entry(const Digest& key, std::string_view description,
                         std::string_view payload) {
  const Header header{
      .magic = kMagic,
      .checksum = 0,
      .version = kVersion,
      .description_bytes = static_cast<std::uint32_t>(description.size()),
      .payload_bytes = payload.size(),
      .key_high = key.high,
      .key_low = key.low,
  };
  std::string bytes;
  bytes.reserve(sizeof header + description.size() + payload.size());
  bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(description).append(payload);
  const std::uint64_t sum = checksum(bytes);
  std::memcpy(bytes.data() + offsetof(Header, checksum), &sum, sizeof sum);
  return bytes;
}

Entry decode_entry(const Digest& key, std::string_view bytes) {
  Header header{};
  if (bytes.size() < sizeof header) return {.problem = "it is cut short"};
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != kMagic) return {.problem = "it is not a cache entry"};
  if (header.version != kVersion) return {.problem = "it has another format version"};

  const std::string_view body = bytes.substr(sizeof header);
  if (header.description_bytes > body.size() ||
      header.payload_bytes > body.size() - header.description_bytes) {
    return {.problem = "it is cut short"};
  }
  if (header.checksum != checksum(bytes)) return {.problem = "its checksum is wrong"};
  if (Digest{.high = header.key_high, .low = header.key_low} != key) {
    return {.problem = "it belongs to another key"};
  }
  return {.description = body.substr(0, header.description_bytes),
          .payload = body.substr(header.description_bytes, header.payload_bytes)};
}

}  // namespace hotfuse::cache
