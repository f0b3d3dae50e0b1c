#include "standins/common/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "standins/common/failure.hpp"

namespace standin {
namespace {

constexpr uint64_t kAlignment = 256;
constexpr uint64_t kGap = uint64_t{1} << 20;
constexpr uint64_t kSector = 32;
// The rest of a huge block stays untouched, so that it costs no host memory.
constexpr uint64_t kMostPoison = uint64_t{64} << 20;

std::byte* poisoned(uint64_t size) {
  void* bytes = nullptr;
  if (posix_memalign(&bytes, kAlignment, size) != 0) answer(kOutOfMemory);
  std::memset(bytes, kPoison, std::min(size, kMostPoison));
  return static_cast<std::byte*>(bytes);
}

}  // namespace

uint64_t Memory::allocate(int device, uint64_t size, uint64_t capacity) {
  if (size == 0) refuse(kInvalidValue, "the size is 0");
  if (size > capacity || allocated(device) > capacity - size) answer(kOutOfMemory);
  const uint64_t address = next_ + kAlignment;
  blocks_[address] = {address, size, poisoned(size), device, false};
  next_ += (size / kGap + 2) * kGap;
  allocated_[device] += size;
  return address;
}

void* Memory::allocate_pinned(int device, uint64_t size) {
  if (size == 0) refuse(kInvalidValue, "the size is 0");
  std::byte* bytes = poisoned(size);
  const auto address = reinterpret_cast<uint64_t>(bytes);
  blocks_[address] = {address, size, bytes, device, true};
  pinned_ += size;
  return bytes;
}

void Memory::release(uint64_t address, bool pinned) {
  const auto found = blocks_.find(address);
  if (found == blocks_.end() || found->second.pinned != pinned) {
    refuse(kInvalidValue, "{:#x} is not the start of a live {} block", address,
           pinned ? "pinned" : "device");
  }
  const Block& block = found->second;
  (pinned ? pinned_ : allocated_[block.device]) -= block.size;
  std::free(block.bytes);
  blocks_.erase(found);
}

void Memory::release_all(int device) {
  for (auto next = blocks_.begin(); next != blocks_.end();) {
    const Block block = (next++)->second;
    if (block.device == device) release(block.address, block.pinned);
  }
}

const Block* Memory::find(uint64_t address) const {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  const Block& block = std::prev(after)->second;
  return block.holds(address, 1) ? &block : nullptr;
}

const Block& Memory::holding(uint64_t address, uint64_t size, int code) const {
  const auto after = blocks_.upper_bound(address);
  if (after != blocks_.begin()) {
    const Block& block = std::prev(after)->second;
    if (block.holds(address, size)) return block;
    if (address - block.address < block.size + kGap) {
      refuse(code, "out of bounds: {} bytes at offset {} of a block of {}", size,
             address - block.address, block.size);
    }
  }
  refuse(code, "out of bounds: {} bytes at {:#x}, which is freed or was never allocated", size,
         address);
}

uint64_t Memory::allocated(int device) const {
  const auto found = allocated_.find(device);
  return found == allocated_.end() ? 0 : found->second;
}

const Block& Access::look_up(uint64_t address, uint64_t size) {
  const Block& block = memory_.holding(address, size, kIllegalAddress);
  if (!block.pinned && block.device != device_) {
    refuse(kIllegalAddress, "device {} touches memory of device {}", device_, block.device);
  }
  return recent_[oldest_++ % recent_.size()] = block;
}

void Access::misaligned(uint64_t address, uint64_t alignment) {
  refuse(kMisalignedAddress, "misaligned: {:#x} is not a multiple of {}", address, alignment);
}

void Access::count(std::span<const uint64_t> addresses, uint64_t size, bool store) {
  if (addresses.empty()) return;
  std::array<uint64_t, 64> sorted;
  if (!std::ranges::is_sorted(addresses)) {
    const auto end = std::ranges::copy(addresses, sorted.begin()).out;
    std::sort(sorted.begin(), end);
    addresses = {sorted.begin(), end};
  }
  uint64_t bytes = 0, sectors = 0, bytes_end = 0, sectors_end = 0;
  for (const uint64_t address : addresses) {
    const uint64_t end = address + size, end_sector = (end + kSector - 1) / kSector;
    bytes += end - std::max(address, bytes_end);
    sectors += end_sector - std::max(address / kSector, sectors_end);
    bytes_end = end;
    sectors_end = end_sector;
  }
  (store ? stats_.bytes_written : stats_.bytes_read) += bytes;
  ++stats_.accesses;
  if (sectors > (bytes + kSector - 1) / kSector + 1) ++stats_.uncoalesced;
}

}  // namespace standin
