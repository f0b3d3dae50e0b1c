#include "standins/hip/executor/places.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "standins/common/failure.hpp"

namespace standin::amd {
namespace {

using Row = std::array<Word, kMostLanes>;

const standin::Block& holding(Memories& memories, Word address, Word size, bool store) {
  const Word aperture = address & ~low_bits(32);
  if (aperture != kSharedAperture && aperture != kArgumentAperture) {
    return memories.global.block(address, size);
  }
  const bool is_shared = aperture == kSharedAperture;
  const standin::Block& block = is_shared ? memories.shared : memories.arguments;
  if (!block.holds(address, size)) {
    refuse(kIllegalAddress, "out of bounds: {} bytes at offset {} of {} bytes of {}", size,
           address - aperture, block.size, is_shared ? "shared memory" : "arguments");
  }
  if (store && !is_shared) refuse(kIllegalAddress, "a store to the arguments");
  return block;
}

/// `Access::count` depends only on where the lanes are from a sector's start. Few such patterns
/// occur, and counting one takes longer than the access does, so its counts are remembered.
void count(Memories& memories, std::span<const Word> addresses, Word size, bool store) {
  if (addresses.size() == 1) return memories.global.count(addresses, size, store);
  struct Pattern {
    Row offsets;
    Word lanes, size, bytes, uncoalesced;
  };
  constexpr int kIndexBits = 10;
  constexpr Word kSector = 32;
  static std::array<Pattern, 1 << kIndexBits> patterns;

  const Word origin = addresses[0] / kSector * kSector;
  Word hash = size;
  for (const Word address : addresses) hash += address - origin;
  Pattern& known = patterns[hash * 0x9e3779b97f4a7c15 >> (64 - kIndexBits)];
  Word differences = (known.lanes ^ addresses.size()) | (known.size ^ size);
  for (size_t i = 0; i < addresses.size(); ++i) {
    differences |= known.offsets[i] ^ (addresses[i] - origin);
  }

  Stats& counts = memories.counts;
  uint64_t& bytes = store ? counts.bytes_written : counts.bytes_read;
  if (differences == 0) {
    ++counts.accesses;
    bytes += known.bytes;
    counts.uncoalesced += known.uncoalesced;
    return;
  }
  const Word bytes_before = bytes, uncoalesced_before = counts.uncoalesced;
  memories.global.count(addresses, size, store);
  known = {
      {}, addresses.size(), size, bytes - bytes_before, counts.uncoalesced - uncoalesced_before};
  for (size_t i = 0; i < addresses.size(); ++i) known.offsets[i] = addresses[i] - origin;
}

template <class Visit>
void with_type_of(const Part& part, Visit visit) {
  if (part.bytes == 1) visit(uint8_t{});
  if (part.bytes == 2) visit(uint16_t{});
  if (part.bytes == 4) visit(uint32_t{});
  if (part.bytes == 8) visit(uint64_t{});
}

}  // namespace

Places::Places(Memories& memories, const Instruction& instruction, const Word* addresses,
               unsigned lanes, Mask active)
    : lanes_(lanes), active_(active) {
  const bool store = instruction.kind == Instruction::Kind::Store;
  const Word size = instruction.parts.back().offset + instruction.parts.back().bytes;
  const Word first = addresses[std::countr_zero(active)];
  const standin::Block block = holding(memories, first, size, store);
  const Word to_host = reinterpret_cast<uintptr_t>(block.bytes) - block.address;

  Row used;
  Word bits = 0, outside = 0;
  for (Word lane = 0; lane < lanes; ++lane) {
    const Word address = first ^ ((first ^ addresses[lane]) & -(active >> lane & 1));
    used[lane] = address;
    places_[lane] = address + to_host;
    bits |= address;
    // One of these is negative if the address is outside the block.
    outside |= (address - block.address) | (block.address + block.size - size - address);
  }
  if (outside >> 63 != 0 || (bits & (instruction.alignment - 1)) != 0) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (used[lane] % instruction.alignment != 0) {
        refuse(kIllegalAddress, "misaligned: {:#x} is not a multiple of {}", used[lane],
               instruction.alignment);
      }
      places_[lane] =
          reinterpret_cast<uintptr_t>(holding(memories, used[lane], size, store).at(used[lane]));
    }
  }
  if (bits < kSharedAperture) count(memories, {used.data(), lanes}, size, store);
}

void Places::load(const Part& part, Word* __restrict row) const {
  with_type_of(part, [&](auto value) {
    for (unsigned lane = 0; lane < lanes_; ++lane) {
      std::memcpy(&value, reinterpret_cast<void*>(places_[lane] + part.offset), sizeof value);
      row[lane] = value;
    }
  });
}

void Places::store(const Part& part, const Word* row, bool backwards) const {
  with_type_of(part, [&, offset = part.offset, active = active_, lanes = lanes_](auto value) {
    const unsigned flip = backwards ? lanes - 1 : 0;
    for (unsigned i = 0; i < lanes; ++i) {
      const unsigned lane = i ^ flip;
      if ((active >> lane & 1) == 0) continue;
      std::memcpy(reinterpret_cast<void*>(places_[lane] + offset), &row[lane], sizeof value);
    }
  });
}

}  // namespace standin::amd
