#include "runtime/code/compiler.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>

#include "codegen/protocol.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/labels.hpp"
#include "support/error.hpp"
#include "support/long_work.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime {
namespace {

using codegen::Deadline;
using codegen::Frame;
using codegen::Message;
using codegen::Request;
using codegen::Transfer;

/// About how long a worker takes to start and to warm up, in the units of `Request::effort`.
constexpr std::size_t kStartUpEffort = 5000;

/// The workers that wait for a request, and a count of those that have one.
class Pool {
 public:
  /// Null if there is none. It may have ended since it was last used.
  std::unique_ptr<Worker> take(const std::string& path) {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [&](const auto& worker) { return worker->path() != path; });
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Worker> worker = std::move(idle_.back());
    idle_.pop_back();
    return worker;
  }

  void give_back(std::unique_ptr<Worker> worker) {
    const int limit = thread_count();
    const std::lock_guard lock(mutex_);
    if (std::ssize(idle_) < limit) idle_.push_back(std::move(worker));
  }

  bool has_idle() {
    const std::lock_guard lock(mutex_);
    return !idle_.empty();
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    idle_.clear();
  }

  std::atomic<int> busy{0};

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

Pool& pool() { return per_process<Pool>(); }

/// Throws the cause unless `transfer` is complete.
void check(Transfer transfer, const Worker& worker, int timeout_milliseconds) {
  switch (transfer) {
    case Transfer::Complete:
      return;
    case Transfer::Closed:
      fail(ErrorKind::Compile, "the compiler {}", worker.fate());
    case Transfer::TimedOut:
      fail(ErrorKind::Compile, "the compiler gave no answer in {} ms, and was stopped",
           timeout_milliseconds);
    case Transfer::Garbled:
      fail(ErrorKind::Compile, "{} does not answer as Hotfuse's compiler does", worker.path());
  }
}

void check_build(const Frame& accepted, const Worker& worker) {
  if (accepted.message != Message::Accepted) check(Transfer::Garbled, worker, 0);
  if (accepted.payload == codegen::build_id()) return;
  fail(ErrorKind::Compile,
       "the compiler {} is of another build ({}) than the library ({}); install the two together",
       worker.path(), accepted.payload, codegen::build_id());
}

/// One request, from sending it to its answer. Whatever fails throws the cause, and the worker is
/// then not used again.
class Job {
 public:
  Job(std::size_t number, const Request& request, const WorkerCommand& command,
      int timeout_milliseconds)
      : number_(number),
        command_(command),
        payload_(codegen::encode(request)),
        timeout_milliseconds_(timeout_milliseconds),
        is_timed_(request.output == codegen::Output::Code && timeline::is_timed()) {
    ++pool().busy;
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { --pool().busy; }

  void send() {
    worker_ = pool().take(command_.path);
    is_reused_ = worker_ != nullptr;
    if (is_timed_ && !is_reused_) segments_ = {{timeline::now(), 0, timeline::Phase::WorkerStart}};
    if (!is_reused_) worker_ = std::make_unique<Worker>(command_);
    deadline_ = Deadline::after(timeout_milliseconds_);
    // A worker that has gone is dealt with in `receive`, which then finds the socket closed.
    const Transfer sent = send_frame(socket(), is_timed_ ? Message::CompileTimed : Message::Compile,
                                     payload_, deadline_);
    if (sent != Transfer::Closed) check(sent, *worker_, timeout_milliseconds_);
  }

  /// Reads one frame. Returns the code if that was the last.
  std::optional<codegen::Code> receive() {
    Frame frame;
    const Transfer received = receive_frame(socket(), frame, deadline_);
    if (received == Transfer::Closed && is_reused_ && !is_accepted_) {
      send();  // It ended while idle.
      return {};
    }
    check(received, *worker_, timeout_milliseconds_);
    if (!is_accepted_) {
      check_build(frame, *worker_);
      is_accepted_ = true;
      return {};
    }
    if (frame.message == Message::Times) {
      add_segments(frame.payload);
      return {};
    }
    if (frame.message == Message::Failed) fail(ErrorKind::Compile, "{}", frame.payload);
    std::optional<codegen::Code> code = codegen::decode_code(frame.payload);
    if (frame.message != Message::Done || !code) check(Transfer::Garbled, *worker_, 0);
    pool().give_back(std::move(worker_));
    return code;
  }

  [[nodiscard]] std::size_t number() const { return number_; }
  [[nodiscard]] int socket() const { return worker_->socket(); }
  [[nodiscard]] int milliseconds_left() const { return deadline_.milliseconds_left(); }
  /// Empty unless a profiler listens.
  [[nodiscard]] std::span<const timeline::Segment> segments() const {
    return has_times_ ? std::span(segments_) : std::span<const timeline::Segment>();
  }

 private:
  void add_segments(std::string_view bytes) {
    for (timeline::Segment each; bytes.size() >= sizeof each; bytes.remove_prefix(sizeof each)) {
      std::memcpy(static_cast<void*>(&each), bytes.data(), sizeof each);
      if (static_cast<std::size_t>(each.phase) >= timeline::kPhases) return;
      if (!std::exchange(has_times_, true) && !segments_.empty()) segments_[0].end = each.begin;
      segments_.push_back(each);
    }
  }

  std::size_t number_;
  const WorkerCommand& command_;
  std::string payload_;
  int timeout_milliseconds_;
  bool is_timed_;
  bool has_times_ = false;
  std::vector<timeline::Segment> segments_;
  std::unique_ptr<Worker> worker_;
  Deadline deadline_;
  bool is_reused_ = false;
  bool is_accepted_ = false;
};

/// Keeps several workers busy from the calling thread.
class Batch {
 public:
  Batch(std::span<const Request> requests, const WorkerCommand& command, int timeout_milliseconds)
      : requests_(requests),
        command_(command),
        timeout_milliseconds_(timeout_milliseconds),
        results_(requests.size()),
        waiting_(requests.size()) {
    std::iota(waiting_.begin(), waiting_.end(), 0);
    std::ranges::sort(waiting_, {}, [&](std::size_t i) { return requests[i].effort; });
    for (const Request& request : requests) waiting_effort_ += request.effort;
  }

  std::vector<CompileResult> run(LongWork* waiting) && {
    const timeline::Span span(timeline::Phase::Compile);
    const std::int64_t begin = timeline::now();
    while (!waiting_.empty() || !running_.empty()) {
      if (waiting != nullptr) waiting->check();
      if (should_start_one()) {
        start_biggest();
      } else {
        await_frames();
      }
    }
    blame_workers(timeline::now() - begin);
    return std::move(results_);
  }

 private:
  void tell_profiler(const Job& job) {
    if (job.segments().empty()) return;
    timeline::add(
        {.place = "compiler", .id = describe(requests_[job.number()]), .segments = job.segments()});
    for (const auto& [begin, end, phase] : job.segments()) {
      worked_[static_cast<std::size_t>(phase)] += static_cast<double>(end - begin);
    }
  }

  /// Workers run side by side, so their phases share the wait in proportion.
  void blame_workers(std::int64_t waited) const {
    const double sum = std::accumulate(worked_.begin(), worked_.end(), 0.0);
    for (std::size_t i = 0; i < worked_.size(); ++i) {
      if (worked_[i] == 0) continue;
      const double share = worked_[i] * std::min(1.0, static_cast<double>(waited) / sum);
      timeline::blame(static_cast<timeline::Phase>(i), static_cast<std::int64_t>(share));
    }
  }

  /// Each caller gets one worker, so none waits for another. One more beside n saves 1/n - 1/(n+1)
  /// of the work that waits, which must be a good part of what its start costs.
  [[nodiscard]] bool should_start_one() const {
    if (waiting_.empty()) return false;
    if (running_.empty()) return true;
    if (pool().busy >= thread_count()) return false;
    const std::size_t workers = running_.size();
    return pool().has_idle() || waiting_effort_ / (workers * (workers + 1)) > kStartUpEffort / 2;
  }

  void start_biggest() {
    const std::size_t number = waiting_.back();
    waiting_.pop_back();
    waiting_effort_ -= requests_[number].effort;
    try {
      auto job = std::make_unique<Job>(number, requests_[number], command_, timeout_milliseconds_);
      job->send();
      running_.push_back(std::move(job));
    } catch (const Error& cause) {
      record_failure(number, cause);
    }
  }

  void await_frames() {
    std::vector<pollfd> sockets;
    auto milliseconds = static_cast<int>(LongWork::kInterval.count());
    for (const auto& job : running_) {
      sockets.push_back({.fd = job->socket(), .events = POLLIN});
      milliseconds = std::min(milliseconds, job->milliseconds_left());
    }
    poll(sockets.data(), sockets.size(), milliseconds);
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      const bool is_due = sockets[i].revents != 0 || running_[i]->milliseconds_left() == 0;
      if (is_due && advance(*running_[i])) running_[i].reset();
    }
    std::erase(running_, nullptr);
  }

  /// Says whether the job is over.
  bool advance(Job& job) {
    try {
      std::optional<codegen::Code> code = job.receive();
      if (!code) return false;
      results_[job.number()] = std::move(*code);
      tell_profiler(job);
    } catch (const Error& cause) {
      record_failure(job.number(), cause);
    }
    return true;
  }

  void record_failure(std::size_t number, const Error& cause) {
    const Request& request = requests_[number];
    results_[number] = Error(
        ErrorKind::Compile,
        fmt::format("compile: kernel {} for {}: {}", request.name, request.target, cause.what()));
  }

  std::span<const Request> requests_;
  const WorkerCommand& command_;
  int timeout_milliseconds_;
  std::vector<CompileResult> results_;
  std::vector<std::size_t> waiting_;  ///< The biggest is last.
  std::size_t waiting_effort_ = 0;
  std::vector<std::unique_ptr<Job>> running_;
  std::array<double, timeline::kPhases> worked_{};  ///< In nanoseconds, by all workers.
};

}  // namespace

std::vector<CompileResult> compile_all(std::span<const Request> requests,
                                       int timeout_milliseconds) {
  const WorkerCommand command = compiler_command();
  LongWork waiting;
  return Batch(requests, command, timeout_milliseconds).run(&waiting);
}

std::vector<CompileResult> compile_all(std::span<const Request> requests,
                                       const WorkerCommand& command) {
  return Batch(requests, command, kCompileTimeoutMilliseconds).run(nullptr);
}

codegen::Code compile(const Request& request) {
  CompileResult result = std::move(compile_all({&request, 1}).front());
  if (const Error* error = std::get_if<Error>(&result)) throw *error;
  return std::get<codegen::Code>(std::move(result));
}

std::string compiler_version() {
  constexpr int kTimeoutMilliseconds = 20'000;
  try {
    const Worker worker(compiler_command());
    const Deadline deadline = Deadline::after(kTimeoutMilliseconds);
    Frame frame;
    check(send_frame(worker.socket(), Message::Identify, {}, deadline), worker,
          kTimeoutMilliseconds);
    check(receive_frame(worker.socket(), frame, deadline), worker, kTimeoutMilliseconds);
    check_build(frame, worker);
    return frame.payload;
  } catch (const Error& cause) {
    fail(ErrorKind::Compile, "compile: {}", cause.what());
  }
}

void stop_compilers() { pool().clear(); }

}  // namespace hotfuse::runtime
