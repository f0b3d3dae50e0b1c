// A pool of idle blocks, by size class, for the host and for each GPU. It gives memory back only
// when it is about to ask for more, so a loop that has stopped asking never loses a block.
#include "runtime/storage.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>
#include <new>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

#include "runtime/host_memory.hpp"
#include "support/counters.hpp"
#include "support/error.hpp"
#include "support/options.hpp"
#include "support/process.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {

/// On the host, it lies just before the memory that it describes.
struct Storage::Block {
  std::atomic<std::uint32_t> references{1};
  std::uint16_t size_class = 0;
  bool is_on_device = false;  ///< If so, it is a DeviceBlock.
  HostMemory memory;
  std::size_t bytes = 0;

  // While it is idle:
  Block* older = nullptr;
  Block* newer = nullptr;
  std::uint64_t idle_since = 0;
};

namespace {

using Block = Storage::Block;
static_assert(sizeof(Block) <= HostMemory::kHeaderBytes);

struct DeviceBlock : Block {
  Pool* pool = nullptr;
};

/// What a block of class `kLoanClass` holds in place of elements.
struct Loan {
  const void* data;
  std::shared_ptr<const void> owner;
  bool writable;
};

constexpr std::uint32_t kLoanClass = 0;
constexpr std::size_t kMaxBytes = std::size_t{1} << 47;

/// Idle memory that is kept however little is in use.
constexpr std::size_t kIdleFloor = std::size_t{256} << 20;

/// Classes 1 to 4 are 64 to 256 bytes. Then there are four to each doubling.
constexpr std::uint32_t class_of(std::size_t bytes) {
  if (bytes <= 256) return static_cast<std::uint32_t>(std::max<std::size_t>(1, (bytes + 63) / 64));
  const auto shift = static_cast<std::uint32_t>(std::bit_width(bytes - 1)) - 3;
  return 4 * (shift - 6) + static_cast<std::uint32_t>((bytes - 1) >> shift) + 1;
}

constexpr std::size_t capacity_of(std::uint32_t size_class) {
  if (size_class == kLoanClass) return sizeof(Loan);
  if (size_class <= 4) return std::size_t{64} * size_class;
  return std::size_t{(size_class - 1) % 4 + 5} << ((size_class - 1) / 4 + 5);
}

static_assert(capacity_of(class_of(257)) == 320 && capacity_of(class_of(512)) == 512 &&
              capacity_of(class_of(kMaxBytes)) == kMaxBytes);

Loan* loan_in(Block* block) { return std::launder(reinterpret_cast<Loan*>(block->memory.data)); }

}  // namespace

class Pool {
 public:
  explicit Pool(DevicePool* device = nullptr) : device_(device) {}

  /// A block with one reference, or null if the system has no memory for it.
  Block* take(std::uint32_t size_class) {
    {
      const std::lock_guard lock(mutex_);
      if (Block* block = shelves_[size_class].pop_newest()) {
        idle_bytes_ -= capacity_of(size_class);
        note_in_use(size_class);
        block->references.store(1, std::memory_order_relaxed);
        return block;
      }
    }
    return grow(size_class);
  }

  void give_back(Block* block) {
    const std::size_t capacity = capacity_of(block->size_class);
    if (device_ == nullptr) ASAN_POISON_MEMORY_REGION(block->memory.data, capacity);
    const std::lock_guard lock(mutex_);
    block->idle_since = ++clock_;
    shelves_[block->size_class].push(block);
    idle_bytes_ += capacity;
    used_bytes_ -= capacity;
  }

  /// Frees every idle block, and forgets how much the program once needed.
  void trim() {
    std::unique_lock lock(mutex_);
    Block* surplus = detach_oldest(0);
    for (Shelf& shelf : shelves_) shelf.evicted = 0;
    peak_bytes_ = used_bytes_;
    regretted_bytes_ = 0;
    lock.unlock();
    free_blocks(surplus);
  }

  MemoryUsage usage() {
    const std::lock_guard lock(mutex_);
    return {.used = used_bytes_, .idle = idle_bytes_};
  }

 private:
  /// The idle blocks of one class. The newest is reused first, as it is likeliest to be in cache.
  struct Shelf {
    Block* newest = nullptr;
    Block* oldest = nullptr;
    std::size_t evicted = 0;  ///< Blocks freed to bound idle memory, and not yet asked for again.

    void push(Block* block) {
      block->older = newest;
      (newest != nullptr ? newest->newer : oldest) = block;
      newest = block;
    }
    Block* pop_newest() {
      Block* block = newest;
      if (block == oldest) {
        newest = oldest = nullptr;
      } else {
        newest = block->older;
      }
      return block;
    }
    Block* pop_oldest() {
      return oldest == newest ? pop_newest() : std::exchange(oldest, oldest->newer);
    }
  };

  void note_in_use(std::uint32_t size_class) {
    used_bytes_ += capacity_of(size_class);
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  }

  Block* acquire(std::size_t capacity) {
    if (device_ != nullptr) {
      auto block = std::make_unique<DeviceBlock>();
      block->is_on_device = true;
      block->pool = this;
      block->memory.data = device_->acquire(capacity);
      return block->memory.data != nullptr ? block.release() : nullptr;
    }
    const HostMemory memory = acquire_host_memory(capacity);
    if (memory.data == nullptr) return nullptr;
    ASAN_POISON_MEMORY_REGION(memory.data, capacity);
    return new (memory.data - HostMemory::kHeaderBytes) Block{.memory = memory};
  }

  [[gnu::noinline]] Block* grow(std::uint32_t size_class) {
    const timeline::Span span(timeline::Phase::Allocation);
    free_blocks(make_room(size_class));
    Block* block = acquire(capacity_of(size_class));
    if (block == nullptr) {
      trim();
      block = acquire(capacity_of(size_class));
      if (block == nullptr) return nullptr;
    }
    if (size_class != kLoanClass) count(Counter::Allocations);
    block->size_class = static_cast<std::uint16_t>(size_class);
    const std::lock_guard lock(mutex_);
    note_in_use(size_class);
    return block;
  }

  /// Detaches the idle blocks that are past the bound: the floor, plus the most that was ever in
  /// use. A loop over many large sizes can need more than that. It shows this by asking again for
  /// what was freed, and the bound then rises until the loop fits, or until it is 8 times the peak.
  Block* make_room(std::uint32_t size_class) {
    const std::lock_guard lock(mutex_);
    if (Shelf& shelf = shelves_[size_class]; shelf.evicted > 0) {
      --shelf.evicted;
      regretted_bytes_ = std::min(regretted_bytes_ + capacity_of(size_class), 7 * peak_bytes_);
    }
    return detach_oldest(kIdleFloor + peak_bytes_ + regretted_bytes_);
  }

  /// Leaves at most `limit` idle bytes. Returns the rest as a list, to be freed outside the lock.
  Block* detach_oldest(std::size_t limit) {
    Block* detached = nullptr;
    while (idle_bytes_ > limit) {
      Shelf& shelf = *std::ranges::min_element(shelves_, {}, [](const Shelf& candidate) {
        return candidate.oldest != nullptr ? candidate.oldest->idle_since : UINT64_MAX;
      });
      Block* block = shelf.pop_oldest();
      ++shelf.evicted;
      idle_bytes_ -= capacity_of(block->size_class);
      block->older = std::exchange(detached, block);
    }
    return detached;
  }

  void free_blocks(Block* list) {
    while (list != nullptr) {
      const Block* block = std::exchange(list, list->older);
      if (device_ != nullptr) {
        device_->release(block->memory.data, capacity_of(block->size_class));
        delete static_cast<const DeviceBlock*>(block);
        continue;
      }
      ASAN_UNPOISON_MEMORY_REGION(block->memory.data, capacity_of(block->size_class));
      release_host_memory(block->memory);
    }
  }

  DevicePool* device_;  ///< Null for the host.
  ForkSafeMutex mutex_;
  std::uint64_t clock_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t idle_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  std::size_t regretted_bytes_ = 0;
  std::array<Shelf, class_of(kMaxBytes) + 1> shelves_;
};

namespace {

[[noreturn]] void fail_out_of_memory(std::size_t bytes) {
  fail(ErrorKind::Memory,
       "allocate: out of memory: asked for {} ({} bytes), with {} in other arrays",
       format_size(bytes), bytes, format_size(memory_usage().used));
}

Block* take_block(std::uint32_t size_class, std::size_t bytes) {
  Block* block = process_wide<Pool>().take(size_class);
  if (block == nullptr) fail_out_of_memory(bytes);
  ASAN_UNPOISON_MEMORY_REGION(block->memory.data, bytes);
  return block;
}

}  // namespace

Storage::Storage(const Storage& other) noexcept : block_(other.block_) {
  if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
}

Storage::~Storage() {
  if (block_ == nullptr) return;
  // The only holder can skip the atomic update, since nobody else can make a copy.
  if (block_->references.load(std::memory_order_acquire) != 1 &&
      block_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  // Before the pool's lock is taken: this can run the owner's destructor.
  if (block_->size_class == kLoanClass) std::destroy_at(loan_in(block_));
  (block_->is_on_device ? *static_cast<DeviceBlock*>(block_)->pool : process_wide<Pool>())
      .give_back(block_);
}

Storage Storage::allocate(std::size_t bytes) {
  if (bytes > kMaxBytes) fail_out_of_memory(bytes);
  Block* block = take_block(class_of(bytes), bytes);
  block->bytes = bytes;
  return Storage(block);
}

Storage Storage::borrow(const void* data, std::shared_ptr<const void> owner, bool writable) {
  Block* block = take_block(kLoanClass, sizeof(Loan));
  new (block->memory.data) Loan{.data = data, .owner = std::move(owner), .writable = writable};
  return Storage(block);
}

std::byte* Storage::data() const {
  if (block_ == nullptr) return nullptr;
  if (block_->size_class != kLoanClass) return block_->memory.data;
  return static_cast<std::byte*>(const_cast<void*>(loan_in(block_)->data));
}

std::size_t Storage::bytes() const { return block_ != nullptr ? block_->bytes : 0; }

bool Storage::is_exclusive() const {
  return block_ != nullptr && (block_->size_class != kLoanClass || loan_in(block_)->writable) &&
         block_->references.load(std::memory_order_acquire) == 1;
}

bool Storage::is_borrowed() const { return block_ != nullptr && block_->size_class == kLoanClass; }

MemoryUsage memory_usage() { return process_wide<Pool>().usage(); }

void trim_memory() { process_wide<Pool>().trim(); }

DevicePool::DevicePool() : pool_(std::make_unique<Pool>(this)) {}

DevicePool::~DevicePool() = default;

Storage DevicePool::try_allocate(std::size_t bytes) {
  Block* block = bytes <= kMaxBytes ? pool_->take(class_of(bytes)) : nullptr;
  if (block != nullptr) block->bytes = bytes;
  return Storage(block);
}

MemoryUsage DevicePool::usage() const { return pool_->usage(); }

void DevicePool::trim() { pool_->trim(); }

}  // namespace hotfuse::runtime
