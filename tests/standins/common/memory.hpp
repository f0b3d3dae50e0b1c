// Device memory and pinned host memory. Device addresses lie outside the host's address space, so
// the host faults if it dereferences one. They are never reused, and blocks lie far apart, so a
// stale or stray address belongs to no block.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "standins/common/control.hpp"

namespace standin {

/// Fills memory that nothing has written. It is a NaN in every float type.
inline constexpr int kPoison = 0xff;

struct Block {
  uint64_t address = 0;
  uint64_t size = 0;
  std::byte* bytes = nullptr;  ///< The contents, on the host.
  int device = 0;
  bool pinned = false;

  bool holds(uint64_t start, uint64_t count) const {
    return start - address <= size && count <= size - (start - address);
  }
  std::byte* at(uint64_t start) const { return bytes + (start - address); }
};

class Memory {
 public:
  explicit Memory(uint64_t first_address) : next_(first_address) {}

  /// Aligned to 256 bytes and no more. Answers kOutOfMemory when `capacity` would be passed.
  uint64_t allocate(int device, uint64_t size, uint64_t capacity);
  void* allocate_pinned(int device, uint64_t size);
  /// Refuses anything but the start of a live block of that kind.
  void release(uint64_t address, bool pinned);
  void release_all(int device);

  /// The live block that contains the address, or null.
  const Block* find(uint64_t address) const;
  /// The block that holds the whole range. Otherwise refuses with `code`, and says what is near.
  const Block& holding(uint64_t address, uint64_t size, int code) const;

  uint64_t allocated(int device) const;
  uint64_t pinned() const { return pinned_; }

 private:
  uint64_t next_;
  uint64_t pinned_ = 0;
  std::map<int, uint64_t> allocated_;
  std::map<uint64_t, Block> blocks_;
};

/// Global memory as one running kernel sees it: its own device's blocks, and pinned ones.
class Access {
 public:
  Access(const Memory& memory, int device, Stats& stats)
      : memory_(memory), device_(device), stats_(stats) {}

  /// The block that holds the whole range, or else a fault.
  const Block& block(uint64_t address, uint64_t size) {
    for (const Block& recent : recent_) {
      if (recent.holds(address, size)) return recent;
    }
    return look_up(address, size);
  }

  /// The bytes of one thread's load or store. `alignment` is a power of two.
  std::byte* bytes(uint64_t address, uint64_t size, uint64_t alignment) {
    if ((address & (alignment - 1)) != 0) misaligned(address, alignment);
    return block(address, size).at(address);
  }

  /// Counts one load or store by a warp, whose active lanes each touch `size` bytes. A byte that
  /// several lanes touch counts once. The access is uncoalesced if it touches more 32-byte sectors
  /// than its bytes could fill, plus one for a run that starts inside a sector.
  void count(std::span<const uint64_t> addresses, uint64_t size, bool store);

  [[noreturn]] static void misaligned(uint64_t address, uint64_t alignment);

 private:
  const Block& look_up(uint64_t address, uint64_t size);

  const Memory& memory_;
  int device_;
  Stats& stats_;
  std::array<Block, 8> recent_{};
  size_t oldest_ = 0;
};

}  // namespace standin
