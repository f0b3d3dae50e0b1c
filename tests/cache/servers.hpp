// Servers on loopback for the remote cache to talk to: a real Redis, and one that misbehaves.
#pragma once

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <initializer_list>
#include <vector>

#include "../support/harness.hpp"
#include "cache/redis.hpp"

namespace hotfuse::cache {

/// A free port, which refuses connections and stays ours while this lives. A server that sets
/// SO_REUSEADDR, as Redis does, can still listen on it.
struct Port {
  Port() {
    const int on = 1;
    setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof place;
    if (bind(holder.get(), reinterpret_cast<sockaddr*>(&place), size) != 0 ||
        getsockname(holder.get(), reinterpret_cast<sockaddr*>(&place), &size) != 0) {
      throw std::runtime_error("cannot bind a port");
    }
    number = ntohs(place.sin_port);
  }

  [[nodiscard]] std::string server() const { return "127.0.0.1:" + std::to_string(number); }

  FileDescriptor holder{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::uint16_t number = 0;
};

class RedisServer {
 public:
  RedisServer()
      : process_([this] {
          prctl(PR_SET_PDEATHSIG, SIGKILL);
          execlp("redis-server", "redis-server", "--bind", "127.0.0.1", "--port",
                 std::to_string(port.number).c_str(), "--save", "", "--dir", folder_.path().c_str(),
                 "--logfile", "log", nullptr);
        }) {
    for (int attempt = 0; attempt < 10'000; ++attempt, usleep(2000)) {
      try {
        admin_.emplace(RedisAddress{
            .host = "127.0.0.1", .port = port.number, .timeout = std::chrono::minutes(2)});
        return;
      } catch (const Error&) {
        continue;
      }
    }
    throw std::runtime_error("redis-server did not start; is it installed?");
  }

  /// The bytes of the reply, or "nil". The connection outlasts a change of password.
  std::string ask(std::initializer_list<std::string_view> words) {
    const Redis::Command command(words);
    const Redis::Reply reply = admin_->ask({&command, 1}).at(0);
    EXPECT_NE(reply.kind, Redis::Reply::Kind::Refusal) << command[0] << ": " << reply.text;
    return reply.kind == Redis::Reply::Kind::Nil ? "nil" : reply.text;
  }

  /// The answer to a command that gives a number.
  std::int64_t number(std::string_view command, std::string_view key) {
    return std::stoll(
        ask({"EVAL", "return tostring(redis.call(ARGV[1], KEYS[1]))", "1", key, command}));
  }

  std::int64_t connections() {
    const std::string text = ask({"INFO", "stats"});
    return std::stoll(text.substr(text.find(':', text.find("total_connections_received")) + 1));
  }

  void stop() const { process_.stop(); }

  Port port;

 private:
  harness::TemporaryFolder folder_;
  harness::Child process_;
  std::optional<Redis> admin_;
};

/// Reads the start of each request, calls `answer` with the socket and those bytes, and hangs up.
/// It writes one byte to standard error for each connection.
class FalseServer {
 public:
  using Answer = std::function<void(int, std::string_view)>;

  explicit FalseServer(const Answer& answer) {
    listen(port.holder.get(), 16);
    process_.emplace([&] {
      for (;;) {
        const FileDescriptor client(accept(port.holder.get(), nullptr, nullptr));
        write_all(STDERR_FILENO, ".");
        std::string request(4096, '\0');
        request.resize(std::max<ssize_t>(0, read(client.get(), request.data(), request.size())));
        answer(client.get(), request);
      }
    });
  }

  /// Ends it, and returns how many connections it took.
  std::size_t finish() { return process_->kill().errors.size(); }

  Port port;

 private:
  std::optional<harness::Child> process_;
};

}  // namespace hotfuse::cache
