// What the library and its compiler worker say to each other, over a stream socket.
//
// The library sends Identify or Compile. The worker answers either with Accepted, before it acts
// on the payload, and a Compile then with Done or Failed. So a worker that ends before Accepted
// never began the work. The frame's header and Accepted stay the same in every build, so that a
// worker of another build is recognised. All else may change, since such a worker is refused.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/request.hpp"

namespace hotfuse::codegen {

enum class Message : std::uint32_t {
  Identify,
  Accepted,      ///< payload: `build_id()`.
  Compile,       ///< payload: a Request.
  Done,          ///< payload: a Code.
  Failed,        ///< payload: the cause, as text.
  CompileTimed,  ///< As Compile, and Times comes before Done.
  Times,         ///< payload: timeline::Segments.
};

struct Frame {
  Message message = Message::Identify;
  std::string payload;
};

std::string encode(const Request& request);
std::string encode(const Code& code);

/// Nothing, if the bytes are not what `encode` makes.
std::optional<Request> decode_request(std::string_view bytes);
std::optional<Code> decode_code(std::string_view bytes);

/// A moment on the monotonic clock.
class Deadline {
 public:
  static Deadline after(int milliseconds);
  /// Rounded up, and 0 once it has passed.
  [[nodiscard]] int milliseconds_left() const;

 private:
  std::int64_t nanoseconds_ = 0;
};

enum class Transfer : std::uint8_t { Complete, Closed, TimedOut, Garbled };

/// Raises no SIGPIPE.
Transfer send_frame(int socket, Message message, std::string_view payload, Deadline deadline);
Transfer receive_frame(int socket, Frame& frame, Deadline deadline);

}  // namespace hotfuse::codegen
