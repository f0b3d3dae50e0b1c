// XXH3, for cache keys, checksums and hash tables. It resists accidents, not attackers.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hotfuse {

struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  auto operator<=>(const Digest&) const = default;
  /// 32 lower-case digits.
  [[nodiscard]] std::string hex() const;
};

struct DigestHash {
  std::size_t operator()(const Digest& digest) const { return digest.low; }
};

Digest digest(std::string_view bytes);

std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed = 0);

}  // namespace hotfuse
