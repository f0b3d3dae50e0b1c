#include "runtime/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace hotfuse::runtime {
namespace {

constexpr std::size_t kLine = 64;
constexpr std::size_t kSmallPage = 4096;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// From here, a page of padding is cheap enough.
constexpr std::size_t kStaggerFrom = std::size_t{16} << 10;
/// From here, memory is mapped, so that freeing it gives it back to the system.
constexpr std::size_t kMapFrom = std::size_t{256} << 10;
/// One way of an L2 cache. Within a huge page, addresses this far apart share a set.
constexpr std::size_t kCacheWay = std::size_t{64} << 10;

/// Where the next block starts, modulo `period`.
///
/// A kernel walks its arrays in step. If they all started at one offset in a page, they would
/// compete for one cache set. If an output started just after an input, each load would wait on an
/// earlier store with the same low 12 bits. A step of 25 lines is the golden section of a page, so
/// any few consecutive blocks start far apart in it; the whole pages spread them over L2 as well.
std::size_t next_stagger(std::size_t period) {
  static constinit std::atomic<std::size_t> blocks{0};
  constexpr std::size_t kStep = 6 * kSmallPage + 25 * kLine;
  return blocks.fetch_add(1, std::memory_order_relaxed) * kStep % period;
}

/// The first address from `start` that is `offset` modulo `period`, a power of two.
std::byte* advance_to(std::byte* start, std::size_t offset, std::size_t period) {
  return start + ((offset - reinterpret_cast<std::uintptr_t>(start)) & (period - 1));
}

HostMemory from_malloc(std::size_t bytes) {
  const std::size_t period = bytes >= kStaggerFrom ? kSmallPage : kLine;
  auto* base = static_cast<std::byte*>(std::malloc(HostMemory::kHeaderBytes + period + bytes));
  if (base == nullptr) return {};
  const std::size_t offset = period == kLine ? 0 : next_stagger(period);
  return {.data = advance_to(base + HostMemory::kHeaderBytes, offset, period), .base = base};
}

HostMemory from_mapping(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t period = huge ? kCacheWay : kSmallPage;
  std::size_t offset = next_stagger(period);
  if (offset < HostMemory::kHeaderBytes) offset += period;
  const std::size_t length = (offset + bytes + page - 1) / page * page;
  const std::size_t slack = huge ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return {};

  auto* base = static_cast<std::byte*>(mapping);
  if (huge) {
    std::byte* const aligned = advance_to(base, 0, kHugePage);
    const auto before = static_cast<std::size_t>(aligned - base);
    if (before > 0) munmap(base, before);
    munmap(aligned + length, slack - before);
    base = aligned;
    madvise(base, length, MADV_HUGEPAGE);
  }
  return {.data = base + offset, .base = base, .mapped_bytes = length};
}

}  // namespace

HostMemory acquire_host_memory(std::size_t bytes) {
  return bytes >= kMapFrom ? from_mapping(bytes) : from_malloc(bytes);
}

void release_host_memory(HostMemory memory) {
  if (memory.mapped_bytes > 0) {
    munmap(memory.base, memory.mapped_bytes);
  } else {
    std::free(memory.base);
  }
}

}  // namespace hotfuse::runtime
