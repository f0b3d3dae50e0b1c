// The cache cannot hurt: damage, failing disks, other users and other processes.
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <deque>
#include <thread>

#include "../support/full_run.hpp"
#include "cache/folder.hpp"
#include "fixture.hpp"

namespace hotfuse::cache {
namespace {

using namespace harness;
using CacheFaults = CacheFixture;
using CachePrivacy = CacheFixture;
using CacheProcesses = CacheFixture;

/// From now on, this process's system call `number` fails with `error` if its `argument` is
/// above `bound`. By default that spares only the standard streams.
void make_fail(std::uint32_t number, std::uint32_t error, std::uint32_t argument = 0,
               std::uint32_t bound = STDERR_FILENO) {
  const std::uint32_t place = offsetof(seccomp_data, args) + sizeof(std::uint64_t) * argument;
  std::array<sock_filter, 6> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, place),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, bound, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{.len = steps.size(), .filter = steps.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

/// Gives up root's right to ignore file modes, if this process has it.
void obey_file_modes() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  const std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
}

TEST_F(CacheFaults, ADamagedEntryIsAMissWithOneWarningAndThenIsReplaced) {
  put(1);
  put(2);
  const std::string path = path_of(1);
  const std::string good = read_file(path, 1 << 20).value();
  std::string flipped = good;
  flipped[500] ^= 4;
  const std::vector<std::pair<std::string, std::function<void()>>> damages{
      {"cut short", [&] { write_text(path, ""); }},
      {"cut short", [&] { write_text(path, good.substr(0, good.size() / 2)); }},
      {"checksum", [&] { write_text(path, flipped); }},
      {"not a cache entry", [&] { write_text(path, std::string(good.size(), '\0')); }},
      {"another key",
       [&] {
         std::filesystem::copy(path_of(2), path, std::filesystem::copy_options::overwrite_existing);
       }},
      {"too large", [&] { std::filesystem::resize_file(path, 300 << 20); }},
      {"not a regular file",
       [&] {
         unlink(path.c_str());
         mkfifo(path.c_str(), 0600);
       }},
      {"symbolic links",
       [&] {
         unlink(path.c_str());
         std::filesystem::create_symlink(path_of(2), path);
       }},
  };
  for (const auto& [cause, damage] : damages) {
    damage();
    expect_one_warning(in_child([&] {
                         EXPECT_FALSE(hits(1) || hits(1));
                         EXPECT_TRUE(put(1) && hits(1) && hits(2));
                       }),
                       cause);
  }
}

TEST_F(CacheFaults, AFullDiskStoresNothingAndStillHits) {
  put(1);
  const auto before = names();
  expect_one_warning(in_child([&] {
                       // Only writes as long as an entry, since a sanitizer needs its own.
                       make_fail(SYS_write, ENOSPC, 2, 1000);
                       EXPECT_FALSE(put(1) || put(2) || hits(2));
                       EXPECT_TRUE(hits(1));
                     }),
                     "No space left");
  EXPECT_EQ(names(), before);
}

TEST_F(CacheFaults, AWriteThatStopsHalfWayRaisesNoSignalAndLeavesNothing) {
  expect_one_warning(in_child([&] {
                       const rlimit limit{.rlim_cur = 50'000, .rlim_max = 50'000};
                       ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
                       EXPECT_FALSE(cache().put(key(1), "", payload(1, 100'000)));
                     }),
                     "File too large");
  EXPECT_TRUE(names().empty());
}

TEST_F(CacheFaults, AStaleHandleIsAMiss) {
  put(1);
  for (const int call : {SYS_openat, SYS_read}) {
    expect_one_warning(in_child([&] {
                         make_fail(call, ESTALE);
                         EXPECT_FALSE(hits(1) || hits(1));
                       }),
                       "Stale file handle");
  }
  EXPECT_TRUE(hits(1));
}

TEST_F(CacheFaults, ACacheThatCannotFinishAPutDoesNotGrow) {
  max_entries = 1;
  put(1);
  const auto before = names();
  for (const int call : {SYS_openat, SYS_close, SYS_lseek, SYS_ftruncate, SYS_getdents64}) {
    expect_one_warning(in_child([&] {
                         make_fail(call, EIO);
                         EXPECT_FALSE(put(2) || put(3));
                       }),
                       "Input/output error");
    EXPECT_EQ(names(), before) << "system call " << call;
  }
}

TEST_F(CacheFaults, AFileSystemWithoutUnnamedFilesServesAndIsLeftClean) {
  put(1);
  const auto before = names();
  expect_one_warning(in_child([&] {
                       make_fail(SYS_openat, EOPNOTSUPP, 2, O_TMPFILE - 1);
                       ASSERT_LT(open(settings.cache_dir.c_str(), O_TMPFILE | O_WRONLY, 0600), 0);
                       EXPECT_TRUE(put(1) && hits(1));
                       make_fail(SYS_write, ENOSPC, 2, 1000);
                       EXPECT_FALSE(put(2));
                     }),
                     "No space left");
  EXPECT_EQ(names(), before);
}

TEST_F(CacheFaults, WithoutHomeThereIsOneWarning) {
  expect_one_warning(in_child([&] {
                       clearenv();
                       set_options({});
                       settings = options();
                       EXPECT_FALSE(hits(1) || put(1) || hits(1));
                     }),
                     "HOME is not set");
}

TEST_F(CacheFaults, AReadOnlyFolderHitsAndStoresNothing) {
  put(1);
  chmod(settings.cache_dir.c_str(), 0500);
  expect_one_warning(in_child([&] {
                       obey_file_modes();
                       EXPECT_TRUE(hits(1));
                       EXPECT_FALSE(put(2) || put(3) || hits(2));
                     }),
                     "Permission denied");
  chmod(settings.cache_dir.c_str(), 0700);
}

TEST_F(CacheFaults, AFolderThatCannotBeMadeIsAMiss) {
  chmod(home.path().c_str(), 0500);
  expect_one_warning(in_child([&] {
                       obey_file_modes();
                       EXPECT_FALSE(hits(1) || put(1) || put(2));
                     }),
                     "cannot create");
  chmod(home.path().c_str(), 0700);
  write_text(home / "parent", "a file");
  expect_one_warning(in_child([&] { EXPECT_FALSE(hits(1) || put(1)); }), "Not a directory");
}

TEST_F(CacheFaults, AnEntryLargerThanTheCapEvictsNothing) {
  settings.cache_size = 4 * kBlock;
  put(1);
  expect_one_warning(
      in_child([&] { EXPECT_FALSE(cache().put(key(2), "", payload(2, 5 * kBlock))); }),
      "the limit is 16.0 KiB");
  EXPECT_TRUE(hits(1));
}

TEST_F(CachePrivacy, WhatItMakesIsTheUsersAloneWhateverTheUmask) {
  EXPECT_EQ(in_child([&] {
              umask(0);
              put(1);
            }),
            kQuietSuccess);
  EXPECT_EQ(mode_of(home / "parent"), 0700U);
  EXPECT_EQ(mode_of(settings.cache_dir), 0700U);
  for (const std::string& name : names()) EXPECT_EQ(mode_of(path_of(name)), 0600U) << name;
}

TEST_F(CachePrivacy, AFolderThatOthersCanWriteToIsUsedOnlyIfSharingWasChosen) {
  put(1);
  for (const mode_t mode : {0770, 0707, 01777}) {
    chmod(settings.cache_dir.c_str(), mode);
    settings.cache_shared = false;
    expect_one_warning(in_child([&] { EXPECT_FALSE(hits(1) || put(2)); }), "HOTFUSE_CACHE_SHARED");
    EXPECT_NE(cache().problem(), "");
    settings.cache_shared = true;
    EXPECT_EQ(in_child([&] { EXPECT_TRUE(hits(1) && put(2)); }), kQuietSuccess);
    EXPECT_EQ(cache().problem(), "");
    EXPECT_EQ(mode_of(path_of(2)), mode & 0666);
  }
}

TEST_F(CachePrivacy, AnEntryThatOthersCanWriteToIsAMiss) {
  put(1);
  chmod(settings.cache_dir.c_str(), 0755);
  ASSERT_TRUE(hits(1));
  chmod(path_of(1).c_str(), 0666);
  expect_one_warning(in_child([&] { EXPECT_FALSE(hits(1)); }), "another user can write");
}

TEST_F(CachePrivacy, OnlyThisUserAndRootAreTrustedOwners) {
  const auto owned_by = [](uid_t user) {
    struct stat status{};
    status.st_mode = S_IFDIR | 0755;
    status.st_uid = user;
    return status;
  };
  EXPECT_TRUE(is_private(owned_by(geteuid())));
  EXPECT_TRUE(is_private(owned_by(0)));
  EXPECT_FALSE(is_private(owned_by(geteuid() + 1)));
}

TEST_F(CacheProcesses, ThirtyTwoShareAnEmptyCacheWhileAnotherPrunesIt) {
  settings.cache_size = 30 * kBlock;
  Child pruner([&] {
    for (;;) {
      EXPECT_TRUE(cache().verify().empty());
      DiskCache(settings, 10).prune();
      if (HasFailure()) return;
    }
  });
  std::deque<Child> users;
  for (int user = 0; user < 32; ++user) {
    users.emplace_back([&, user] {
      for (int round = 0; round < 60; ++round) {
        const int number = (round * 7 + user) % 50;
        ASSERT_TRUE(hits(number) || put(number));
      }
    });
  }
  for (Child& user : users) EXPECT_EQ(user.wait(), kQuietSuccess);
  EXPECT_EQ(pruner.kill(), (Outcome{.status = 128 + SIGKILL}));
}

TEST_F(CacheProcesses, TheCapHoldsOnceManyWritersAreDone) {
  settings.cache_size = 50 * kBlock;
  std::deque<Child> writers;
  for (int writer = 0; writer < 16; ++writer) {
    writers.emplace_back([&, writer] {
      for (int round = 0; round < 50; ++round) ASSERT_TRUE(put(writer * 1000 + round));
    });
  }
  for (Child& writer : writers) EXPECT_EQ(writer.wait(), kQuietSuccess);
  EXPECT_LE(on_disk().entries, 50U);
}

TEST_F(CacheProcesses, ThreadsMayPutOneKeyAtOnce) {
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 50; ++round) ASSERT_TRUE(put(1) && hits(1));
    });
  }
}

TEST_F(CacheProcesses, AWriterStoppedOrKilledAtAnyPointHoldsNobodyUpAndDamagesNothing) {
  settings.cache_size = 8 * kBlock;
  const int rounds = is_full_run() ? 1000 : 60;
  for (int round = 0; round < rounds; ++round) {
    Child writer([&] {
      for (int number = 0;; ++number) put(number % 20);
    });
    usleep(300 + round * 137 % 2000);
    writer.stop();
    ASSERT_EQ(in_child([&] {
                for (int number = 0; number < 20; ++number) {
                  EXPECT_TRUE(hits(number) || (put(number) && hits(number)));
                }
              }),
              kQuietSuccess);
    ASSERT_EQ(writer.kill(), (Outcome{.status = 128 + SIGKILL}));
    ASSERT_TRUE(cache().verify().empty());
    ASSERT_LE(on_disk().entries, 8U);
    ASSERT_LE(cache().temporaries().entries, 20U) << "more than one for each key";
  }
  cache().clear();
  EXPECT_TRUE(names().empty());
}

}  // namespace
}  // namespace hotfuse::cache
