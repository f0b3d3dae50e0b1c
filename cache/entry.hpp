// The bytes of one cache entry. docs/cache.md documents the layout; change both together.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/hash.hpp"

namespace hotfuse::cache {

/// Of a whole entry. A larger file is refused unread.
constexpr std::size_t kMaxEntryBytes = std::size_t{256} << 20;

std::string encode_entry(const Digest& key, std::string_view description, std::string_view payload);

/// Views into the bytes that were decoded.
struct Entry {
  std::string_view description;
  std::string_view payload;
  std::string_view problem;  ///< If not empty, why there is no description or payload.
};

/// Accepts only a whole, unchanged entry that was stored under `key`.
Entry decode_entry(const Digest& key, std::string_view bytes);

}  // namespace hotfuse::cache
