#include "runtime/storage.hpp"

#include <sys/resource.h>

#include <cstring>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "../support/harness.hpp"
#include "hotfuse/stats.hpp"
#include "malloc_count.hpp"
#include "sanitizers.hpp"

#if HOTFUSE_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#endif

namespace hotfuse::runtime {
namespace {

using namespace harness;

constexpr std::size_t kMiB = std::size_t{1} << 20;

// The large blocks in these tests are never written, so they cost address space only.
class MemoryPool : public testing::Test {
  void SetUp() override { trim_memory(); }
  void TearDown() override { trim_memory(); }
};

std::uintptr_t address_of(const Storage& storage) {
  return reinterpret_cast<std::uintptr_t>(storage.data());
}

std::size_t mapped_bytes() {
  return std::stoul(read_file("/proc/self/statm", 1024).value()) * getpagesize();
}

bool is_filled_with(const Storage& storage, std::size_t value) {
  return std::all_of(storage.data(), storage.data() + storage.bytes(),
                     [&](std::byte byte) { return byte == static_cast<std::byte>(value); });
}

TEST_F(MemoryPool, BlocksOfEverySizeAreAlignedAndApart) {
  std::vector<Storage> blocks;
  for (std::size_t quarter = 16; quarter <= kMiB / 2; quarter *= 2) {
    for (const std::size_t bytes : {std::size_t{0}, 4 * quarter - 1, 4 * quarter, 4 * quarter + 1,
                                    5 * quarter, 7 * quarter}) {
      const Storage& block = blocks.emplace_back(Storage::allocate(bytes));
      ASSERT_NE(block.data(), nullptr);
      ASSERT_EQ(address_of(block) % 64, 0U);
      ASSERT_EQ(block.bytes(), bytes);
      std::memset(block.data(), static_cast<int>(blocks.size()), bytes);
    }
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    EXPECT_TRUE(is_filled_with(blocks[index], index + 1)) << blocks[index].bytes();
  }
}

TEST_F(MemoryPool, OnlyTheLastReferenceIsExclusiveAndFreesTheBlock) {
  const std::size_t before = memory_usage().used;
  Storage first = Storage::allocate(1024);
  EXPECT_TRUE(first.is_exclusive());
  Storage second = first;
  EXPECT_FALSE(first.is_exclusive());
  first = {};
  EXPECT_FALSE(first.is_exclusive());
  EXPECT_TRUE(second.is_exclusive());
  EXPECT_EQ(memory_usage().used, before + 1024);
  second = {};
  EXPECT_EQ(memory_usage().used, before);
}

TEST_F(MemoryPool, BorrowedMemoryKeepsItsOwnerAndIsNeverExclusive) {
  const int value = 0;
  bool released = false;
  const std::uint64_t allocations = stats().allocations;
  Storage loan = Storage::borrow(&value, std::shared_ptr<const void>(&value, [&](const void*) {
    // This would hang if the pool's lock were held.
    released = memory_usage().used > 0;
  }));
  EXPECT_EQ(static_cast<const void*>(loan.data()), &value);
  EXPECT_EQ(loan.bytes(), 0U);
  EXPECT_FALSE(loan.is_exclusive());
  Storage copy = loan;
  loan = {};
  EXPECT_FALSE(released);
  copy = {};
  EXPECT_TRUE(released);
  EXPECT_EQ(stats().allocations, allocations);
}

TEST_F(MemoryPool, ASteadyLoopReachesNeitherMallocNorTheSystem) {
  const auto owner = std::make_shared<int>();
  const auto step = [&] {
    const std::array blocks{Storage::allocate(0),           Storage::allocate(5000),
                            Storage::allocate(300'000),     Storage::allocate(1024 * kMiB),
                            Storage::allocate(1024 * kMiB), Storage::borrow(owner.get(), owner)};
  };
  const std::uint64_t allocations = stats().allocations;
  const std::uint64_t cold_mallocs = malloc_count();
  step();
  const std::uint64_t warm_mallocs = malloc_count();
  for (int round = 0; round < 100; ++round) step();
  EXPECT_EQ(malloc_count(), warm_mallocs);
  EXPECT_GT(warm_mallocs, cold_mallocs);
  EXPECT_EQ(stats().allocations, allocations + 5);
}

TEST_F(MemoryPool, ALoopOverManyLargeSizesSettles) {
  const auto sweep = [] {
    const std::uint64_t before = stats().allocations;
    for (std::size_t mib = 64; mib <= 512; mib += 32) Storage::allocate(mib * kMiB);
    return stats().allocations - before;
  };
  for (int round = 0; round < 4; ++round) sweep();
  EXPECT_EQ(sweep(), 0U);
}

TEST_F(MemoryPool, IdleMemoryIsBoundedWhileSizesChange) {
  // Each phase needs 128 MiB, in blocks of a size that never comes back.
  const std::size_t mapped = mapped_bytes();
  for (std::size_t bytes = kMiB; bytes <= 64 * kMiB; bytes += bytes / 3) {
    std::vector<Storage> blocks(128 * kMiB / bytes);
    for (Storage& block : blocks) block = Storage::allocate(bytes);
    ASSERT_LT(mapped_bytes(), mapped + 640 * kMiB);
  }
  trim_memory();
  EXPECT_EQ(memory_usage().idle, 0U);
  EXPECT_LT(mapped_bytes(), mapped + 16 * kMiB);
}

TEST_F(MemoryPool, EqualBlocksStartFarApartWithinAPage) {
  for (const std::size_t bytes : {kMiB / 16, kMiB, 8 * kMiB}) {
    std::array<Storage, 5> blocks;
    for (Storage& block : blocks) block = Storage::allocate(bytes);
    for (std::size_t a = 0; a < blocks.size(); ++a) {
      for (std::size_t b = 0; b < blocks.size(); ++b) {
        EXPECT_TRUE(a == b || (address_of(blocks[a]) - address_of(blocks[b])) % 4096 >= 512)
            << bytes;
      }
    }
  }
}

TEST_F(MemoryPool, AnImpossibleSizeIsAnErrorWithTheSizes) {
  const Storage held = Storage::allocate(64 * kMiB);
  EXPECT_EQ(error_of(ErrorKind::Memory, [] { Storage::allocate(std::size_t{1} << 47); }),
            "allocate: out of memory: asked for 128.0 TiB (140737488355328 bytes), with 64.0 MiB "
            "in other arrays");
  EXPECT_NE(error_of(ErrorKind::Memory, [] { Storage::allocate(SIZE_MAX); }), "no error");
}

TEST_F(MemoryPool, IdleMemoryIsGivenUpBeforeAnAllocationFails) {
  EXPECT_EQ(in_child([] {
              const rlim_t cap = mapped_bytes() + 300 * kMiB;
              const rlimit limit{.rlim_cur = cap, .rlim_max = cap};
              ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
              Storage::allocate(192 * kMiB);
              const Storage held = Storage::allocate(224 * kMiB);
              EXPECT_NE(error_of(ErrorKind::Memory, [] { Storage::allocate(192 * kMiB); }),
                        "no error");
            }),
            kQuietSuccess);
}

TEST_F(MemoryPool, ThreadsNeverGetTheSameBlock) {
  const Storage common = Storage::allocate(64);
  std::array<std::jthread, 4> threads;
  for (std::size_t index = 0; index < threads.size(); ++index) {
    threads[index] = std::jthread([&common, index] {
      std::minstd_rand random(index + 1);
      std::array<Storage, 8> held;
      for (int round = 0; round < 20'000; ++round) {
        Storage& block = held[random() % held.size()];
        ASSERT_TRUE(is_filled_with(block, index));
        block = common;
        block = Storage::allocate(random() % 400);
        std::memset(block.data(), static_cast<int>(index), block.bytes());
        if (round % 5000 == 0) trim_memory();
      }
    });
  }
  threads = {};
  EXPECT_TRUE(common.is_exclusive());
}

TEST_F(MemoryPool, AChildForkedWhileOthersAllocateCanAllocate) {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) Storage::allocate(100);
  });
  Storage::allocate(100);
  for (int round = 0; round < 20; ++round) {
    ASSERT_EQ(in_child([] { EXPECT_TRUE(Storage::allocate(100).is_exclusive()); }), kQuietSuccess);
  }
}

#if HOTFUSE_ADDRESS_SANITIZER
TEST_F(MemoryPool, TheSanitizerSeesOverrunsAndUseAfterRelease) {
  const auto is_reported = [](const volatile std::byte* address) {
    return in_child([&] {
             __sanitizer_set_report_path("stderr");
             _exit(*address == std::byte{1} ? 0 : 2);
           }).errors.find("use-after-poison") != std::string::npos;
  };
  Storage block = Storage::allocate(1000);
  const std::byte* data = block.data();
  EXPECT_FALSE(is_reported(data + 999));
  EXPECT_TRUE(is_reported(data + 1000));
  block = {};
  EXPECT_TRUE(is_reported(data));
}
#endif

}  // namespace
}  // namespace hotfuse::runtime
