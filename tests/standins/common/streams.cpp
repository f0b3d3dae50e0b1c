#include "standins/common/streams.hpp"

#include <algorithm>
#include <ctime>

namespace standin {
namespace {

// A real driver also blocks the host when a stream's queue is full.
constexpr size_t kQueueLimit = 4096;

double milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

bool implicitly_ordered(const Stream& a, const Stream& b) {
  using enum Stream::Kind;
  return a.device == b.device &&
         ((a.kind == kLegacy && b.kind == kBlocking) || (a.kind == kBlocking && b.kind == kLegacy));
}

}  // namespace

bool Mark::reached() const { return stream == nullptr || stream->done >= count; }

void Streams::append(Stream& stream, Mark after, Work work) {
  if (std::ranges::count(busy_, stream.shared_from_this()) == 0) {
    busy_.push_back(stream.shared_from_this());
  }
  stream.queue.push_back({++serial_, std::move(after), std::move(work)});
}

void Streams::enqueue(Stream& stream, Work work) {
  std::erase_if(busy_, [](const auto& other) { return other->queue.empty(); });
  for (size_t i = 0; i < busy_.size(); ++i) {
    if (implicitly_ordered(stream, *busy_[i])) append(stream, busy_[i]->end(), {});
  }
  append(stream, {}, std::move(work));
  if (stream.queue.size() > kQueueLimit) {
    run_until({stream.shared_from_this(), stream.end().count - kQueueLimit});
  }
}

void Streams::wait(Stream& stream, const Mark& mark) {
  if (!mark.reached()) append(stream, mark, {});
}

void Streams::record(Stream& stream, Event& event) {
  event.time = std::make_shared<double>();
  enqueue(stream, [time = event.time] { *time = milliseconds(); });
  event.mark = stream.end();
}

void Streams::run_first(Stream& stream) {
  const Work work = std::move(stream.queue.front().work);
  stream.queue.pop_front();
  ++stream.done;
  stream.polls = 0;
  if (work) work();
}

void Streams::overtake(const Stream& slow) {
  const uint64_t serial = slow.queue.front().serial;
  for (size_t i = busy_.size(); i-- > 0;) {
    Stream& other = *busy_[i];
    while (!other.queue.empty() && other.queue.front().serial > serial &&
           other.queue.front().after.reached()) {
      run_first(other);
    }
  }
}

void Streams::run_until(const Mark& mark) {
  // A mark only ever points at earlier operations, so there is no cycle.
  std::vector<Mark> goals{mark};
  while (!goals.empty()) {
    if (goals.back().reached()) {
      goals.pop_back();
      continue;
    }
    Stream& stream = *goals.back().stream;
    if (const Mark& after = stream.queue.front().after; !after.reached()) {
      goals.push_back(after);
      continue;
    }
    overtake(stream);
    run_first(stream);
  }
}

void Streams::run_device(int device) {
  for (size_t i = busy_.size(); i-- > 0;) {
    if (busy_[i]->device == device) run_until(busy_[i]->end());
  }
}

bool Streams::poll(const Mark& mark) {
  if (!mark.reached() && ++mark.stream->polls >= 3) run_until(mark);
  return mark.reached();
}

uint64_t Streams::pending() const {
  uint64_t count = 0;
  for (const auto& stream : busy_) count += stream->queue.size();
  return count;
}

}  // namespace standin
