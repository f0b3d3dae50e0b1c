#include "frontend/text/source.hpp"

#include <algorithm>

#include "support/characters.hpp"
#include "support/error.hpp"

namespace hotfuse::text {
namespace {

using namespace std::string_view_literals;

/// How much of a long line is shown on each side of an error.
constexpr std::size_t kContextBytes = 100;

/// Each half of a surrogate pair becomes a character of its own, which only a comment can hold.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned high = static_cast<unsigned char>(bytes[big_endian ? i : i + 1]);
    const unsigned code = (high << 8) | static_cast<unsigned char>(bytes[big_endian ? i + 1 : i]);
    if (code < 0x80) {
      text += static_cast<char>(code);
      continue;
    }
    if (code < 0x800) {
      text += static_cast<char>(0xc0 | (code >> 6));
    } else {
      text += static_cast<char>(0xe0 | (code >> 12));
      text += static_cast<char>(0x80 | ((code >> 6) & 0x3f));
    }
    text += static_cast<char>(0x80 | (code & 0x3f));
  }
  return text;
}

std::string decode(std::string_view name, std::string_view bytes) {
  if (bytes.size() > kMaxSourceBytes) {
    fail(ErrorKind::Limit, "{}: the program is longer than the limit of {} MiB", name,
         kMaxSourceBytes >> 20);
  }
  if (bytes.starts_with("\x93NUMPY")) {
    fail(ErrorKind::Value, "{}: this is a .npy file, not a .fuse program", name);
  }
  const bool has_four = bytes.size() >= 4;
  if (has_four && (bytes.starts_with("\0\0"sv) != (bytes.substr(2, 2) == "\0\0"sv))) {
    fail(ErrorKind::Value, "{}: the file is UTF-32, or is not text; save it as UTF-8", name);
  }
  // A program begins with an ASCII character, so UTF-16 shows even without a byte order mark.
  const bool little = bytes.starts_with("\xff\xfe") || (has_four && bytes[1] == '\0');
  const bool big = bytes.starts_with("\xfe\xff") || (has_four && bytes[0] == '\0');
  if (little == big) return std::string(bytes);
  if (bytes.size() % 2 != 0) {
    fail(ErrorKind::Value, "{}: the file is UTF-16, and ends in the middle of a character", name);
  }
  return from_utf16(bytes, big);
}

}  // namespace

Source::Source(std::string name, std::string_view bytes) : name_(std::move(name)), line_starts_{0} {
  const std::string decoded = decode(name_, bytes);
  std::string_view rest = decoded;
  while (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  text_.reserve(rest.size());
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (rest.substr(i, 2) == "\r\n") continue;
    text_ += rest[i] == '\r' ? '\n' : rest[i];
    if (text_.back() == '\n') line_starts_.push_back(static_cast<Offset>(text_.size()));
  }
}

std::uint32_t Source::line_of(Offset offset) const {
  return static_cast<std::uint32_t>(std::ranges::upper_bound(line_starts_, offset) -
                                    line_starts_.begin());
}

std::string_view Source::line(std::uint32_t number) const {
  const std::string_view rest = text().substr(line_starts_.at(number - 1));
  return rest.substr(0, rest.find('\n'));
}

std::string Source::place(Offset offset) const {
  const std::uint32_t number = line_of(offset);
  const std::string_view before = line(number).substr(0, offset - line_starts_[number - 1]);
  return fmt::format("{}:{}:{}", name_, number, count_characters(before) + 1);
}

std::string Source::describe(Offset offset, std::string_view cause) const {
  const std::uint32_t number = line_of(offset);
  const std::string_view whole = line(number);
  if (whole.empty()) return fmt::format("{}: {}", place(offset), cause);
  const std::size_t at = offset - line_starts_[number - 1];
  const std::size_t first = at - std::min(at, kContextBytes);
  const std::string before = (first > 0 ? "..." : "") + printable(whole.substr(first, at - first));
  return fmt::format("{}: {}\n    {}{}{}\n    {:{}}^", place(offset), cause, before,
                     printable(whole.substr(at, kContextBytes)),
                     whole.size() > at + kContextBytes ? "..." : "", "", count_characters(before));
}

void Source::fail_at(Offset offset, std::string_view cause, ErrorKind kind) const {
  throw LocatedError(kind, describe(offset, cause));
}

}  // namespace hotfuse::text
