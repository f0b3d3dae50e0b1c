#include "frontend/profile/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/characters.hpp"

namespace hotfuse::profile {
namespace {

constexpr std::size_t kLeastColumns = 16;

/// The columns that printable text takes, which fmt tells by how much it pads.
std::size_t width(std::string_view text) {
  const std::size_t room = 2 * text.size();
  return room - (fmt::formatted_size("{:<{}}", text, room) - text.size());
}

/// The first characters of printable text that fit, or else the last.
std::string_view fitting(std::string_view text, std::size_t columns, bool from_end = false) {
  const auto part = [&](std::size_t bytes) {
    return from_end ? text.substr(text.size() - bytes) : text.substr(0, bytes);
  };
  std::size_t best = 0;
  for (std::size_t bytes = 1; bytes <= text.size(); ++bytes) {
    const std::size_t cut = from_end ? text.size() - bytes : bytes;
    if (cut < text.size() && (text[cut] & 0xc0) == 0x80) continue;
    if (width(part(bytes)) > columns) break;
    best = bytes;
  }
  return part(best);
}

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  const bool needs_escapes = printable(word) != word;
  std::string quoted = needs_escapes ? "$'" : "'";
  for (const char c : word) {
    if (!needs_escapes) {
      quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    } else if (const auto byte = static_cast<unsigned char>(c);
               byte < ' ' || byte > '~' || c == '\'' || c == '\\') {
      quoted += fmt::format("\\{:03o}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + "'";
}

}  // namespace

std::string duration_text(double seconds) {
  if (seconds == 0) return "0";
  double value = seconds;
  const char* unit = "s";
  for (const char* smaller : {"ms", "us", "ns"}) {
    if (std::abs(value) >= 0.9995) break;
    value *= 1000;
    unit = smaller;
  }
  const int decimals = std::abs(value) < 9.995 ? 2 : static_cast<int>(std::abs(value) < 99.95);
  return fmt::format("{:.{}f} {}", value, *unit == 'n' ? 0 : decimals, unit);
}

std::string number_text(double number) {
  if (number < 100 && number != std::round(number)) return fmt::format("{:.3g}", number);
  std::string digits = fmt::format("{:.0f}", number);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) {
    digits.insert(digits.begin() + at, ',');
  }
  return digits;
}

std::string amount(double number, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", number_text(number), number == 1 ? one : many);
}

std::string amount(std::uint64_t number, std::string_view one, std::string_view many) {
  return amount(static_cast<double>(number), one, many);
}

std::string place_text(const SourceLine& source) {
  if (source.file.empty()) return "";
  const std::string file = shortened(source.file.substr(source.file.rfind('/') + 1), 28);
  return source.line == 0 ? file : fmt::format("{}:{}", file, source.line);
}

std::string shell_text(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words)
    line.append(line.empty() ? "" : " ").append(shell_word(word));
  return line;
}

std::string shortened(std::string_view text, std::size_t columns) {
  std::string whole = printable(text);
  if (width(whole) <= columns) return whole;
  const std::size_t tail = (columns - 3) / 2;
  return fmt::format("{}...{}", fitting(whole, columns - 3 - tail), fitting(whole, tail, true));
}

std::string paragraph(std::string_view lead, std::string_view text) {
  const std::string whole = printable(text);
  std::string lines;
  for (std::string_view rest = whole; !rest.empty();) {
    std::string_view line = fitting(rest, kScreenColumns - lead.size());
    if (line.size() < rest.size() && rest[line.size()] != ' ') {
      if (const auto space = line.rfind(' '); space != 0) line = line.substr(0, space);
    }
    lines += fmt::format("{:<{}}{}\n", lines.empty() ? lead : "", lead.size(), line);
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', line.size()), rest.size()));
  }
  return lines;
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  cells.resize(sides_.size());
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<std::size_t> widths(sides_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width(row[i]));
  }
  std::size_t others = 0;
  for (std::size_t i = 1; i < widths.size(); ++i) others += widths[i] == 0 ? 0 : widths[i] + 2;
  widths[0] =
      std::min(widths[0], kScreenColumns - std::min(others, kScreenColumns - kLeastColumns));

  std::string lines;
  for (auto row : rows_) {
    row[0] = shortened(row[0], std::max(widths[0], kLeastColumns));
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - width(row[i]), ' ');
      line += (sides_[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    lines += line + "\n";
  }
  return lines;
}

}  // namespace hotfuse::profile
