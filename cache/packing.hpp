// The fields of a stored format: numbers of any size, and strings. docs/bundles.md gives the bytes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hotfuse::cache {

class Packer {
 public:
  Packer& number(std::int64_t value);
  Packer& count(std::size_t value) { return number(static_cast<std::int64_t>(value)); }
  Packer& flag(bool value) { return number(value ? 1 : 0); }
  Packer& text(std::string_view value);
  Packer& numbers(std::span<const std::int64_t> values);

  std::string bytes;
};

/// Reads what a Packer wrote. Anything else is a Value error, and nothing is read out of bounds.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  std::int64_t number();
  /// A number from 0 to `limit` - 1.
  std::size_t index(std::size_t limit);
  /// How many fields or bytes follow.
  std::size_t count();
  bool flag() { return index(2) != 0; }
  /// A view into the bytes.
  std::string_view text();
  std::vector<std::int64_t> numbers();

 private:
  std::string_view rest_;
};

}  // namespace hotfuse::cache
