#include "cache/redis.hpp"

#include <hiredis/hiredis.h>

#include <array>
#include <memory>
#include <new>
#include <utility>

#include "cache/entry.hpp"
#include "support/error.hpp"

namespace hotfuse::cache {
namespace {

using Kind = Redis::Reply::Kind;

constexpr std::size_t kChunkBytes = 64 << 10;

constexpr std::string_view kIsCluster = "it is part of a Redis Cluster, which is not supported";

/// By how the server's message begins.
constexpr std::array<std::pair<std::string_view, std::string_view>, 22> kRefusals{{
    {"OOM", "it is out of memory"},
    {"READONLY", "it is a read-only replica"},
    {"MISCONF", "it cannot save to its disk"},
    {"NOAUTH", "it needs a password"},
    {"WRONGPASS", "it refused the user or the password"},
    {"ERR invalid password", "it refused the user or the password"},
    {"ERR AUTH", "it was given a password and has none"},
    {"ERR Client sent AUTH", "it was given a password and has none"},
    {"ERR wrong number of arguments for 'auth'", "it has no users, which came with Redis 6"},
    {"NOPERM", "this user lacks the permission"},
    {"DENIED", "it is in protected mode"},
    {"LOADING", "it is still loading its data"},
    {"BUSY ", "it is busy with a script"},
    {"MASTERDOWN", "it is a replica that has lost its master"},
    {"NOREPLICAS", "it has too few replicas"},
    {"MOVED", kIsCluster},
    {"ASK ", kIsCluster},
    {"CLUSTERDOWN", kIsCluster},
    {"ERR SELECT is not allowed in cluster mode", kIsCluster},
    {"ERR DB index", "it has no such database"},
    {"ERR max number of clients", "it has too many clients"},
    {"WRONGTYPE", "it holds something else under an entry's name"},
}};

std::string_view reason_for(std::string_view message) {
  for (const auto& [start, reason] : kRefusals) {
    if (message.starts_with(start)) return reason;
  }
  return "it answered with an error";
}

std::string format(std::span<const Redis::Command> commands) {
  std::string bytes;
  for (const Redis::Command& command : commands) {
    std::vector<const char*> words;
    std::vector<std::size_t> lengths;
    for (const std::string_view word : command) {
      words.push_back(word.data());
      lengths.push_back(word.size());
    }
    char* text = nullptr;
    const auto length =
        redisFormatCommandArgv(&text, static_cast<int>(words.size()), words.data(), lengths.data());
    if (length < 0) throw std::bad_alloc();
    const std::unique_ptr<char, decltype(&redisFreeCommand)> owner(text, redisFreeCommand);
    bytes.append(text, static_cast<std::size_t>(length));
  }
  return bytes;
}

/// Turns a stream of bytes into replies.
class Reader {
 public:
  Reader() : reader_(redisReaderCreate(), redisReaderFree) {
    if (!reader_) throw std::bad_alloc();
    // hiredis would allocate whatever length an array claims to have.
    functions_ = *reader_->fn;
    functions_.createArray = [](const redisReadTask*, auto) -> void* { return nullptr; };
    reader_->fn = &functions_;
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  /// Adds to `replies` those that `bytes` completes.
  void feed(std::span<const char> bytes, std::vector<Redis::Reply>& replies) {
    pending_bytes_ += bytes.size();
    require(pending_bytes_ <= kMaxEntryBytes + (2 * kChunkBytes) &&
            redisReaderFeed(reader_.get(), bytes.data(), bytes.size()) == REDIS_OK);
    for (;;) {
      void* next = nullptr;
      require(redisReaderGetReply(reader_.get(), &next) == REDIS_OK);
      if (next == nullptr) return;
      const std::unique_ptr<void, decltype(&freeReplyObject)> owner(next, freeReplyObject);
      replies.push_back(convert(*static_cast<const redisReply*>(next)));
      pending_bytes_ = 0;
    }
  }

  static void require(bool holds) {
    if (!holds) fail(ErrorKind::Io, "its answer makes no sense");
  }

 private:
  static Redis::Reply convert(const redisReply& reply) {
    if (reply.type == REDIS_REPLY_NIL) return {.kind = Kind::Nil};
    if (reply.type == REDIS_REPLY_STRING) return {Kind::Bytes, std::string(reply.str, reply.len)};
    if (reply.type == REDIS_REPLY_ERROR) {
      return {Kind::Refusal, std::string(reason_for({reply.str, reply.len}))};
    }
    require(reply.type == REDIS_REPLY_STATUS || reply.type == REDIS_REPLY_INTEGER);
    return {};
  }

  redisReplyObjectFunctions functions_{};
  std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader_;
  std::size_t pending_bytes_ = 0;
};

}  // namespace

Redis::Redis(const RedisAddress& address)
    : connection_(address.host, address.port, address.timeout) {
  std::vector<Command> greeting;
  if (!address.user.empty()) {
    greeting.push_back({"AUTH", address.user, address.password});
  } else if (!address.password.empty()) {
    greeting.push_back({"AUTH", address.password});
  }
  const std::string database = std::to_string(address.database);
  if (address.database != 0) greeting.push_back({"SELECT", database});
  // A round trip of its own, or a refused SELECT would leave what follows to database 0.
  for (const Reply& reply : ask(greeting)) {
    if (reply.kind == Kind::Refusal) throw Error(ErrorKind::Io, reply.text);
    Reader::require(reply.kind == Kind::Done);
  }
}

std::vector<Redis::Reply> Redis::ask(std::span<const Command> commands) {
  const std::string request = format(commands);
  std::string_view unsent = request;
  std::vector<char> chunk(kChunkBytes);
  std::vector<Reply> replies;
  Reader reader;
  while (replies.size() < commands.size()) {
    reader.feed(std::span(chunk).first(connection_.exchange(unsent, chunk)), replies);
  }
  Reader::require(replies.size() == commands.size());
  return replies;
}

}  // namespace hotfuse::cache
