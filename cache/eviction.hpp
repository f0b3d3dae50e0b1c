// Keeping the folder under its caps, with no lock and few scans.
//
// Two tally files hold an upper bound on what the folder contains, as their lengths: one byte for
// each entry, and one for each block. Appending is atomic, so writers add to them without a lock.
// The writer that takes one past its cap cuts it back to four fifths, and then scans and evicts to
// match. So a scan happens once for each fifth of the cap that is written.
#pragma once

#include <cstdint>
#include <optional>

#include "cache/disk_cache.hpp"
#include "cache/folder.hpp"

namespace hotfuse::cache {

/// What a file of that size counts as.
Usage usage_of(std::uint64_t file_bytes);

struct Eviction {
  Usage kept;
  Usage removed;
};

/// Removes abandoned temporary files, and the least recently used entries until the rest fit in
/// `target`. `spared` is kept whatever its age.
Eviction evict(const Folder& folder, Usage target, std::optional<Digest> spared = {});

/// Counts the entry just published under `key`, and evicts others if that passes a cap.
void account_for(const Folder& folder, const Digest& key, Usage added, Usage caps);

/// Removes the tallies. The next writer counts afresh.
void remove_tallies(const Folder& folder);

}  // namespace hotfuse::cache
