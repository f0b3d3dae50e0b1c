// A fuzz target is one parser, with what is then made from its result. libFuzzer drives them, and
// so does the suite. No target may run code, open a file or reach a host that its input names.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hotfuse::fuzz {

using Strings = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// Throws an Error to refuse the input.
  void (*read)(std::string_view input);
  /// Inputs that it accepts, from the examples and the product's own writers.
  Strings (*seeds)();
  /// For a format that is text, what may be put in place of a word.
  Strings (*words)() = nullptr;
};

extern const Target kFuse, kNpy, kIdx, kBundle, kGraph, kEntry, kNotes, kProfile, kTape, kSettings;

std::span<const Target* const> targets();

/// Whether the target takes the input. A refusal that does not blame the input, such as an internal
/// error or another type of exception, is thrown on.
bool accepts(const Target& target, std::string_view input);

/// One change that keeps more of the input's form than a change of bytes would.
std::string mutate(std::string input, const Strings& words, std::uint64_t seed);

/// Throws something that is no refusal unless `holds`.
void require(bool holds, const char* promise);

/// Runs `step`, which may not refuse what an earlier step has accepted.
template <class Step>
auto surely(const Step& step) try {
  return step();
} catch (const std::exception& error) {
  require(false, error.what());
  throw;
}

/// Of a path in the project's sources.
std::string source_file(const std::string& path);

/// A folder of this process's own.
const std::string& scratch_folder();

}  // namespace hotfuse::fuzz
