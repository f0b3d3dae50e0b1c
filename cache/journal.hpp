// What the folder remembers besides its entries, so that a miss can be explained. A journal is
// lines of text that any process appends to with no lock. Once it is full it becomes the old one,
// in place of the one before. Nothing depends on it, and so its failures are silent.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cache/folder.hpp"

namespace hotfuse::cache {

enum class Journal : std::uint8_t { Notes, Evictions };

/// `cap` is that of the whole cache, in bytes.
void append_to(Journal journal, const Folder& folder, std::string_view lines, std::uint64_t cap);

/// The oldest line first. Lines may be damaged.
std::string read_journal(Journal journal, const Folder& folder);

void remove_journals(const Folder& folder);

/// What stands for an entry in the journal of evictions.
std::string eviction_line(const Digest& key);

}  // namespace hotfuse::cache
