// How figures and the user's text are written for a terminal.
#pragma once

#include <span>
#include <string_view>

#include "frontend/profile/model.hpp"

namespace hotfuse::profile {

/// To three digits, such as "41.0 us" or "1.23 s".
std::string duration_text(double seconds);

/// Such as "12,000", or "2.5" for a mean.
std::string number_text(double number);

/// Such as "1 launch" or "12,000 launches".
std::string amount(double number, std::string_view one, std::string_view many);
std::string amount(std::uint64_t number, std::string_view one, std::string_view many);

/// "FILE:LINE" without the file's folders, or nothing if it is unknown.
std::string place_text(const SourceLine& source);

/// Printable text that a shell reads as exactly these words, whatever bytes they hold.
std::string shell_text(std::span<const std::string> words);

/// Printable, and with "..." for its middle if it would take more than `columns`.
std::string shortened(std::string_view text, std::size_t columns);

/// Printable lines of at most `kScreenColumns`. `lead` begins the first, and indents the rest.
std::string paragraph(std::string_view lead, std::string_view text);

constexpr std::size_t kScreenColumns = 100;

/// Columns as wide as their cells, which are made printable. The first is cut to fit the screen.
class Table {
 public:
  /// `sides` has '<' or '>' for each column.
  explicit Table(std::string sides) : sides_(std::move(sides)) {}

  void add(std::vector<std::string> cells);
  [[nodiscard]] std::string text() const;

 private:
  std::string sides_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace hotfuse::profile
