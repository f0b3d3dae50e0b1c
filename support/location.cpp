#include "support/location.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "support/long_work.hpp"
#include "support/process.hpp"
#include "support/stack.hpp"

namespace hotfuse {
namespace {

constexpr std::size_t kMostFiles = 16384;
constexpr std::size_t kMostStacks = 65536;

struct Caller {
  Stack stack;
  Location otherwise;

  auto operator<=>(const Caller&) const = default;
};

/// Each kind is numbered from 1. Nothing in it ever moves or goes.
struct Places {
  ForkSafeMutex mutex;
  std::deque<std::string> files;
  std::unordered_map<std::string_view, std::uint32_t> file_numbers;
  std::deque<const Caller*> callers;
  std::map<Caller, std::uint32_t> caller_numbers;
};

constinit thread_local std::string_view last_file;
constinit thread_local std::uint32_t last_number = 0;

}  // namespace

Location locate(std::string_view file, std::uint32_t line) {
  if (line == 0 || file.empty()) return {};
  if (file == last_file) return {last_number, line};
  auto& places = process_wide<Places>();
  const std::lock_guard lock(places.mutex);
  auto found = places.file_numbers.find(file);
  if (found == places.file_numbers.end()) {
    if (places.files.size() == kMostFiles) return {};
    const std::string_view kept = places.files.emplace_back(file);
    found = places.file_numbers.emplace(kept, places.files.size()).first;
  }
  last_file = found->first;
  last_number = found->second;
  return {last_number, line};
}

Location locate_in_host() {
  const detail::HostHooks* hooks = host_hooks();
  if (hooks == nullptr || hooks->current_line == nullptr) return {};
  Location location;
  hooks->current_line(&location, [](void* found, std::string_view file, std::uint32_t line) {
    *static_cast<Location*>(found) = locate(file, line);
  });
  return location;
}

Location locate_caller(Location otherwise) {
  if (const Location stated = locate_in_host()) return stated;
  const Caller caller{outside_stack(), otherwise};
  if (caller.stack.front() == 0) return otherwise;
  auto& places = process_wide<Places>();
  const std::lock_guard lock(places.mutex);
  auto found = places.caller_numbers.find(caller);
  if (found == places.caller_numbers.end()) {
    if (places.callers.size() == kMostStacks) return otherwise;
    found = places.caller_numbers.emplace(caller, places.callers.size() + 1).first;
    places.callers.push_back(&found->first);
  }
  return {found->second, 0};
}

SourceLine resolve(Location location) {
  auto& places = process_wide<Places>();
  while (location) {
    std::unique_lock lock(places.mutex);
    if (location.line != 0) return {places.files[location.place - 1], location.line};
    const Caller& caller = *places.callers[location.place - 1];
    lock.unlock();
    if (SourceLine found = users_line(caller.stack); found.line != 0) return found;
    location = caller.otherwise;
  }
  return {};
}

std::vector<SourceLine> resolve(std::span<const Location> locations) {
  std::vector<SourceLine> lines;
  for (const Location location : locations) {
    if (location) lines.push_back(resolve(location));
  }
  std::erase(lines, SourceLine());
  std::ranges::sort(lines);
  lines.erase(std::ranges::unique(lines).begin(), lines.end());
  return lines;
}

}  // namespace hotfuse
