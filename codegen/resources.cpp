#include "codegen/resources.hpp"

#include <algorithm>
#include <bitset>
#include <charconv>
#include <cstring>

#include "codegen/elf.hpp"
#include "support/split.hpp"

namespace hotfuse::codegen {
namespace {

/// A CUBIN's `.nv.info` is records of a format, an attribute and 16 bits. In the one format that
/// has a payload those are its length; a payload about a function is its symbol and a number.
std::optional<Resources> from_cubin(std::string_view cubin) {
  constexpr std::uint8_t kWithPayload = 4;
  constexpr std::uint8_t kFrameSize = 0x11;
  constexpr std::uint8_t kRegisterCount = 0x2f;
  struct Header {
    std::uint8_t format;
    std::uint8_t attribute;
    std::uint16_t length;
  };
  if (cubin.empty()) return std::nullopt;
  Resources found;
  for (std::string_view rest = section_of(cubin, ".nv.info"); rest.size() >= sizeof(Header);) {
    Header header{};
    std::memcpy(&header, rest.data(), sizeof header);
    rest.remove_prefix(sizeof header);
    if (header.format != kWithPayload) continue;
    if (header.length > rest.size()) break;
    std::uint32_t number = 0;
    if (header.length == 2 * sizeof number)
      std::memcpy(&number, &rest[sizeof number], sizeof number);
    if (header.attribute == kFrameSize) found.stack_bytes += number;
    if (header.attribute == kRegisterCount) {
      found.registers = std::max<std::int64_t>(found.registers, number);
    }
    rest.remove_prefix(header.length);
  }
  return found.registers > 0 ? std::optional(found) : std::nullopt;
}

/// The unsigned number that follows `key` in a MessagePack map.
std::optional<std::int64_t> packed_number(std::string_view map, std::string_view key) {
  constexpr unsigned kOneByte = 0xcc;
  constexpr unsigned kFourBytes = 0xce;
  const std::size_t place = map.find(key);
  if (place == std::string_view::npos || place + key.size() == map.size()) return std::nullopt;
  const std::string_view value = map.substr(place + key.size());
  const unsigned tag = static_cast<unsigned char>(value[0]);
  if (tag < 0x80) return tag;
  if (tag < kOneByte || tag > kFourBytes) return std::nullopt;
  std::int64_t number = 0;
  for (const char byte : value.substr(1, std::size_t{1} << (tag - kOneByte))) {
    number = (number * 256) + static_cast<unsigned char>(byte);
  }
  return number;
}

std::optional<Resources> from_code_object(std::string_view elf) {
  const std::string_view metadata = section_of(elf, ".note");
  const std::optional<std::int64_t> registers = packed_number(metadata, ".vgpr_count");
  if (!registers) return std::nullopt;
  return Resources{*registers, packed_number(metadata, ".sgpr_count"),
                   packed_number(metadata, ".private_segment_fixed_size").value_or(0)};
}

/// The number that is all of `word` after `prefix`.
std::optional<std::int64_t> number_after(std::string_view word, std::string_view prefix) {
  if (!word.starts_with(prefix)) return std::nullopt;
  std::int64_t number = 0;
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data() + prefix.size(), end, number);
  return error == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  while (!line.empty()) {
    const std::size_t end = std::min(line.find_first_of(" \t,.{}[]()"), line.size());
    if (end > 0) words.push_back(line.substr(0, end));
    line.remove_prefix(std::min(end + 1, line.size()));
  }
  return words;
}

/// What one instruction takes of the stack.
std::int64_t stack_taken(std::span<const std::string_view> words) {
  if (words.size() == 3 && words[0] == "subq" && words[2] == "%rsp") {
    return number_after(words[1], "$").value_or(0);
  }
  if (words.size() < 4 || words[0] != "sub" || words[2] != "sp") return 0;
  const bool is_shifted = words.size() > 4 && words[4] == "lsl";
  return number_after(words[3], "#").value_or(0) << (is_shifted ? 12 : 0);
}

/// The vector registers that a CPU's assembly names, and its frame. On x86 a function that calls
/// none may also use what lies just below the stack pointer.
Resources from_assembly(std::string_view text, Family family) {
  const std::vector<std::string_view> prefixes =
      family == Family::X86 ? std::vector<std::string_view>{"%xmm", "%ymm", "%zmm"}
                            : std::vector<std::string_view>{"v", "q", "d", "s", "h", "b"};
  std::bitset<32> used;
  Resources found;
  std::int64_t below = 0;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (!line.starts_with('\t') || line.starts_with("\t.")) continue;
    const std::vector<std::string_view> words = words_of(line);
    found.stack_bytes += stack_taken(words);
    for (std::size_t i = 1; i < words.size(); ++i) {
      const std::string_view word = words[i];
      if (word == "%rsp") below = std::max(below, number_after(words[i - 1], "-").value_or(0));
      for (const std::string_view prefix : prefixes) {
        const auto number = static_cast<std::size_t>(number_after(word, prefix).value_or(-1));
        if (number < used.size()) used.set(number);
      }
    }
  }
  found.registers = static_cast<std::int64_t>(used.count());
  found.stack_bytes += below;
  return found;
}

}  // namespace

Output output_with_resources(const Target& target) {
  return target.machine.is_gpu() ? Output::Code : Output::Assembly;
}

std::optional<Resources> resources_of(const Code& code, const Target& target) {
  if (target.family == Family::Nvidia) return from_cubin(code.cubin);
  if (target.family == Family::Amd) return from_code_object(code.bytes);
  return from_assembly(code.bytes, target.family);
}

}  // namespace hotfuse::codegen
