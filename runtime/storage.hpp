// Array memory, shared by counted references. Blocks and their records come from pools, so a
// steady loop that frees as much as it takes never reaches malloc.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace hotfuse::runtime {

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

  /// The caller's memory, which is never written. `owner`, if any, is kept while it is in use.
  static Storage borrow(const void* data, std::shared_ptr<const void> owner = {});

  [[nodiscard]] std::byte* data() const;
  /// As asked of `allocate`; 0 for borrowed memory.
  [[nodiscard]] std::size_t bytes() const;
  /// Whether the memory is the pool's and this is the only reference, so that it may be written.
  [[nodiscard]] bool is_exclusive() const;
  explicit operator bool() const { return block_ != nullptr; }

  struct Block;

 private:
  explicit Storage(Block* block) : block_(block) {}

  Block* block_ = nullptr;
};

/// Bytes in the pool's blocks, each rounded up to its size class.
struct MemoryUsage {
  std::size_t used = 0;
  std::size_t idle = 0;
};

MemoryUsage memory_usage();

/// Gives the pool's idle memory back to the system.
void trim_memory();

}  // namespace hotfuse::runtime
