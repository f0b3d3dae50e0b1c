// `hotfuse run`: the loop over epochs and batches. Nothing in a steady step may allocate.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "frontend/calls/jit_cache.hpp"
#include "frontend/calls/placement.hpp"
#include "frontend/command/files.hpp"
#include "frontend/command/results.hpp"
#include "frontend/command/words.hpp"
#include "hotfuse/npy.hpp"
#include "hotfuse/options.hpp"
#include "hotfuse/profile.hpp"
#include "hotfuse/stats.hpp"
#include "support/error.hpp"

namespace hotfuse::command {
namespace {

using Arrays = std::vector<Array>;
using Clock = std::chrono::steady_clock;
using text::Port;

double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

/// Goes into a step and comes out of it, so that jit reuses the memory of both vectors.
struct Carry {
  Arrays state;
  Arrays outputs;
};

/// Times and counts the steps. A step is steady unless it had to be traced.
class Meter {
 public:
  void begin_step() {
    before_ = stats();
    began_ = Clock::now();
  }

  /// A GPU runs behind the host, so a step that `waits` takes the time of those still queued.
  void end_step(const Carry& carry, bool waits) {
    const Arrays& results = carry.outputs.empty() ? carry.state : carry.outputs;
    if ((waits || steps_ == 0) && !results.empty()) results.front().block_until_ready();
    const Clock::time_point now = Clock::now();
    const Stats after = stats();
    if (steps_++ == 0) first_step_ = now - started_;
    if (after.traces != before_.traces) return;
    ++steady_steps_;
    steady_time_ += now - began_;
    steady_launches_ += after.launches - before_.launches;
    steady_allocations_ += after.allocations - before_.allocations;
  }

  void report() const {
    const Stats total = stats();
    const auto steady = static_cast<double>(steady_steps_);
    const auto remark = [&](const std::string& text) {
      return steady > 0 ? " (" + text + ")" : "";
    };
    fmt::print(stderr, "time to first step: {:.1f} ms\n", milliseconds(first_step_));
    if (steady > 0) {
      fmt::print(stderr, "time per step: {:.4g} ms ({})\n", milliseconds(steady_time_) / steady,
                 counted(steady_steps_, "steady step", "steady steps"));
    }
    fmt::print(stderr, "compiles: {} ({})\n", total.compiles,
               counted(total.cache_hits, "cache hit", "cache hits"));
    fmt::print(
        stderr, "launches: {}{}\n", total.launches,
        remark(fmt::format("{:.4g} per step", static_cast<double>(steady_launches_) / steady)));
    fmt::print(stderr, "allocations: {}{}\n", total.allocations,
               remark(fmt::format("{} in steady steps", steady_allocations_)));
  }

 private:
  Clock::time_point started_ = Clock::now();
  Clock::time_point began_;
  Stats before_;
  Clock::duration first_step_{};
  Clock::duration steady_time_{};
  std::uint64_t steps_ = 0;
  std::uint64_t steady_steps_ = 0;
  std::uint64_t steady_launches_ = 0;
  std::uint64_t steady_allocations_ = 0;
};

/// A dense array that shares no memory.
Array own_copy(const Port& port) {
  const frontend::Blank blank =
      frontend::allocate(port.name, port.array.dtype(), port.array.shape());
  port.array.copy_to(blank.elements);
  return frontend::placed(blank.array);
}

void print_notes(const Job& job, std::uint64_t seed) {
  constexpr std::size_t kShownNotes = 8;
  for (std::size_t i = 0; i < std::min(job.notes.size(), kShownNotes); ++i) {
    fmt::print(stderr, "note: {}\n", job.notes[i]);
  }
  if (job.notes.size() > kShownNotes) {
    fmt::print(stderr, "note: {} more like these\n", job.notes.size() - kShownNotes);
  }
  std::string random;
  for (const Port& port : job.inputs) {
    if (port.from == Port::From::Chance) append_item(random, port.name);
    if (port.from == Port::From::Program && port.role == text::Kind::Data) {
      fmt::print(stderr, "note: {} was not given, so it is as the program states\n", port.name);
    }
  }
  if (!random.empty())
    fmt::print(stderr, "note: not given, so random (seed {}): {}\n", seed, random);
}

void print_result(const Results::Result& result) {
  const std::string text = to_string(result.array);
  fmt::print("{} ={}{}{}{}\n", result.name, text.find('\n') == std::string::npos ? ' ' : '\n', text,
             result.remark.empty() ? "" : ", ", result.remark);
}

/// A job's steps, and the state that they carry.
class Stepper {
 public:
  explicit Stepper(const Job& job) : job_(job) {
    // The initial state may share memory with an input or with itself, and it is to be donated.
    for (const Port& port : job.state) carry.state.push_back(own_copy(port));
    // A stated number is stored as a given one is, so that the two need the same kernels.
    for (const Port& port : job.inputs) {
      whole_.push_back(port.array.ndim() == 0 ? own_copy(port) : frontend::placed(port.array));
    }
    inputs_ = whole_;
    step_.cache().identity = job.identity();
  }
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;

  /// Takes a step on `count` rows from `first`.
  void step(std::int64_t first, std::int64_t count) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (job_.inputs[i].role != text::Kind::Data) continue;
      inputs_[i] = count == job_.rows ? whole_[i] : whole_[i][Slice(first, first + count)];
    }
    carry.outputs.clear();
    carry = step_(std::move(carry), inputs_);
  }

  Carry carry;
  std::optional<std::vector<std::string>> names;  ///< Of the outputs, once a step has been taken.

 private:
  Carry trace(const Carry& from, const Arrays& inputs) {
    const text::Evaluation result = job_.step(from.state, inputs);
    Carry next;
    std::vector<std::string> traced_names;
    for (const Port& port : result.next) next.state.push_back(port.array);
    for (const Port& port : result.outputs) {
      next.outputs.push_back(port.array);
      traced_names.push_back(port.name);
    }
    if (names && *names != traced_names) {
      fail(ErrorKind::Value, "--batch: the short last batch has other outputs than the rest");
    }
    names = std::move(traced_names);
    return next;
  }

  const Job& job_;
  Arrays whole_;
  Arrays inputs_;
  Jitted<std::function<Carry(const Carry&, const Arrays&)>> step_{
      std::bind_front(&Stepper::trace, this), {.donate_argnums = {0}}};
};

/// Runs every step, and returns the results.
std::vector<Results::Result> run_epochs(const Job& job, std::int64_t epochs, Stepper& stepper,
                                        Meter& meter) {
  const Carry& carry = stepper.carry;
  const Sums means(job);
  std::optional<Results> results;
  Clock::time_point flushed;
  for (std::int64_t epoch = 1; epoch <= epochs; ++epoch) {
    const ProfileRange range("epoch");
    std::int64_t first = 0;
    do {
      meter.begin_step();
      const std::int64_t count = std::min(job.batch, job.rows - first);
      stepper.step(first, count);
      meter.end_step(carry, first + count >= job.rows);
      if (!results) results.emplace(job, *stepper.names, carry.outputs, means);
      results->add(carry.outputs, first, count, epoch == epochs);
      first += count;
    } while (first < job.rows);
    if (epochs > 1) results->print_means(epoch, epochs);
    // A pipe should show progress too, but not at the cost of a write for each short epoch.
    if (Clock::now() - flushed > std::chrono::milliseconds(100)) {
      std::fflush(stdout);
      flushed = Clock::now();
    }
  }
  return results->finish(carry.outputs);
}

}  // namespace

void rehearse(const Job& job) {
  const Sums means(job);
  Stepper(job).step(0, job.batch);
  if (job.batch <= 1) return;
  // One row makes another graph, which no resizing of a batch gives.
  try {
    Stepper(job).step(0, 1);
  } catch (const text::LocatedError&) {
    return;  // The program is not written for one row.
  }
}

void rehearse_batches(const Job& job) {
  Stepper(job).step(0, job.batch);
  if (job.batch >= job.rows) return;
  const Sums means(job);
  if (const std::int64_t last = job.rows % job.batch; last > 0) Stepper(job).step(0, last);
}

void set_rehearsal_options() {
  Options here = options();
  here.device = "cpu";
  here.compile = CompileMode::Off;
  here.bundles.clear();
  set_options(here);
}

void run(const RunOptions& options) {
  Meter meter;
  const Job job(options.job, true);
  print_notes(job, options.job.seed);
  if (!options.output.empty()) prepare_folder(options.output);
  Stepper stepper(job);

  const std::int64_t epochs = options.epochs.value_or(job.syntax->epochs.value_or(1));
  const std::vector<Results::Result> results = run_epochs(job, epochs, stepper, meter);
  const Arrays& state = stepper.carry.state;

  if (!options.output.empty()) {
    const auto save = [&](const std::string& name, const Array& array) {
      save_npy(fmt::format("{}/{}.npy", options.output, name), array);
      if (array.dtype() == bfloat16) {
        fmt::print(stderr, "note: {} is written as float32, since NumPy has no bfloat16\n", name);
      }
    };
    for (std::size_t i = 0; i < state.size(); ++i) save(job.state[i].name, state[i]);
    for (const Results::Result& result : results) save(result.name, result.array);
  }
  for (const Results::Result& result : results) print_result(result);
  for (std::size_t i = 0; i < state.size() && results.empty(); ++i) {
    print_result({job.state[i].name, state[i]});
  }
  std::fflush(stdout);
  meter.report();
}

}  // namespace hotfuse::command
