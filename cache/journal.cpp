#include "cache/journal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/error.hpp"

namespace hotfuse::cache {
namespace {

/// A file is full at this share of the cache's cap, within these bounds.
constexpr std::uint64_t kShareOfCap = 64;
constexpr std::uint64_t kLeastBytes = 2048;
constexpr std::uint64_t kMostBytes = std::uint64_t{512} << 10;

/// The old file, and the one that is written to.
std::array<std::string, 2> names_of(Journal journal) {
  const std::string name = journal == Journal::Notes ? ".hotfuse-notes" : ".hotfuse-evicted";
  return {name + "-old", name};
}

}  // namespace

void append_to(Journal journal, const Folder& folder, std::string_view lines, std::uint64_t cap) {
  if (lines.empty()) return;
  try {
    const auto [old, name] = names_of(journal);
    FileDescriptor file = folder.open_for_append(name);
    const off_t length = lseek(file.get(), 0, SEEK_END);
    if (std::cmp_greater_equal(length, std::clamp(cap / kShareOfCap, kLeastBytes, kMostBytes))) {
      folder.rename(name, old);
      file = folder.open_for_append(name);
    }
    write_all(file.get(), lines);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a later miss is explained less well.
  }
}

std::string read_journal(Journal journal, const Folder& folder) {
  std::string lines;
  for (const std::string& name : names_of(journal)) {
    try {
      const auto file = folder.open_file(name, O_RDONLY);
      if (!file) continue;
      folder.require_trust(name, *file);
      lines += folder.read(name, *file);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as if there were no such file.
    }
  }
  return lines;
}

void remove_journals(const Folder& folder) {
  for (const Journal journal : {Journal::Notes, Journal::Evictions}) {
    for (const std::string& name : names_of(journal)) folder.remove(name);
  }
}

std::string eviction_line(const Digest& key) { return fmt::format("{:016x}\n", key.high); }

}  // namespace hotfuse::cache
