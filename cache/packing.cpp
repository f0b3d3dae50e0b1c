#include "cache/packing.hpp"

#include <utility>

#include "support/error.hpp"

namespace hotfuse::cache {
namespace {

constexpr unsigned kMore = 0x80;

[[noreturn]] void refuse() { fail(ErrorKind::Value, "a field is missing or out of range"); }

}  // namespace

Packer& Packer::number(std::int64_t value) {
  std::uint64_t rest = static_cast<std::uint64_t>(value) << 1U;
  if (value < 0) rest = ~rest;
  for (; rest >= kMore; rest /= kMore) bytes.push_back(static_cast<char>(rest | kMore));
  bytes.push_back(static_cast<char>(rest));
  return *this;
}

Packer& Packer::text(std::string_view value) {
  count(value.size()).bytes.append(value);
  return *this;
}

Packer& Packer::numbers(std::span<const std::int64_t> values) {
  count(values.size());
  for (const std::int64_t value : values) number(value);
  return *this;
}

std::int64_t Unpacker::number() {
  std::uint64_t value = 0;
  for (unsigned shift = 0; !rest_.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(rest_.front());
    rest_.remove_prefix(1);
    value |= std::uint64_t{byte % kMore} << shift;
    if (byte < kMore) return static_cast<std::int64_t>(value % 2 == 0 ? value / 2 : ~(value / 2));
  }
  refuse();
}

std::size_t Unpacker::index(std::size_t limit) {
  const std::int64_t value = number();
  if (value < 0 || std::cmp_greater_equal(value, limit)) refuse();
  return static_cast<std::size_t>(value);
}

std::size_t Unpacker::count() {
  const std::size_t value = index(SIZE_MAX);
  if (value > rest_.size()) refuse();
  return value;
}

std::string_view Unpacker::text() {
  const std::size_t size = count();
  return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

std::vector<std::int64_t> Unpacker::numbers() {
  std::vector<std::int64_t> values(count());
  for (std::int64_t& value : values) value = number();
  return values;
}

}  // namespace hotfuse::cache
