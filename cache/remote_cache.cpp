#include "cache/remote_cache.hpp"

#include <mbedtls/md.h>

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <mutex>
#include <thread>

#include "cache/entry.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/process.hpp"

namespace hotfuse::cache {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = Redis::Reply::Kind;

constexpr std::size_t kSignatureBytes = 32;

/// Between the looks for an entry that another process has claimed.
constexpr std::chrono::milliseconds kFirstPause{10};
constexpr std::chrono::milliseconds kLongestPause{200};

std::string name_of(const Digest& key) { return "hotfuse:" + key.hex(); }

/// HMAC-SHA-256 of the name and the entry. All zeros without a secret.
std::string signature(std::string_view secret, const Digest& key, std::string_view entry) {
  std::string result(kSignatureBytes, '\0');
  if (secret.empty()) return result;
  const std::string message = name_of(key).append(entry);
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), bytes(secret), secret.size(),
                      bytes(message), message.size(),
                      reinterpret_cast<unsigned char*>(result.data())) != 0) {
    fail(ErrorKind::Io, "a signature cannot be computed");
  }
  return result;
}

/// Takes as long wherever they differ.
bool same_signature(std::string_view a, std::string_view b) {
  volatile int difference = 0;
  for (std::size_t i = 0; i < kSignatureBytes; ++i) difference = difference | (a[i] ^ b[i]);
  return difference == 0;
}

Entry open_value(std::string_view secret, const Digest& key, std::string_view value) {
  if (value.size() < kSignatureBytes) return {.problem = "it is cut short"};
  const std::string_view entry = value.substr(0, value.size() - kSignatureBytes);
  if (!secret.empty() &&
      !same_signature(signature(secret, key, entry), value.substr(entry.size()))) {
    return {.problem = "it is not signed with HOTFUSE_REMOTE_CACHE_SECRET"};
  }
  return decode_entry(key, entry);
}

/// What this process has learnt of a server. A forked child inherits it.
struct Standing {
  bool failed = false;
  bool refuses_writes = false;
  bool waited_in_vain = false;  ///< For another's claim. The process then waits for none again.
  Clock::duration lateness{};   ///< How far its visits have run over their fair time, in all.
};

struct Standings {
  ForkSafeMutex mutex;
  std::map<Digest, Standing> of;
};

template <class Use>
auto with_standing(const Digest& server, const Use& use) {
  auto& standings = process_wide<Standings>();
  const std::lock_guard lock(standings.mutex);
  return use(standings.of[server]);
}

void warn(std::string_view message) {
  warn_once("remote cache", fmt::format("remote cache: {}", message));
}

/// Runs `errand`, which concerns that many entries, and gives up on the server if it fails. A
/// server that always answers just in time would cost without bound, so an entry's fair time is a
/// twentieth of the time-out, and it may run over by two time-outs in all.
template <class Errand>
void visit(const RedisAddress& address, const Digest& server, std::size_t entries,
           const Errand& errand) {
  try {
    const Clock::time_point start = Clock::now();
    Redis redis(address);
    errand(redis);
    const Clock::duration timeout = address.timeout;
    const auto late = Clock::now() - start - (timeout / 20 * static_cast<std::int64_t>(entries));
    const Clock::duration lateness = with_standing(server, [&](Standing& standing) {
      return standing.lateness = std::max(standing.lateness + late, Clock::duration{});
    });
    if (lateness > 2 * timeout) fail(ErrorKind::Io, "it is too slow");
  } catch (const std::exception& error) {
    with_standing(server, [](Standing& standing) { standing.failed = true; });
    warn(fmt::format("{} is not used, because {}", address.shown(), error.what()));
  }
}

/// Fails unless it is an answer to GET.
void require_value(const Redis::Reply& reply) {
  if (reply.kind == Kind::Refusal) throw Error(ErrorKind::Io, reply.text);
  if (reply.kind == Kind::Done) fail(ErrorKind::Io, "its answer makes no sense");
}

std::vector<std::size_t> empty_places(std::span<const std::optional<Item>> found) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!found[i]) places.push_back(i);
  }
  return places;
}

}  // namespace

RemoteCache::RemoteCache(const Options& options)
    : address_(parse_redis_address(options.remote_cache, "remote cache: the address")),
      secret_(options.remote_cache_secret),
      identity_(digest(options.remote_cache)) {}

bool RemoteCache::is_usable() const {
  return with_standing(identity_, [](const Standing& standing) { return !standing.failed; });
}

bool RemoteCache::takes_writes() const {
  return !address_.read_only && with_standing(identity_, [](const Standing& standing) {
    return !standing.failed && !standing.refuses_writes;
  });
}

bool RemoteCache::is_allowed(const Redis::Reply& reply) const {
  if (reply.kind == Kind::Bytes) fail(ErrorKind::Io, "its answer makes no sense");
  if (reply.kind != Kind::Refusal) return true;
  with_standing(identity_, [](Standing& standing) { standing.refuses_writes = true; });
  warn(fmt::format("nothing is stored in {}, because {}", address_.shown(), reply.text));
  return false;
}

std::vector<std::optional<Item>> RemoteCache::get(std::span<const Digest> keys,
                                                  bool will_compile) const {
  std::vector<std::optional<Item>> found(keys.size());
  fetch(keys, found);
  std::vector<Digest> missing;
  for (const std::size_t i : empty_places(found)) missing.push_back(keys[i]);
  // One that wins any claim waits for none of the rest, so no two wait for each other.
  if (missing.empty() || !will_compile || !are_claimed_by_others(missing)) return found;

  const Clock::time_point deadline = Clock::now() + address_.wait;
  for (Clock::duration pause = kFirstPause; is_usable() && !empty_places(found).empty();
       pause = std::min<Clock::duration>(pause * 3 / 2, kLongestPause)) {
    const bool is_over = with_standing(identity_, [&](Standing& standing) {
      return standing.waited_in_vain |= Clock::now() >= deadline;
    });
    if (is_over) break;
    std::this_thread::sleep_until(std::min(Clock::now() + pause, deadline));
    fetch(keys, found);
  }
  return found;
}

void RemoteCache::fetch(std::span<const Digest> keys, std::span<std::optional<Item>> found) const {
  const std::vector<std::size_t> places = empty_places(found);
  if (places.empty() || !is_usable()) return;
  std::vector<std::string> names;
  for (const std::size_t place : places) names.push_back(name_of(keys[place]));
  std::vector<Redis::Command> commands;
  for (const std::string& name : names) commands.push_back({"GET", name});
  const std::string expire = std::to_string(address_.expire.count());
  if (address_.expire.count() > 0 && !address_.read_only) {
    for (const std::string& name : names) commands.push_back({"PEXPIRE", name, expire});
  }

  visit(address_, identity_, places.size(), [&](Redis& redis) {
    const std::vector<Redis::Reply> replies = redis.ask(commands);
    for (std::size_t i = 0; i < places.size(); ++i) {
      require_value(replies[i]);
      if (replies[i].kind == Kind::Nil) continue;
      const Digest& key = keys[places[i]];
      const Entry entry = open_value(secret_, key, replies[i].text);
      if (entry.problem.empty()) {
        found[places[i]] = Item{key, std::string(entry.description), std::string(entry.payload)};
      } else {
        warn(fmt::format("{} in {} is not used, because {}", names[i], address_.shown(),
                         entry.problem));
      }
    }
  });
}

bool RemoteCache::are_claimed_by_others(std::span<const Digest> keys) const {
  if (address_.wait.count() == 0 || !takes_writes()) return false;
  std::vector<std::string> names;
  for (const Digest& key : keys) names.push_back(name_of(key) + ":claim");
  const std::string lease = std::to_string(address_.wait.count());
  std::vector<Redis::Command> commands;
  for (const std::string& name : names) commands.push_back({"SET", name, "", "NX", "PX", lease});

  bool are_claimed = false;
  visit(address_, identity_, keys.size(), [&](Redis& redis) {
    are_claimed = std::ranges::all_of(redis.ask(commands), [&](const Redis::Reply& reply) {
      return is_allowed(reply) && reply.kind == Kind::Nil;
    });
  });
  return are_claimed;
}

void RemoteCache::put(std::span<const Item> items) const {
  if (items.empty() || !takes_writes()) return;

  visit(address_, identity_, items.size(), [&](Redis& redis) {
    std::vector<std::pair<std::string, std::string>> values;
    for (const Item& item : items) {
      std::string value = encode_entry(item.key, item.description, item.payload);
      if (value.size() > kMaxEntryBytes) continue;
      value += signature(secret_, item.key, value);
      values.emplace_back(name_of(item.key), std::move(value));
    }
    const std::string expire = std::to_string(address_.expire.count());
    std::vector<Redis::Command> commands;
    for (const auto& [name, value] : values) {
      Redis::Command& command = commands.emplace_back(Redis::Command{"SET", name, value});
      if (address_.expire.count() > 0) command.insert(command.end(), {"PX", expire});
    }
    for (const Redis::Reply& reply : redis.ask(commands)) {
      if (is_allowed(reply) && reply.kind != Kind::Done) {
        fail(ErrorKind::Io, "its answer makes no sense");
      }
    }
  });
}

std::string RemoteCache::check() const {
  std::string text = address_.shown();
  try {
    std::vector<Redis::Command> commands{{"GET", "hotfuse:check"}};
    if (!address_.read_only) commands.push_back({"SET", "hotfuse:check", "", "PX", "1"});
    const std::vector<Redis::Reply> replies = Redis(address_).ask(commands);
    require_value(replies.front());
    if (address_.read_only) {
      text += ", read-only";
    } else if (replies.back().kind == Kind::Refusal) {
      text += fmt::format(", readable but not writable, because {}", replies.back().text);
    } else {
      text += ", readable and writable";
    }
  } catch (const std::exception& error) {
    fail(ErrorKind::Io, "remote cache: {} is not used, because {}", address_.shown(), error.what());
  }
  text += secret_.empty() ? ", entries are not authenticated" : ", entries must be signed";
  if (address_.expire.count() > 0 && !address_.read_only) {
    text += fmt::format(", and expire {} after their last use", format_duration(address_.expire));
  }
  return text;
}

}  // namespace hotfuse::cache
