// Places in the user's source, as values that mean the same in every graph of the process.
//
// A language with an interpreter states its lines. For compiled code a location is the return
// addresses on the stack, which cost microseconds to take and are looked up only by `resolve`.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hotfuse {

/// The default is an unknown place.
struct Location {
  std::uint32_t place = 0;  ///< Stands for a file, or with no `line`, for a stack.
  std::uint32_t line = 0;

  auto operator<=>(const Location&) const = default;
  explicit operator bool() const { return place != 0; }
};

/// Unknown for line 0, and once the process has named many thousands of files.
Location locate(std::string_view file, std::uint32_t line);

/// The line that the host's interpreter is at on this thread, if there is one.
Location locate_in_host();

/// The same, or else the user's compiled code that called the library. That resolves to `otherwise`
/// if it has no debug information.
Location locate_caller(Location otherwise = {});

struct SourceLine {
  std::string file;  ///< Empty if unknown.
  std::uint32_t line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

/// For the first stack it reads the program's debug information, which takes milliseconds.
SourceLine resolve(Location location);

/// The known lines, each once and in order.
std::vector<SourceLine> resolve(std::span<const Location> locations);

}  // namespace hotfuse
