#include "codegen/protocol.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <span>

#include "support/timeline/timeline.hpp"

namespace hotfuse::codegen {
namespace {

constexpr std::array<char, 4> kMagic = {'H', 'F', 'C', 'W'};
constexpr std::uint64_t kMaxPayload = std::uint64_t{1} << 30;
constexpr std::int64_t kNanosecondsPerMillisecond = 1'000'000;

struct Header {
  std::array<char, 4> magic = kMagic;
  Message message{};
  std::uint64_t size = 0;
};

// The binding stops compiling when Arithmetic gains a field, which must then reach the cache key.
std::array<bool*, 5> flags(ir::Arithmetic& arithmetic) {
  auto& [fma, rounding, float16, fast_math, flush] = arithmetic;
  return {&fma, &rounding, &float16, &fast_math, &flush};
}

template <class Tools>
auto texts(Tools& toolchain) {
  auto& [compiler, assembler] = toolchain;
  return std::array{&compiler.path, &compiler.stamp, &assembler.path, &assembler.stamp};
}

void put_number(std::string& bytes, std::uint32_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& bytes, std::string_view text) {
  put_number(bytes, static_cast<std::uint32_t>(text.size()));
  bytes.append(text);
}

/// Gives zeros and empty text once the bytes have run out.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::uint32_t number() {
    std::uint32_t value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string text() { return std::string(take(number())); }

  /// Whether exactly the bytes given were read.
  [[nodiscard]] bool finished() const { return !overrun_ && rest_.empty(); }

 private:
  std::string_view take(std::size_t size) {
    overrun_ = overrun_ || size > rest_.size();
    if (overrun_) return {};
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
  bool overrun_ = false;
};

/// Repeats `move`, a send or a receive that does not block, until it has covered `bytes`.
template <class Move>
Transfer move_all(int socket, std::span<char> bytes, short ready, Deadline deadline, Move move) {
  while (!bytes.empty()) {
    const ssize_t moved = move(bytes);
    if (moved > 0) {
      bytes = bytes.subspan(moved);
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return Transfer::Closed;
    pollfd waited{.fd = socket, .events = ready};
    if (poll(&waited, 1, deadline.milliseconds_left()) == 0) return Transfer::TimedOut;
  }
  return Transfer::Complete;
}

Transfer receive_all(int socket, std::span<char> bytes, Deadline deadline) {
  return move_all(socket, bytes, POLLIN, deadline, [socket](std::span<char> rest) {
    return recv(socket, rest.data(), rest.size(), MSG_DONTWAIT);
  });
}

}  // namespace

std::string encode(const Request& request) {
  std::string bytes;
  put_text(bytes, request.name);
  put_text(bytes, request.kernel);
  put_text(bytes, request.target);
  ir::Arithmetic arithmetic = request.arithmetic;
  for (const bool* flag : flags(arithmetic)) put_number(bytes, *flag ? 1 : 0);
  put_number(bytes, static_cast<std::uint32_t>(request.output));
  for (const std::string* text : texts(request.toolchain)) put_text(bytes, *text);
  return bytes;
}

std::optional<Request> decode_request(std::string_view bytes) {
  Reader reader(bytes);
  Request request{.name = reader.text(), .kernel = reader.text(), .target = reader.text()};
  for (bool* flag : flags(request.arithmetic)) *flag = reader.number() != 0;
  const std::uint32_t output = reader.number();
  for (std::string* text : texts(request.toolchain)) *text = reader.text();
  if (!reader.finished() || output > static_cast<std::uint32_t>(Output::Version)) return {};
  request.output = static_cast<Output>(output);
  return request;
}

std::string encode(const Code& code) {
  std::string bytes;
  put_text(bytes, code.bytes);
  put_number(bytes, code.entry);
  put_text(bytes, code.cubin);
  return bytes;
}

std::optional<Code> decode_code(std::string_view bytes) {
  Reader reader(bytes);
  Code code{.bytes = reader.text(), .entry = reader.number(), .cubin = reader.text()};
  if (!reader.finished() || code.entry >= code.bytes.size()) return {};
  return code;
}

Deadline Deadline::after(int milliseconds) {
  Deadline deadline;
  deadline.nanoseconds_ = timeline::now() + (milliseconds * kNanosecondsPerMillisecond);
  return deadline;
}

int Deadline::milliseconds_left() const {
  const std::int64_t left = std::max<std::int64_t>(nanoseconds_ - timeline::now(), 0);
  return static_cast<int>((left + kNanosecondsPerMillisecond - 1) / kNanosecondsPerMillisecond);
}

Transfer send_frame(int socket, Message message, std::string_view payload, Deadline deadline) {
  const Header header{.message = message, .size = payload.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(payload);
  return move_all(socket, bytes, POLLOUT, deadline, [socket](std::span<char> rest) {
    return send(socket, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

Transfer receive_frame(int socket, Frame& frame, Deadline deadline) {
  Header header;
  const Transfer transfer =
      receive_all(socket, {reinterpret_cast<char*>(&header), sizeof header}, deadline);
  if (transfer != Transfer::Complete) return transfer;
  if (header.magic != kMagic || header.size > kMaxPayload) return Transfer::Garbled;
  frame.message = header.message;
  frame.payload.resize(header.size);
  return receive_all(socket, frame.payload, deadline);
}

}  // namespace hotfuse::codegen
