// Array memory, shared by counted references. Blocks and their records come from pools, so a
// steady loop that frees as much as it takes never reaches malloc.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace hotfuse::runtime {

class Pool;

class Storage {
 public:
  Storage() = default;
  Storage(const Storage& other) noexcept;
  Storage(Storage&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Storage& operator=(Storage other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Storage();

  /// Uninitialised, and aligned to 64 bytes. `bytes` may be 0. Throws if memory runs out.
  static Storage allocate(std::size_t bytes);

  /// The caller's memory, which is written only if it is `writable` and exclusive. `owner`, if
  /// any, is kept while it is in use.
  static Storage borrow(const void* data, std::shared_ptr<const void> owner = {},
                        bool writable = false);

  [[nodiscard]] std::byte* data() const;
  /// As asked of `allocate`; 0 for borrowed memory.
  [[nodiscard]] std::size_t bytes() const;
  /// Whether the memory may be written, and this is the only reference to it.
  [[nodiscard]] bool is_exclusive() const;
  [[nodiscard]] bool is_borrowed() const;
  explicit operator bool() const { return block_ != nullptr; }

  struct Block;

 private:
  friend class DevicePool;

  explicit Storage(Block* block) : block_(block) {}

  Block* block_ = nullptr;
};

/// An array's memory. Its dtype, shape and strides are known to whoever holds it.
struct Tensor {
  Storage storage;
  std::byte* data = nullptr;  ///< The element at index 0 of every axis.
};

/// Bytes in the pool's blocks, each rounded up to its size class.
struct MemoryUsage {
  std::size_t used = 0;
  std::size_t idle = 0;
};

MemoryUsage memory_usage();

/// Gives the pool's idle memory back to the system.
void trim_memory();

/// A pool like the host's, over memory that the host cannot touch. It must outlive its blocks.
class DevicePool {
 public:
  DevicePool();
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;
  virtual ~DevicePool();

  /// Empty if there is no room, even after all idle blocks were released.
  Storage try_allocate(std::size_t bytes);
  [[nodiscard]] MemoryUsage usage() const;
  void trim();

 private:
  friend class Pool;

  /// Null if there is no room.
  virtual std::byte* acquire(std::size_t bytes) = 0;
  virtual void release(std::byte* address, std::size_t bytes) noexcept = 0;

  std::unique_ptr<Pool> pool_;
};

}  // namespace hotfuse::runtime
