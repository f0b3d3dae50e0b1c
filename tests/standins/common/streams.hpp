// Streams and events, in the least helpful order that the contract allows: nothing runs until the
// host waits for it, and whatever was queued later on another stream overtakes it if it can.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace standin {

using Work = std::function<void()>;
struct Stream;

/// The point after a stream's first `count` operations. Without a stream it is always reached.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;

  bool reached() const;
};

struct Stream : std::enable_shared_from_this<Stream> {
  enum class Kind { kLegacy, kBlocking, kNonBlocking };
  struct Operation {
    uint64_t serial;  ///< Its place among the operations of all streams.
    Mark after;
    Work work;
  };

  Stream(int device, Kind kind) : device(device), kind(kind) {}
  Mark end() { return {shared_from_this(), done + queue.size()}; }

  const int device;
  const Kind kind;
  std::deque<Operation> queue;
  uint64_t done = 0;
  int polls = 0;
};

struct Event {
  int device = 0;
  bool timed = true;
  Mark mark;
  /// When the stream reached the mark, in milliseconds. Null until the event is recorded.
  std::shared_ptr<double> time;
};

class Streams {
 public:
  /// Also keeps the order between a device's legacy stream and its blocking streams.
  void enqueue(Stream& stream, Work work);
  void wait(Stream& stream, const Mark& mark);
  void record(Stream& stream, Event& event);

  void run_until(const Mark& mark);
  void run_device(int device);
  /// Whether the mark is reached. Every third poll of a busy stream runs it, so that loops end.
  bool poll(const Mark& mark);

  uint64_t pending() const;

 private:
  void append(Stream& stream, Mark after, Work work);
  void overtake(const Stream& slow);
  static void run_first(Stream& stream);

  uint64_t serial_ = 0;
  /// Those with work queued. A destroyed stream stays here until that has run.
  std::vector<std::shared_ptr<Stream>> busy_;
};

}  // namespace standin
