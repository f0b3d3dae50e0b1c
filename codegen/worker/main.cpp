// hotfuse-compiler [IDLE_MILLISECONDS]: the compiler worker. Its standard input is a socket, on
// which it answers requests (codegen/protocol.hpp) until it has been idle for that long, or the
// other end is closed.

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "codegen/llvm/compile.hpp"
#include "codegen/protocol.hpp"
#include "codegen/worker/answer.hpp"
#include "codegen/worker/stopwatch.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

constexpr int kSocket = STDIN_FILENO;
constexpr int kDefaultIdleMilliseconds = 10'000;
/// For a parent that is stopped, as by a debugger. One that has gone is noticed at once.
constexpr int kPatienceMilliseconds = 24 * 60 * 60 * 1000;

/// Puts the heap on huge pages, where the system allows it, before LLVM's constructors run. The
/// first compile touches some 600 new pages, and their faults are a tenth of a cold start.
[[gnu::constructor(101)]] void prepare_heap() {
  constexpr std::size_t kHugePage = 2 << 20;
  constexpr int kReserve = 8 * kHugePage;
  mallopt(M_TOP_PAD, kReserve);
  mallopt(M_MMAP_THRESHOLD, kReserve);
  // One block makes the heap grow, and a second uses it up to the next boundary. Neither is
  // touched.
  constexpr std::size_t kGrowth = 256 << 10;
  static void* volatile skipped = nullptr;  // Or the compiler would drop the calls.
  skipped = std::malloc(kGrowth);
  char* const end = static_cast<char*>(skipped) + kGrowth;
  const std::size_t gap = -reinterpret_cast<std::uintptr_t>(end) % kHugePage;
  madvise(end + gap, kReserve - kHugePage, MADV_HUGEPAGE);
  skipped = std::malloc(gap);
}

void reply(Message message, std::string_view payload) {
  const Deadline deadline = Deadline::after(kPatienceMilliseconds);
  if (send_frame(kSocket, message, payload, deadline) != Transfer::Complete) _exit(0);
}

/// Files that the host opened without O_CLOEXEC must not stay open here.
void close_inherited_files() {
  constexpr int kFirst = STDERR_FILENO + 1;
#ifdef SYS_close_range
  if (syscall(SYS_close_range, kFirst, ~0U, 0) == 0) return;
#endif
  const long end = std::min(sysconf(_SC_OPEN_MAX), 1L << 16);
  for (int file = kFirst; file < end; ++file) close(file);
}

/// Ends the process when the socket is closed, even in the middle of a compile. PR_SET_PDEATHSIG
/// would not do: it fires when the thread that started the worker ends.
void end_with_parent() {
  struct sigaction action{};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int /*signal*/) {
    const int interrupted = errno;
    pollfd socket{.fd = kSocket};
    if (poll(&socket, 1, 0) > 0) _exit(0);
    errno = interrupted;
  };
  sigaction(SIGIO, &action, nullptr);
  fcntl(kSocket, F_SETOWN, getpid());
  fcntl(kSocket, F_SETFL, fcntl(kSocket, F_GETFL) | O_ASYNC);
}

void serve(int idle_milliseconds) {
  Frame frame;
  while (receive_frame(kSocket, frame, Deadline::after(idle_milliseconds)) == Transfer::Complete) {
    const std::optional<Request> request = decode_request(frame.payload);
    // The library takes this for the end of an idle worker, and starts a fresh one.
    if (request && !adopt_toolchain(*request)) return;
    reply(Message::Accepted, build_id());
    if (frame.message != Message::Compile && frame.message != Message::CompileTimed) continue;
    try {
      if (!request) fail(ErrorKind::Compile, "the request is malformed");
      std::optional<Stopwatch> stopwatch;
      if (frame.message == Message::CompileTimed) stopwatch.emplace();
      const Code code = answer(*request);
      if (stopwatch) reply(Message::Times, stopwatch->bytes());
      reply(Message::Done, encode(code));
    } catch (const std::exception& error) {
      reply(Message::Failed, error.what());
    }
  }
}

std::optional<int> parse_idle_time(std::span<char* const> arguments) {
  if (arguments.empty()) return kDefaultIdleMilliseconds;
  const std::string_view text = arguments.front();
  int milliseconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), milliseconds);
  if (arguments.size() > 1 || error != std::errc() || end != text.end()) return {};
  return milliseconds;
}

bool has_socket() {
  int type = 0;
  socklen_t size = sizeof type;
  return getsockopt(kSocket, SOL_SOCKET, SO_TYPE, &type, &size) == 0;
}

}  // namespace
}  // namespace hotfuse::codegen

int main(int argc, char** argv) {
  using namespace hotfuse::codegen;
  const std::optional<int> idle_milliseconds = parse_idle_time({argv + 1, argv + argc});
  if (!idle_milliseconds || !has_socket()) {
    std::fputs("hotfuse-compiler is started by the Hotfuse library, not by hand.\n", stderr);
    return 2;
  }
  close_inherited_files();
  end_with_parent();
  on_llvm_fatal_error([](const char* reason) {
    reply(Message::Failed, reason);
    _exit(1);
  });
  serve(*idle_milliseconds);
  _exit(0);  // LLVM's destructors would only take time.
}
