#include "fuzz/targets/target.hpp"

#include <array>
#include <cctype>
#include <cstring>
#include <random>
#include <stdexcept>

#include "cache/packing.hpp"
#include "support/harness.hpp"

namespace hotfuse::fuzz {
namespace {

constexpr std::array<std::int64_t, 16> kEdges{
    0,          1,         -1,        2,         3,         65,        256,       -7,
    20'000'000, INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 47, 1LL << 62, INT64_MAX, INT64_MIN};

/// Whatever the environment says, nothing is compiled, cached or sent.
void confine() {
  Options confined;
  confined.cache_size = 0;
  confined.compile = CompileMode::Off;
  confined.threads = 1;
  set_options(confined);
}

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Just past the bracket that closes the one at `at`.
std::size_t past_brackets(std::string_view text, std::size_t at) {
  for (int depth = 0; at < text.size(); ++at) {
    if (std::string_view("([{").find(text[at]) != std::string_view::npos) ++depth;
    if (std::string_view(")]}").find(text[at]) != std::string_view::npos && --depth == 0) break;
  }
  return std::min(at + 1, text.size());
}

void mutate_text(std::string& text, const Strings& words, std::mt19937_64& random) {
  const auto next = [&](std::string_view wanted) {
    return std::min(text.find_first_of(wanted, random() % text.size()), text.size() - 1);
  };
  const auto word_at = [&](std::size_t at) {
    std::size_t end = at;
    while (at > 0 && is_in_word(text[at - 1])) --at;
    while (end < text.size() && (is_in_word(text[end]) || text[end] == '.')) ++end;
    return std::pair(at, end - at);
  };
  const auto group = [&] {
    const std::size_t at = next("([{");
    return std::pair(at, past_brackets(text, at) - at);
  };
  const auto copy = [&](auto part) { return text.substr(part.first, part.second); };
  const auto replace = [&](auto part, const std::string& by) {
    text.replace(part.first, part.second, by);
  };
  const std::string& word = words[random() % words.size()];
  const std::string edge = std::to_string(kEdges.at(random() % kEdges.size()));
  const std::string other_word = copy(word_at(random() % text.size()));
  const std::string other_group = copy(group());
  switch (random() % 6) {
    case 0:
      return replace(word_at(next("0123456789")), edge);
    case 1:
      return replace(word_at(random() % text.size()), word);
    case 2:
      return replace(word_at(random() % text.size()), other_word);
    case 3:
      return replace(group(), other_group);
    case 4:
      return replace(group(), word);
    default:
      return replace(std::pair(next(",)]"), 0), ", " + (random() % 2 == 0 ? word : other_word));
  }
}

void mutate_bytes(std::string& bytes, std::mt19937_64& random) {
  const std::size_t at = random() % bytes.size();
  const std::int64_t edge = kEdges.at(random() % kEdges.size());
  switch (random() % 5) {
    case 0:
      bytes.replace(at, 1, cache::Packer().number(edge).bytes);
      break;
    case 1:
      std::memcpy(&bytes[at], &edge, std::min(sizeof edge, bytes.size() - at));
      break;
    case 2:
      bytes[at] = static_cast<char>(bytes[at] + (random() % 9) - 4);
      break;
    case 3:
      bytes[at] = static_cast<char>(random());
      break;
    default:
      bytes.erase(at, 1 + (random() % 8));
  }
}

}  // namespace

std::span<const Target* const> targets() {
  static constexpr std::array kAll{&kFuse,  &kNpy,   &kIdx,     &kBundle, &kGraph,
                                   &kEntry, &kNotes, &kProfile, &kTape,   &kSettings};
  [[maybe_unused]] static const bool is_confined = (confine(), true);
  return kAll;
}

bool accepts(const Target& target, std::string_view input) {
  // With no null after it, so that a sanitizer sees a read past its end.
  const std::vector<char> exact(input.begin(), input.end());
  try {
    target.read({exact.data(), exact.size()});
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal || *error.what() == '\0') throw;
    return false;
  }
}

std::string mutate(std::string input, const Strings& words, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  if (input.empty()) return "0";
  if (words.empty() || random() % 8 == 0) {
    mutate_bytes(input, random);
  } else {
    mutate_text(input, words, random);
  }
  return input;
}

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("a promise is broken: ") + promise);
}

std::string source_file(const std::string& path) {
  return read_file(HOTFUSE_SOURCE_DIR "/" + path, 1 << 20).value();
}

const std::string& scratch_folder() {
  static const harness::TemporaryFolder folder;
  return folder.path();
}

}  // namespace hotfuse::fuzz
