#include "support/options.hpp"

#include "harness.hpp"
#include "support/named_options.hpp"

namespace hotfuse {
namespace {

using namespace harness;

/// Runs `body` in a process whose environment is exactly `variables`.
void with_environment(std::initializer_list<std::pair<const char*, const char*>> variables,
                      const std::function<void()>& body) {
  EXPECT_EQ(in_child([&] {
              clearenv();
              for (const auto& [name, value] : variables) setenv(name, value, 1);
              body();
            }),
            kQuietSuccess);
}

TEST(Sizes, ParseInAnyCaseAndWithAnyUsualUnit) {
  EXPECT_EQ(parse_size("0", "size"), 0U);
  EXPECT_EQ(parse_size("4096", "size"), 4096U);
  EXPECT_EQ(parse_size("12 B", "size"), 12U);
  EXPECT_EQ(parse_size("64k", "size"), 65536U);
  EXPECT_EQ(parse_size("500M", "size"), 524288000U);
  EXPECT_EQ(parse_size("500MB", "size"), 524288000U);
  EXPECT_EQ(parse_size("2g", "size"), 2147483648U);
  EXPECT_EQ(parse_size("2Gi", "size"), 2147483648U);
  EXPECT_EQ(parse_size("1.5G", "size"), 1610612736U);
  EXPECT_EQ(parse_size(" 1.5 GiB\r\n", "size"), 1610612736U);
  EXPECT_EQ(parse_size(".5T", "size"), 549755813888U);
}

TEST(Sizes, AnythingElseIsAnErrorThatShowsTheText) {
  for (const std::string text :
       {"", "G", "-1G", "1,5G", "1.2.3G", "2X", "2GG", "1e3", "nan", "1 2", "."}) {
    EXPECT_EQ(error_of(ErrorKind::Value, [&] { parse_size(text, "prune: --size"); }),
              "prune: --size is \"" + text + "\"; use a size such as 500M, 2G or 1.5G");
  }
  EXPECT_EQ(error_of(ErrorKind::Value, [] { parse_size("99999999T", "size"); }),
            "size is \"99999999T\", which is too large");
}

TEST(Sizes, PrintInTheLargestUnitThatFits) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(1024), "1.0 KiB");
  EXPECT_EQ(format_size(1048575), "1.0 MiB");
  EXPECT_EQ(format_size(1610612736), "1.5 GiB");
}

TEST(Options, AnEmptyEnvironmentGivesTheDefaults) {
  with_environment({}, [] { EXPECT_EQ(options_from_environment(), Options{}); });
  with_environment({{"HOTFUSE_THREADS", ""},
                    {"HOTFUSE_CACHE_SIZE", ""},
                    {"HOTFUSE_CPU_TARGET", ""},
                    {"HOTFUSE_FAST_MATH", ""}},
                   [] { EXPECT_EQ(options_from_environment(), Options{}); });
}

TEST(Options, EachVariableSetsItsOwnField) {
  const auto expect = [](const char* name, const char* value, const Options& expected) {
    with_environment({{name, value}},
                     [&] { EXPECT_EQ(options_from_environment(), expected) << name; });
  };
  expect("HOTFUSE_CACHE_DIR", "/a b/ç", {.cache_dir = "/a b/ç"});
  expect("HOTFUSE_CACHE_SIZE", "3k", {.cache_size = 3072});
  expect("HOTFUSE_CACHE_SHARED", "1", {.cache_shared = true});
  expect("HOTFUSE_THREADS", " 7\r", {.threads = 7});
  expect("HOTFUSE_CPU_TARGET", "X86-64-V3", {.cpu_target = "x86-64-v3"});
  expect("HOTFUSE_FAST_MATH", "True", {.fast_math = true});
  expect("HOTFUSE_FAST_MATH", "OFF", {.fast_math = false});
  expect("HOTFUSE_FLUSH_SUBNORMALS", "yes", {.flush_subnormals = true});
}

TEST(Options, EveryVariableMayHaveSpacesQuotesOrAWindowsLineEnd) {
  const std::vector<std::tuple<const char*, std::string, Options>> cases{
      {"HOTFUSE_CACHE_DIR", "/A b/\xe7", {.cache_dir = "/A b/\xe7"}},
      {"HOTFUSE_CACHE_SIZE", "2gB", {.cache_size = 2147483648}},
      {"HOTFUSE_CACHE_SHARED", "Yes", {.cache_shared = true}},
      {"HOTFUSE_THREADS", "3", {.threads = 3}},
      {"HOTFUSE_CPU_TARGET", "AArch64", {.cpu_target = "aarch64"}},
      {"HOTFUSE_FUSION", "False", {.fusion = false}},
      {"HOTFUSE_FAST_MATH", "ON", {.fast_math = true}},
      {"HOTFUSE_FLUSH_SUBNORMALS", "1", {.flush_subnormals = true}},
      {"HOTFUSE_GPU_COMPILER", "Vendor", {.gpu_compiler = GpuCompiler::Vendor}},
      {"HOTFUSE_DEVICE", "HIP:1", {.device = "hip:1"}},
      {"HOTFUSE_GPU_MEMORY", "1 K", {.gpu_memory = 1024}},
      {"HOTFUSE_COMPILE", "FORBID", {.compile = CompileMode::Forbid}},
      {"HOTFUSE_BUNDLE", "/a.hfb: /B c.hfb:", {.bundles = {"/a.hfb", "/B c.hfb"}}},
      {"HOTFUSE_REMOTE_CACHE", "redis://localhost", {.remote_cache = "redis://localhost"}},
      {"HOTFUSE_REMOTE_CACHE_SECRET", "It's a secret", {.remote_cache_secret = "It's a secret"}},
      {"HOTFUSE_TRACE", "/T.json", {.trace = "/T.json"}}};
  with_environment({}, [&] {
    for (const auto& [name, value, expected] : cases) {
      for (const auto& [before, after] :
           {std::pair{"", ""}, {" \t", " "}, {"", "\r"}, {"\"", "\"\r"}, {"'", "'"}}) {
        setenv(name, (before + value + after).c_str(), 1);
        EXPECT_EQ(options_from_environment(), expected) << name;
        setenv(name, std::string(before).append(after).c_str(), 1);
        EXPECT_EQ(options_from_environment(), Options{}) << name;
      }
    }
  });
  with_environment({{"HOTFUSE_CACHE_DIR", "'/c '"}},
                   [] { EXPECT_EQ(options_from_environment().cache_dir, "/c "); });
}

TEST(Options, TheCacheFolderFollowsTheXdgRules) {
  const auto is = [](const char* path) {
    return [path] { EXPECT_EQ(options_from_environment().cache_dir, path); };
  };
  with_environment({{"HOME", "/h"}}, is("/h/.cache/hotfuse"));
  with_environment({{"HOME", "/h"}, {"XDG_CACHE_HOME", "/x"}}, is("/x/hotfuse"));
  with_environment({{"HOME", "/h"}, {"XDG_CACHE_HOME", "relative"}}, is("/h/.cache/hotfuse"));
  with_environment({{"XDG_CACHE_HOME", "/x"}, {"HOTFUSE_CACHE_DIR", "/c"}}, is("/c"));
  with_environment({{"HOME", "/h"}, {"HOTFUSE_CACHE_DIR", "~/c"}}, is("/h/c"));
  with_environment({{"HOME", "/h"}, {"HOTFUSE_CACHE_DIR", "~"}}, is("/h"));
}

TEST(Options, APathThatAShellShouldHaveExpandedIsAnError) {
  for (const std::string path : {"$HOME/c", "~me/c"}) {
    with_environment({{"HOTFUSE_CACHE_DIR", path.c_str()}}, [&] {
      const std::string error = error_of(ErrorKind::Value, options_from_environment);
      EXPECT_NE(error.find(path), std::string::npos);
      EXPECT_NE(error.find("HOTFUSE_CACHE_DIR"), std::string::npos);
    });
  }
}

TEST(Options, BundlesMayBeQuotedTogetherOrOneByOne) {
  for (const char* value : {"'/a b.hfb:/c.hfb'", "'/a b.hfb':'/c.hfb'", "\"/a b.hfb\":/c.hfb"}) {
    with_environment({{"HOTFUSE_BUNDLE", value}}, [] {
      const std::vector<std::string> expected = {"/a b.hfb", "/c.hfb"};
      EXPECT_EQ(options_from_environment().bundles, expected);
    });
  }
}

TEST(Options, AQuoteThatIsPartOfABundlesNameStays) {
  with_environment({{"HOTFUSE_BUNDLE", "/James':\"/6'\":/7\""}}, [] {
    const std::vector<std::string> expected = {"/James'", "/6'", "/7\""};
    EXPECT_EQ(options_from_environment().bundles, expected);
    set_option("bundles", get_option("bundles"));
    EXPECT_EQ(options().bundles, expected);
  });
}

TEST(Options, WithoutAHomeFolderOnlyTheCacheMayLieInIt) {
  for (const char* name : {"HOTFUSE_BUNDLE", "HOTFUSE_TRACE"}) {
    with_environment({{name, "~/file"}}, [&] {
      const std::string error = error_of(ErrorKind::Value, options_from_environment);
      EXPECT_NE(error.find(std::string(name) + ": HOME is not set"), std::string::npos);
    });
  }
  with_environment({{"HOTFUSE_CACHE_DIR", "~/c"}},
                   [] { EXPECT_EQ(options_from_environment().cache_dir, ""); });
}

TEST(Options, NoPathMayHoldANullCharacter) {
  with_environment({}, [] {
    for (const char* name : {"cache_dir", "bundles", "trace"}) {
      const auto set = [&] { set_option(name, std::string_view("/a\0b", 4)); };
      EXPECT_NE(error_of(ErrorKind::Value, set).find("null character"), std::string::npos) << name;
      EXPECT_EQ(get_option(name), "");
    }
  });
}

TEST(Options, ARelativeCacheFolderDoesNotMoveWithTheWorkingDirectory) {
  const TemporaryFolder folder;
  with_environment({}, [&] {
    std::filesystem::current_path(folder.path());
    set_options({.cache_dir = "kernels"});
    std::filesystem::current_path("/");
    EXPECT_EQ(options().cache_dir, std::filesystem::canonical(folder.path()) / "kernels");
  });
}

TEST(Options, ABadVariableIsAnErrorThatNamesIt) {
  for (const auto& [name, value] : {std::pair{"HOTFUSE_THREADS", "-1"},
                                    {"HOTFUSE_THREADS", "2.5"},
                                    {"HOTFUSE_THREADS", "1025"},
                                    {"HOTFUSE_THREADS", "99999999999"},
                                    {"HOTFUSE_CACHE_SIZE", "lots"},
                                    {"HOTFUSE_GPU_MEMORY", "1,5G"},
                                    {"HOTFUSE_DEVICE", "gpu"},
                                    {"HOTFUSE_COMPILE", "“wait”"},
                                    {"HOTFUSE_CACHE_SHARED", "2"}}) {
    const std::string start = std::string("options: ") + name + " is \"" + value + "\"; use ";
    with_environment({{name, value}}, [&] {
      EXPECT_EQ(error_of(ErrorKind::Value, options_from_environment).substr(0, start.size()),
                start);
    });
  }
}

TEST(Options, TheGenerationGrowsOnlyWithAChange) {
  const Options before = options();
  const std::uint64_t generation = options_generation();
  set_options(before);
  EXPECT_EQ(options_generation(), generation);
  const ScopedThreads changed(before.threads + 1);
  EXPECT_GT(options_generation(), generation);
  EXPECT_EQ(options().threads, before.threads + 1);
}

TEST(Options, ARefusedChangeLeavesAllAsItWas) {
  const Options before = options();
  EXPECT_EQ(error_of(ErrorKind::Value, [] { set_options({.threads = -2, .fast_math = true}); }),
            "set_options: threads is -2; use 1 to 1024, or 0 for every CPU");
  EXPECT_EQ(options(), before);
}

}  // namespace
}  // namespace hotfuse
