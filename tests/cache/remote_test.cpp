// The remote cache, against a real Redis and against servers that misbehave.
#include <dlfcn.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <netdb.h>

#include <deque>
#include <thread>

#include "cache/store.hpp"
#include "fixture.hpp"
#include "servers.hpp"

/// Stands in for the name service, so that no test asks a real one.
extern "C" int getaddrinfo(const char* host, const char* port, const addrinfo* hints,
                           addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  if ((hints->ai_flags & AI_NUMERICHOST) != 0) return real(host, port, hints, found);
  while (std::string_view(host) == "stalls.test") pause();
  if (std::string_view(host) != "cache.test") return EAI_NONAME;
  // With no host, this gives the loopback address of each family. The server listens on one.
  return real(nullptr, port, hints, found);
}

namespace hotfuse::cache {
namespace {

using namespace harness;
using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

/// For a server that is meant to answer, however busy the machine is.
const std::string kPatient = "?timeout=60s";

std::string name(int number) { return "hotfuse:" + key(number).hex(); }

class RemoteFixture : public CacheFixture {
 protected:
  /// With no disk cache, so that only the server can give a hit.
  [[nodiscard]] Store remote_only() const {
    Options changed = settings;
    changed.cache_size = 0;
    return Store(changed);
  }
  void send(int number) const { remote_only().put(Item{key(number), "entry", payload(number)}); }
  [[nodiscard]] bool fetches(int number, bool will_compile = false) const {
    const auto found = remote_only().get(std::array{key(number)}, will_compile).at(0);
    EXPECT_EQ(found.value_or(payload(number)), payload(number));
    return found.has_value();
  }

  static void expect_warning(const std::string& cause, const std::function<void()>& body) {
    const Outcome outcome = in_child(body);
    EXPECT_EQ(outcome.status, 0) << cause;
    EXPECT_THAT(outcome.errors, testing::MatchesRegex("hotfuse: warning: remote cache: [^\n]*\n"));
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
    EXPECT_THAT(outcome.errors, Not(HasSubstr("sesame")));
  }

  /// Every use misses, and the disk cache goes on working.
  void expect_unusable(const std::string& cause) const {
    expect_warning(cause, [&] {
      for (int number = 0; number < 20; ++number) {
        EXPECT_FALSE(fetches(number));
        Store(settings).put(Item{key(number), "entry", payload(number)});
        EXPECT_TRUE(hits(number));
      }
      EXPECT_FALSE(Store(settings).has_remote());
    });
  }
};

class Remote : public RemoteFixture {
 protected:
  Remote() { use("", kPatient); }
  void use(const std::string& before, const std::string& after) {
    settings.remote_cache = "redis://" + before + redis.port.server() + after;
  }

  RedisServer redis;
};
using RemoteFaults = RemoteFixture;

TEST(RedisAddress, EveryPartIsRead) {
  const RedisAddress plain = parse_redis_address("redis://cache.test", "");
  EXPECT_EQ(plain.shown(), "redis://cache.test:6379/0");
  EXPECT_TRUE(plain.password.empty() && !plain.read_only && plain.expire == 0s);

  const RedisAddress full = parse_redis_address(
      "redis://a%3ab:p@s/s?w:%25%40@[::1]:7/15?read_only=1&expire=2d&timeout=30ms", "");
  EXPECT_EQ(full.shown(), "redis://[::1]:7/15");
  EXPECT_EQ(full.user, "a:b");
  EXPECT_EQ(full.password, "p@s/s?w:%@");
  EXPECT_TRUE(full.read_only && full.expire == 48h && full.timeout == 30ms);
  EXPECT_EQ(parse_redis_address("redis://word@cache.test/?expire=90", "").password, "word");
  EXPECT_EQ(parse_redis_address("redis://cache.test?expire=90", "").expire, 90s);
}

TEST(RedisAddress, AMistakeIsNamedAndNothingIsQuoted) {
  for (const auto& [address, cause] : std::vector<std::pair<std::string, std::string>>{
           {"sesame@cache.test", "begin with redis://"},
           {"rediss://:sesame@cache.test", "TLS"},
           {"redis://:sesame", "no host"},
           {"redis://:sesame@", "no host"},
           {"redis://user:sesame", "port"},
           {"redis://cache.test:65536", "port"},
           {"redis://cache.test:0", "port"},
           {"redis://[::1]sesame", "port"},
           {"redis://[sesame", "not closed"},
           {"redis://open sesame", "host's name"},
           {"redis://:sesame%4@cache.test", "%25"},
           {"redis://:%sesame@cache.test", "%25"},
           {"redis://cache.test/sesame", "database"},
           {"redis://cache.test/-1", "database"},
           {"redis://cache.test?password=sesame", "parameter"},
           {"redis://cache.test?read_only=sesame", "read_only"},
           {"redis://cache.test?expire=0", "expire"},
           {"redis://cache.test?expire=1sesame", "expire"},
           {"redis://cache.test?timeout=2m", "more than a minute"},
           {"redis://cache.test?wait=sesame", "wait"},
           {"redis://cache.test?wait=1h", "more than a minute"},
       }) {
    const Options chosen{.remote_cache = address};
    const std::string message = error_of(ErrorKind::Value, [&] { set_options(chosen); });
    EXPECT_THAT(message, testing::StartsWith("set_options: remote_cache "));
    EXPECT_THAT(message, HasSubstr(cause));
    EXPECT_THAT(message, Not(HasSubstr("sesame")));
  }
}

TEST_F(Remote, OneVisitFetchesWhatTheDiskLacksAndFillsTheDisk) {
  put(0);
  send(1);
  send(3);
  const std::int64_t before = redis.connections();
  const std::array keys{key(0), key(1), key(2), key(3)};
  const Store::Payloads expected{payload(0), payload(1), std::nullopt, payload(3)};
  EXPECT_EQ(Store(settings).get(keys), expected);
  EXPECT_TRUE(hits(1) && hits(3) && !hits(2));
  EXPECT_EQ(cache().list().at(0).description, "entry");
  EXPECT_EQ(Store(settings).get(std::span(keys).first(2)).at(1), payload(1));
  EXPECT_EQ(redis.connections(), before + 1);
}

TEST_F(Remote, CarriesManyEntriesAndLargeOnes) {
  std::vector<Item> items;
  std::vector<Digest> keys;
  Store::Payloads expected;
  for (int number = 0; number < 2000; ++number) {
    items.push_back({key(number), "", payload(number, number == 7 ? 8 << 20 : number)});
    keys.push_back(key(number));
    expected.emplace_back(items.back().payload);
  }
  remote_only().put(items);
  EXPECT_TRUE(remote_only().get(keys) == expected);
}

TEST_F(Remote, IsFoundByName) {
  settings.remote_cache = "redis://cache.test:" + std::to_string(redis.port.number) + kPatient;
  send(1);
  EXPECT_TRUE(fetches(1));
}

TEST_F(Remote, UsesThePasswordTheUserAndTheDatabase) {
  redis.ask({"CONFIG", "SET", "requirepass", "sesame/@"});
  redis.ask({"ACL", "SETUSER", "reader", "on", ">sesame2", "~hotfuse:*", "+get", "+select"});
  use(":sesame/%40@", "/3" + kPatient);
  send(1);
  EXPECT_EQ(redis.ask({"GET", name(1)}), "nil");
  redis.ask({"SELECT", "3"});
  EXPECT_THAT(redis.ask({"GET", name(1)}), HasSubstr(payload(1)));

  use("reader:sesame2@", "/3" + kPatient + "&expire=1h");
  expect_warning("lacks the permission", [&] {
    send(2);
    EXPECT_TRUE(fetches(1) && !fetches(2));
  });
  use("", kPatient);
  expect_unusable("needs a password");
  use(":sesame3@", kPatient);
  expect_unusable("refused the user or the password");
  use(":sesame/@@", "/99" + kPatient);
  expect_unusable("no such database");
}

TEST_F(Remote, ReadOnlyModeChangesNothing) {
  send(1);
  use("", kPatient + "&read_only=1&expire=1h");
  send(2);
  EXPECT_TRUE(fetches(1) && !fetches(2));
  EXPECT_EQ(redis.number("TTL", name(1)), -1);
  EXPECT_THAT(RemoteCache(settings).check(), HasSubstr("read-only"));
  EXPECT_THAT(redis.ask({"INFO", "commandstats"}), HasSubstr("cmdstat_set:calls=1,"));
}

TEST_F(Remote, ExpiryRunsFromTheLastUse) {
  use("", kPatient + "&expire=1h");
  send(1);
  EXPECT_NEAR(redis.number("TTL", name(1)), 3600, 600);
  redis.ask({"EXPIRE", name(1), "1000"});
  EXPECT_TRUE(fetches(1));
  EXPECT_NEAR(redis.number("TTL", name(1)), 3600, 600);
}

TEST_F(Remote, ADamagedEntryIsAMissWithOneWarningAndThenIsReplaced) {
  send(1);
  send(2);
  const std::string good = redis.ask({"GET", name(1)});
  std::string flipped = good;
  flipped[500] ^= 4;
  for (const auto& [cause, value] : std::vector<std::pair<std::string, std::string>>{
           {"cut short", ""},
           {"cut short", good.substr(0, good.size() / 2)},
           {"checksum", flipped},
           {"not a cache entry", std::string(good.size(), 'x')},
           {"another key", redis.ask({"GET", name(2)})},
       }) {
    redis.ask({"SET", name(1), value});
    expect_warning(cause, [&] {
      EXPECT_FALSE(Store(settings).get(std::array{key(1)}).at(0) || hits(1) || fetches(1));
      send(1);
      EXPECT_TRUE(fetches(1) && fetches(2));
    });
  }
}

TEST_F(Remote, WithASecretOnlyWhatItSignedForThatKeyIsUsed) {
  send(1);
  const std::string sound = redis.ask({"GET", name(1)});
  settings.remote_cache_secret = "another sesame";
  send(2);
  settings.remote_cache_secret = "sesame";
  send(3);
  const std::string third = redis.ask({"GET", name(3)});
  redis.ask({"SET", name(4), third});
  EXPECT_TRUE(fetches(3));
  for (const int number : {1, 2, 4}) {
    expect_warning("not signed", [&] { EXPECT_FALSE(fetches(number)); });
  }
  // A sound entry, with another's signature.
  redis.ask({"SET", name(1), sound.substr(0, sound.size() - 32) + third.substr(third.size() - 32)});
  expect_warning("not signed", [&] { EXPECT_FALSE(fetches(1)); });
  settings.remote_cache_secret = "";
  EXPECT_TRUE(fetches(3));
}

TEST_F(Remote, AFullServerStillHitsAndIsNotWrittenToAgain) {
  send(1);
  redis.ask({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_THAT(RemoteCache(settings).check(), HasSubstr("not writable, because it is out of"));
  const std::int64_t before = redis.connections();
  expect_warning("out of memory", [&] {
    for (int number = 2; number < 10; ++number) send(number);
    EXPECT_TRUE(fetches(1));
  });
  EXPECT_EQ(redis.connections(), before + 2);
}

TEST_F(Remote, AFaultOfReplicationIsNamed) {
  redis.ask({"CONFIG", "SET", "min-replicas-to-write", "1"});
  EXPECT_THAT(RemoteCache(settings).check(), HasSubstr("because it has too few replicas"));
  const Port master;
  redis.ask({"REPLICAOF", "127.0.0.1", std::to_string(master.number)});
  EXPECT_THAT(RemoteCache(settings).check(), HasSubstr("because it is a read-only replica"));
  redis.ask({"CONFIG", "SET", "replica-serve-stale-data", "no"});
  expect_unusable("has lost its master");
}

TEST_F(Remote, OfThoseThatMissAtOnceOneCompilesAndTheRestFetch) {
  use("", kPatient + "&wait=1m");
  std::deque<Child> users;
  for (int user = 0; user < 16; ++user) {
    users.emplace_back([&] {
      if (remote_only().get(std::array{key(1), key(2)}, true) ==
          Store::Payloads{payload(1), payload(2)}) {
        return;
      }
      write_all(STDERR_FILENO, "c");
      usleep(100'000);
      send(1);
      send(2);
    });
  }
  std::string compiles;
  for (Child& user : users) compiles += user.wait().errors;
  EXPECT_EQ(compiles, "c");
}

TEST_F(Remote, AClaimThatIsNeverMadeGoodIsAwaitedOnce) {
  use("", kPatient + "&wait=50ms");
  for (int number = 0; number < 10; ++number) redis.ask({"SET", name(number) + ":claim", ""});
  EXPECT_FALSE(fetches(0, true));
  const std::int64_t before = redis.connections();
  for (int number = 1; number < 10; ++number) EXPECT_FALSE(fetches(number, true));
  EXPECT_EQ(redis.connections(), before + 18);  // For each a look and a claim, and no second look.
}

TEST_F(Remote, AClaimLapsesAndItsHolderWaitsForNoOther) {
  use("", kPatient + "&wait=1m");
  redis.ask({"SET", name(1) + ":claim", ""});
  const std::int64_t before = redis.connections();
  EXPECT_EQ(remote_only().get(std::array{key(1), key(2)}, true), Store::Payloads(2));
  EXPECT_EQ(redis.connections(), before + 2);
  EXPECT_NEAR(redis.number("TTL", name(2) + ":claim"), 40, 20);
}

TEST_F(Remote, OneThatCannotDeliverClaimsNothing) {
  EXPECT_FALSE(fetches(1));
  for (const char* parameter : {"&read_only=1", "&wait=0"}) {
    use("", kPatient + parameter);
    EXPECT_FALSE(fetches(1, true));
  }
  EXPECT_THAT(redis.ask({"INFO", "commandstats"}), Not(HasSubstr("cmdstat_set")));
  use("", kPatient);
  redis.ask({"CONFIG", "SET", "maxmemory", "1"});
  expect_warning("out of memory", [&] { EXPECT_FALSE(fetches(1, true) || fetches(1, true)); });
}

TEST_F(Remote, AStoppedServerCostsOneTimeOut) {
  use("", "?timeout=50ms");
  redis.stop();
  expect_unusable("did not answer within 50ms");
}

TEST_F(Remote, ServesThreadsAndTheChildrenForkedMeanwhile) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int number = thread * 100; number < thread * 100 + 50; ++number) {
        send(number);
        ASSERT_TRUE(fetches(number));
      }
    });
  }
  for (int number = 1000; number < 1005; ++number) {
    EXPECT_EQ(in_child([&] { send(number); }), kQuietSuccess);
    EXPECT_TRUE(fetches(number));
  }
}

TEST_F(RemoteFaults, AServerThatIsDownOrHasNoAddressCostsOneWarning) {
  const Port closed;
  settings.remote_cache = "redis://:sesame@" + closed.server() + kPatient;
  expect_unusable("redis://" + closed.server() + "/0 is not used, because it cannot be reached");
  settings.remote_cache = "redis://unknown.test" + kPatient;
  expect_unusable("name is not known");
  settings.remote_cache = "redis://stalls.test?timeout=50ms";
  expect_unusable("not resolved in time");
}

TEST_F(RemoteFaults, AServerThatAnswersRubbishIsAskedOnce) {
  for (const std::string_view rubbish :
       {"HTTP/1.1 400 Bad Request\r\n\r\n", "*2147483647\r\n", "*1\r\n$-1\r\n", "$-5\r\n", ":7\r\n",
        "+OK\r\n", "$-1\r\n$-1\r\n"}) {
    FalseServer server([&](int client, std::string_view) { write_all(client, rubbish); });
    settings.remote_cache = "redis://" + server.port.server() + kPatient;
    expect_unusable("makes no sense");
    EXPECT_EQ(server.finish(), 1U) << rubbish;
  }
}

// The words are Redis's own. The first two are from before version 6.
TEST_F(RemoteFaults, AServerThatIsOldBusyOrInAClusterIsCalledSo) {
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"ERR Client sent AUTH, but no password is set", "given a password and has none"},
           {"ERR wrong number of arguments for 'auth' command", "has no users"},
           {"BUSY Redis is busy running a script.", "busy with a script"},
           {"ERR SELECT is not allowed in cluster mode", "Redis Cluster"},
           {"CLUSTERDOWN Hash slot not served", "Redis Cluster"},
           {"ASK 3999 127.0.0.1:6381", "Redis Cluster"},
       }) {
    const FalseServer server([&](int client, std::string_view) {
      write_all(client, fmt::format("-{}\r\n", refusal.first));
    });
    settings.remote_cache = "redis://:sesame@" + server.port.server() + kPatient;
    expect_unusable(refusal.second);
  }
}

TEST_F(RemoteFaults, AServerThatRepeatsThePasswordDoesNotGetItPrinted) {
  const FalseServer server([](int client, std::string_view request) {
    std::string line(request);
    std::erase_if(line, [](char c) { return c == '\r' || c == '\n'; });
    write_all(client, "-ERR unknown command " + line + "\r\n");
  });
  settings.remote_cache = "redis://:sesame@" + server.port.server() + kPatient;
  expect_unusable("answered with an error");
}

TEST_F(RemoteFaults, AServerThatHangsUpDuringAWriteRaisesNoSignal) {
  const FalseServer server([](int, std::string_view) {});
  settings.remote_cache = "redis://" + server.port.server() + kPatient;
  expect_warning("the connection", [&] {
    signal(SIGPIPE, SIG_DFL);
    remote_only().put(Item{key(1), "", std::string(32 << 20, 'x')});
  });
}

TEST_F(RemoteFaults, AnAnswerThatNeverEndsCostsOneTimeOut) {
  const FalseServer server([](int client, std::string_view) {
    write_all(client, "$100000000\r\n");
    while (write_all(client, "x")) usleep(1000);
  });
  settings.remote_cache = "redis://" + server.port.server() + "?timeout=50ms";
  expect_unusable("did not answer within 50ms");
}

TEST_F(RemoteFaults, AServerThatAlwaysAnswersJustInTimeIsGivenUp) {
  FalseServer server([](int client, std::string_view request) {
    usleep(110'000);
    write_all(client, request.find("GET") == std::string_view::npos ? "+OK\r\n" : "$-1\r\n");
  });
  settings.remote_cache = "redis://" + server.port.server() + "?timeout=200ms";
  // Each visit is over its fair 10 ms by at least 100, and 400 are allowed in all.
  expect_unusable("is not used");
  EXPECT_LE(server.finish(), 5U);
}

}  // namespace
}  // namespace hotfuse::cache
