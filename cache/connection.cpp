#include "cache/connection.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <future>
#include <memory>
#include <thread>

#include "support/error.hpp"
#include "support/redis_address.hpp"

namespace hotfuse::cache {
namespace {

using Clock = std::chrono::steady_clock;

struct Resolution {
  std::shared_ptr<const addrinfo> first;
  int error = 0;
};

Resolution resolve_now(const std::string& host, std::uint16_t port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (error != 0) return {.error = error};
  return {.first = std::shared_ptr<addrinfo>(first, freeaddrinfo)};
}

/// While it lives, the threads that this one starts take none of the host's signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// getaddrinfo has no time-out, so a name is looked up on a thread that can be left behind.
Resolution resolve(const std::string& host, std::uint16_t port, Clock::time_point deadline) {
  if (Resolution numeric = resolve_now(host, port, AI_NUMERICHOST); numeric.first) return numeric;
  std::packaged_task<Resolution()> task([host, port] { return resolve_now(host, port, 0); });
  std::future<Resolution> result = task.get_future();
  {
    const SignalsBlocked blocked;
    std::thread(std::move(task)).detach();
  }
  if (result.wait_until(deadline) != std::future_status::ready) {
    fail(ErrorKind::Io, "its name was not resolved in time");
  }
  return result.get();
}

/// False if the deadline comes first.
bool await(const FileDescriptor& socket, short events, Clock::time_point deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return false;
    pollfd waited{.fd = socket.get(), .events = events};
    const int ready = poll(&waited, 1, static_cast<int>(left));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

/// Empty on failure, with the reason in errno.
FileDescriptor connect_to(const addrinfo& place, Clock::time_point deadline) {
  FileDescriptor opened(socket(place.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!opened) return {};
  if (connect(opened.get(), place.ai_addr, place.ai_addrlen) != 0 && errno != EINPROGRESS)
    return {};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (await(opened, POLLOUT, deadline))
    getsockopt(opened.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  errno = error;
  if (error != 0) return {};
  const int on = 1;
  setsockopt(opened.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return opened;
}

}  // namespace

Connection::Connection(const std::string& host, std::uint16_t port,
                       std::chrono::milliseconds allowed)
    : allowed_(allowed), deadline_(Clock::now() + allowed) {
  const Resolution found = resolve(host, port, deadline_);
  if (!found.first) fail(ErrorKind::Io, "its name is not known: {}", gai_strerror(found.error));
  for (const addrinfo* place = found.first.get(); place != nullptr; place = place->ai_next) {
    // An address that swallows packets must leave time for the next.
    const auto kept_back = (deadline_ - Clock::now()) / 2;
    socket_ = connect_to(*place, place->ai_next == nullptr ? deadline_ : deadline_ - kept_back);
    if (socket_) return;
  }
  if (errno == ETIMEDOUT) fail_late();
  fail(ErrorKind::Io, "it cannot be reached: {}", errno_text(errno));
}

std::size_t Connection::exchange(std::string_view& outgoing, std::span<char> buffer) {
  for (;;) {
    if (!await(socket_, outgoing.empty() ? POLLIN : POLLIN | POLLOUT, deadline_)) fail_late();
    const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (got > 0) return static_cast<std::size_t>(got);
    if (got == 0) fail(ErrorKind::Io, "it closed the connection");
    if (errno == EAGAIN && !outgoing.empty()) {
      const ssize_t put = send(socket_.get(), outgoing.data(), outgoing.size(), MSG_NOSIGNAL);
      if (put > 0) outgoing.remove_prefix(static_cast<std::size_t>(put));
    }
    if (errno != EAGAIN && errno != EINTR) {
      fail(ErrorKind::Io, "the connection broke: {}", errno_text(errno));
    }
  }
}

void Connection::fail_late() const {
  fail(ErrorKind::Io, "it did not answer within {}", format_duration(allowed_));
}

}  // namespace hotfuse::cache
