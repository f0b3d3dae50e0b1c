// A program's text, and errors that point into it. Encodings and line ends are settled here, so
// that the lexer sees only UTF-8 (or stray bytes) and '\n'.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hotfuse/error.hpp"

namespace hotfuse::text {

constexpr std::size_t kMaxSourceBytes = std::size_t{64} << 20;

/// A byte's place in `Source::text()`.
using Offset = std::uint32_t;

/// An error whose message already says where in a program it arose.
class LocatedError : public Error {
 public:
  using Error::Error;
};

class Source {
 public:
  /// `bytes` are UTF-8 or UTF-16, with any line ends. `name` is for messages.
  Source(std::string name, std::string_view bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string_view text() const { return text_; }

  /// Counted from 1.
  [[nodiscard]] std::uint32_t line_of(Offset offset) const;
  [[nodiscard]] std::string_view line(std::uint32_t number) const;

  /// "file:line:column", where a column is a character.
  [[nodiscard]] std::string place(Offset offset) const;

  /// The place and the cause, then the line with a mark under the place.
  [[nodiscard]] std::string describe(Offset offset, std::string_view cause) const;

  [[noreturn]] void fail_at(Offset offset, std::string_view cause,
                            ErrorKind kind = ErrorKind::Value) const;

 private:
  std::string name_;
  std::string text_;
  std::vector<Offset> line_starts_;
};

}  // namespace hotfuse::text
