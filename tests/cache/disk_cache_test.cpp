// The cache when nothing goes wrong: storing, evicting and maintenance.
#include <sys/inotify.h>

#include "cache/entry.hpp"
#include "fixture.hpp"

namespace hotfuse::cache {
namespace {

using namespace harness;
using Cache = CacheFixture;

TEST(EntryFormat, IsTheDocumentedOne) {
  using namespace std::string_literals;
  const std::string bytes = encode_entry({.high = 0x0102, .low = 0x0304}, "ab", "xyz");
  const std::string checked = "\1\0\0\0"s + "\2\0\0\0"s + "\3\0\0\0\0\0\0\0"s +
                              "\2\1\0\0\0\0\0\0"s + "\4\3\0\0\0\0\0\0"s + "abxyz";
  std::string checksum;
  for (int byte = 0; byte < 8; ++byte) {
    checksum += static_cast<char>(hash_bytes(std::as_bytes(std::span(checked))) >> (8 * byte));
  }
  EXPECT_EQ(bytes, "HOTFUSEK" + checksum + checked);
}

TEST(EntryFormat, EveryFlippedBitAndEveryOtherLengthIsRefused) {
  const std::string good = encode_entry(key(1), "kernel", payload(1, 300));
  ASSERT_EQ(decode_entry(key(1), good).payload, payload(1, 300));
  for (std::size_t bit = 0; bit < 8 * good.size(); ++bit) {
    std::string bad = good;
    bad[bit / 8] = static_cast<char>(bad[bit / 8] ^ (1 << (bit % 8)));
    ASSERT_NE(decode_entry(key(1), bad).problem, "") << "bit " << bit;
  }
  for (std::size_t length = 0; length < good.size(); ++length) {
    ASSERT_EQ(decode_entry(key(1), good.substr(0, length)).problem, "it is cut short");
  }
  EXPECT_NE(decode_entry(key(1), good + '\0').problem, "");
}

TEST_F(Cache, AMissIsQuietAndMakesNoFolder) {
  EXPECT_EQ(in_child([&] { EXPECT_FALSE(hits(1)); }), kQuietSuccess);
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));
}

TEST_F(Cache, AnotherProcessGetsWhatWasPut) {
  EXPECT_EQ(in_child([&] { EXPECT_TRUE(put(1)); }), kQuietSuccess);
  EXPECT_EQ(in_child([&] { EXPECT_TRUE(hits(1) && !hits(2)); }), kQuietSuccess);
}

TEST_F(Cache, HoldsEmptyAndLargePayloadsAndTheLastPutWins) {
  for (const std::size_t bytes : {0, 1, 3'000'000}) {
    ASSERT_TRUE(cache().put(key(1), "", payload(1, bytes)));
    EXPECT_EQ(cache().get(key(1)), payload(1, bytes));
  }
  EXPECT_TRUE(cache().remove(key(1)));
  EXPECT_FALSE(cache().remove(key(1)));
  EXPECT_FALSE(hits(1));
}

TEST_F(Cache, StillHitsAfterItIsMovedOrReachedThroughALink) {
  put(1);
  std::filesystem::rename(settings.cache_dir, home / "moved");
  std::filesystem::create_directory_symlink(home / "moved", home / "link");
  settings.cache_dir = home / "link/";
  EXPECT_TRUE(hits(1));
}

TEST_F(Cache, ACapOfZeroTurnsItOffQuietly) {
  put(1);
  settings.cache_size = 0;
  EXPECT_EQ(in_child([&] { EXPECT_FALSE(hits(1) || put(2)); }), kQuietSuccess);
  EXPECT_EQ(on_disk().entries, 1U);
}

TEST_F(Cache, SizeStaysUnderItsCapAfterEveryPut) {
  settings.cache_size = 200'000;
  for (int number = 0; number < 300; ++number) {
    const std::string content = payload(number, number == 200 ? 190'000 : number * 7919 % 20'000);
    ASSERT_TRUE(cache().put(key(number), "", content));
    ASSERT_LE(on_disk().bytes, settings.cache_size);
    ASSERT_EQ(cache().get(key(number)), content);
  }
  EXPECT_GT(on_disk().bytes, settings.cache_size / 2);
}

TEST_F(Cache, FileCountStaysUnderItsCapAfterEveryPut) {
  max_entries = 20;
  for (int number = 0; number < 100; ++number) {
    put(number);
    ASSERT_LE(on_disk().entries, 20U);
    ASSERT_GE(on_disk().entries, std::min(number + 1, 16));
  }
}

TEST_F(Cache, TheLeastRecentlyUsedGoFirst) {
  settings.cache_size = 10 * kBlock;
  for (int number = 0; number < 10; ++number) {
    put(number);
    set_age(path_of(number), 1000 - number);
  }
  ASSERT_TRUE(hits(0));
  put(10);
  for (int number = 0; number <= 10; ++number) {
    EXPECT_EQ(hits(number), number == 0 || number > 3) << number;
  }
}

TEST_F(Cache, ALoweredCapHoldsFromTheNextPut) {
  for (int number = 0; number < 50; ++number) put(number);
  settings.cache_size = 5 * kBlock;
  put(50);
  EXPECT_LE(on_disk().entries, 5U);
}

TEST_F(Cache, LostTalliesAreCountedAgain) {
  settings.cache_size = 20 * kBlock;
  for (int number = 0; number < 100; ++number) {
    put(number);
    ASSERT_LE(on_disk().entries, 20U);
    if (number % 14 == 0) std::filesystem::remove(path_of(".hotfuse-blocks"));
    if (number % 14 == 7) write_text(path_of(".hotfuse-blocks"), "");
  }
}

TEST_F(Cache, AFullCacheIsScannedOnceForEachFifthThatIsWritten) {
  settings.cache_size = 100 * kBlock;
  for (int number = 0; number < 100; ++number) put(number);
  const FileDescriptor watch(inotify_init1(IN_NONBLOCK));
  ASSERT_GE(inotify_add_watch(watch.get(), settings.cache_dir.c_str(), IN_ACCESS), 0);
  int scans = 0;
  for (int number = 100; number < 300; ++number) {
    put(number);
    std::array<char, 4096> events{};
    if (read(watch.get(), events.data(), events.size()) > 0) ++scans;
  }
  EXPECT_EQ(scans, 10);
}

TEST_F(Cache, StatsAndListDescribeTheEntries) {
  cache().put(key(1), "adam\ntarget: x86-64-v4", payload(1, 5000));
  put(2);
  set_age(path_of(1), 5000);
  EXPECT_EQ(cache().stats(), (Usage{.entries = 2, .bytes = 3 * kBlock}));
  const std::vector<Listing> listed = cache().list();
  ASSERT_EQ(listed.size(), 2U);
  EXPECT_EQ(listed[0].key, key(2));
  EXPECT_EQ(listed[1].key, key(1));
  EXPECT_EQ(listed[1].description, "adam\ntarget: x86-64-v4");
  EXPECT_EQ(listed[1].bytes, std::filesystem::file_size(path_of(1)));
  EXPECT_GT(listed[0].last_used - listed[1].last_used, 4000);
  EXPECT_EQ(listed[1].problem, "");
}

TEST_F(Cache, VerifyRemovesOnlyWhatIsDamaged) {
  put(1);
  put(2);
  std::filesystem::resize_file(path_of(2), 100);
  const std::vector<Listing> damaged = cache().verify();
  ASSERT_EQ(damaged.size(), 1U);
  EXPECT_EQ(damaged[0].key, key(2));
  EXPECT_EQ(damaged[0].problem, "it is cut short");
  EXPECT_EQ(on_disk().entries, 1U);
  EXPECT_TRUE(hits(1));
}

TEST_F(Cache, PruneRemovesTheOldestEntriesAndAbandonedTemporaries) {
  for (int number = 0; number < 6; ++number) {
    put(number);
    set_age(path_of(number), 1000 - number);
  }
  const std::string abandoned = path_of(key(8).hex() + ".1-2.hftmp");
  const std::string in_use = path_of(key(9).hex() + ".3-4.hftmp");
  write_text(abandoned, "half");
  write_text(in_use, "half");
  set_age(abandoned, 3600);
  settings.cache_size = 4 * kBlock;
  EXPECT_EQ(cache().prune(), (Usage{.entries = 2, .bytes = 2 * kBlock}));
  for (int number = 0; number < 6; ++number) EXPECT_EQ(hits(number), number >= 2);
  EXPECT_FALSE(std::filesystem::exists(abandoned));
  EXPECT_TRUE(std::filesystem::exists(in_use));
}

TEST_F(Cache, MaintenanceLeavesOtherFilesAlone) {
  settings.cache_dir = home.path();
  const std::string hex = key(1).hex();
  for (const std::string& name :
       {hex, hex + ".txt", hex + ".hfk.bak", hex + "0.hfk", hex.substr(1) + ".hfk",
        std::string("notes.hfk"), std::string("notes.hftmp"), hex + ".hfk/inside"}) {
    write_text(path_of(name), "mine");
    set_age(path_of(name), 1'000'000);
  }
  const std::set<std::string> mine = names();
  settings.cache_size = 2 * kBlock;
  for (int number = 2; number < 10; ++number) put(number);
  EXPECT_TRUE(cache().verify().empty());
  EXPECT_EQ(cache().prune(), Usage{});
  EXPECT_GT(cache().clear().entries, 0U);
  EXPECT_EQ(names(), mine);
}

TEST_F(Cache, MaintenanceTakesAMissingFolderAsEmptyAndReportsOtherFailures) {
  EXPECT_EQ(cache().stats(), Usage{});
  EXPECT_EQ(cache().prune(), Usage{});
  EXPECT_EQ(cache().clear(), Usage{});
  EXPECT_TRUE(cache().verify().empty());
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));
  write_text(settings.cache_dir, "a file");
  EXPECT_EQ(error_of(ErrorKind::Io, [&] { cache().clear(); }),
            "cache: cannot open " + settings.cache_dir + ": Not a directory");
}

}  // namespace
}  // namespace hotfuse::cache
