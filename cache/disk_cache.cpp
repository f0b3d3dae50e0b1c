#include "cache/disk_cache.hpp"

#include <fcntl.h>

#include <exception>

#include "cache/entry.hpp"
#include "cache/eviction.hpp"
#include "cache/folder.hpp"
#include "cache/journal.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/options.hpp"

namespace hotfuse::cache {
namespace {

/// What `operation` returns; or, if it throws, an empty result and perhaps a warning.
template <class Operation>
auto or_miss(const Operation& operation) -> decltype(operation()) {
  try {
    return operation();
  } catch (const std::exception& error) {
    warn_once("cache", error.what());
    return {};
  }
}

/// Nothing if the entry has gone since the scan.
std::optional<Listing> examine(const Folder& folder, const StoredFile& stored) {
  Listing listing{
      .key = stored.key, .bytes = stored.bytes, .last_used = stored.modified_ns / 1'000'000'000};
  try {
    const auto file = folder.open_file(stored.name, O_RDONLY);
    if (!file) return std::nullopt;
    // In a folder that is not trusted no file is, and `verify` must not empty a shared cache.
    if (folder.is_trusted()) folder.require_trust(stored.name, *file);
    const std::string bytes = folder.read(stored.name, *file);
    const Entry entry = decode_entry(stored.key, bytes);
    listing.description = entry.description;
    listing.problem = entry.problem;
  } catch (const Error& error) {
    listing.problem = error.what();
  }
  return listing;
}

std::optional<Folder> usable_folder(const DiskCache& cache, bool shared) {
  try {
    auto folder = cache.caps().bytes > 0 ? Folder::open(cache.folder(), shared) : std::nullopt;
    return folder && folder->is_trusted() ? std::move(folder) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Usage total(const std::optional<Folder>& folder, bool temporary) {
  Usage usage;
  if (!folder) return usage;
  for (const StoredFile& file : folder->scan()) {
    if (file.temporary == temporary) usage += usage_of(file.bytes);
  }
  return usage;
}

}  // namespace

DiskCache::DiskCache(const Options& options, std::uint64_t max_entries)
    : folder_(options.cache_dir),
      caps_{.entries = max_entries, .bytes = options.cache_size},
      shared_(options.cache_shared) {}

std::optional<std::string> DiskCache::get(const Digest& key) const {
  if (caps_.bytes == 0) return std::nullopt;
  return or_miss([&]() -> std::optional<std::string> {
    const auto folder = Folder::open(folder_, shared_);
    if (!folder) return std::nullopt;
    folder->require_trust();
    const std::string name = entry_name(key);
    const auto file = folder->open_file(name, O_RDONLY);
    if (!file) return std::nullopt;
    folder->require_trust(name, *file);
    const std::string bytes = folder->read(name, *file);
    const Entry entry = decode_entry(key, bytes);
    if (!entry.problem.empty()) {
      fail(ErrorKind::Io, "cache: {}/{} is not used, because {}", folder_, name, entry.problem);
    }
    // The modification time is the time of last use. In a read-only cache this fails, harmlessly.
    futimens(file->descriptor.get(), nullptr);
    return std::string(entry.payload);
  });
}

bool DiskCache::put(const Digest& key, std::string_view description,
                    std::string_view payload) const {
  if (caps_.bytes == 0) return false;
  return or_miss([&] {
    const std::string bytes = encode_entry(key, description, payload);
    const Usage usage = usage_of(bytes.size());
    if (const auto limit = std::min<std::uint64_t>(caps_.bytes, kMaxEntryBytes);
        usage.bytes > limit) {
      fail(ErrorKind::Limit, "cache: an entry of {} is not stored, because the limit is {}",
           format_size(usage.bytes), format_size(limit));
    }
    const Folder folder = Folder::create(folder_, shared_);
    folder.require_trust();
    if (!folder.publish(key, bytes)) return false;
    try {
      account_for(folder, key, usage, caps_);
    } catch (...) {
      // A cache that cannot count or evict must not grow.
      folder.remove(entry_name(key));
      throw;
    }
    return true;
  });
}

bool DiskCache::remove(const Digest& key) const {
  return or_miss([&] {
    const auto folder = Folder::open(folder_, shared_);
    return folder && folder->remove(entry_name(key));
  });
}

Absence DiskCache::why_absent(const Digest& key) const {
  using Kind = Absence::Kind;
  if (caps_.bytes == 0) return {Kind::NoCache, "the disk cache is off, as its size is 0"};
  if (std::string why = problem(); !why.empty()) return {Kind::NoCache, std::move(why)};
  const std::optional<Folder> folder = usable_folder(*this, shared_);
  if (!folder) return {};
  if (const auto listing = examine(*folder, {.name = entry_name(key), .key = key})) {
    return {listing->problem.empty() ? Kind::Missing : Kind::Damaged, listing->problem};
  }
  if (read_journal(Journal::Evictions, *folder).find(eviction_line(key)) == std::string::npos) {
    return {};
  }
  return {Kind::Evicted, "its entry was evicted, to keep the cache under its cap"};
}

void DiskCache::add_notes(std::string_view lines) const {
  if (const auto folder = usable_folder(*this, shared_)) {
    append_to(Journal::Notes, *folder, lines, caps_.bytes);
  }
}

std::string DiskCache::notes() const {
  const std::optional<Folder> folder = usable_folder(*this, shared_);
  return folder ? read_journal(Journal::Notes, *folder) : "";
}

Usage DiskCache::stats() const { return total(Folder::open(folder_, shared_), false); }

Usage DiskCache::temporaries() const { return total(Folder::open(folder_, shared_), true); }

std::string DiskCache::problem() const {
  try {
    if (const auto folder = Folder::open(folder_, shared_)) folder->require_trust();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<Listing> DiskCache::list() const {
  std::vector<Listing> listings;
  if (const auto folder = Folder::open(folder_, shared_)) {
    for (const StoredFile& file : folder->scan()) {
      if (file.temporary) continue;
      if (auto listing = examine(*folder, file)) listings.push_back(std::move(*listing));
    }
  }
  return listings;
}

std::vector<Listing> DiskCache::verify() const {
  std::vector<Listing> damaged = list();
  std::erase_if(damaged, [](const Listing& listing) { return listing.problem.empty(); });
  if (const auto folder = Folder::open(folder_, shared_)) {
    for (const Listing& listing : damaged) folder->remove(entry_name(listing.key));
  }
  return damaged;
}

Usage DiskCache::prune() const {
  const auto folder = Folder::open(folder_, shared_);
  return folder ? evict(*folder, caps_).removed : Usage{};
}

Usage DiskCache::clear() const {
  Usage removed;
  if (const auto folder = Folder::open(folder_, shared_)) {
    remove_tallies(*folder);
    remove_journals(*folder);
    for (const StoredFile& file : folder->scan()) {
      if (folder->remove(file.name) && !file.temporary) removed += usage_of(file.bytes);
    }
  }
  return removed;
}

}  // namespace hotfuse::cache
