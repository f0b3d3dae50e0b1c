#include <gmock/gmock.h>

#include <cstring>
#include <thread>

#include "frontend/profile/collect.hpp"
#include "frontend/profile/tape_reader.hpp"
#include "frontend/profile/tape_writer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/ops.hpp"
#include "hotfuse/profile.hpp"

namespace hotfuse::profile {
namespace {

using ::testing::HasSubstr;
using timeline::Phase;

std::uint64_t spans_in(const Breakdown& time, std::string_view phase) {
  const auto found = std::ranges::find(time.phases, phase, &PhaseTime::phase);
  return found == time.phases.end() ? 0 : found->spans;
}

void step(timeline::Id function, timeline::Id kernel) {
  const timeline::Span call(Phase::Call, function);
  const timeline::Span launch(Phase::Launch, kernel, 10);
}

TEST(Profiler, SeesAFunctionAndARangeInCpp) {
  const auto twice = jit([](const Array& x) { return x + x; });
  const Array x = ones({8});
  Profiler profiler;
  for (int epoch = 0; epoch < 3; ++epoch) {
    const ProfileRange range("an epoch");
    twice(x);
  }
  profiler.stop();
  const ProfileRange late("too late");
  EXPECT_THAT(profiler.summary(), HasSubstr("an epoch"));
  EXPECT_THAT(profiler.html(), HasSubstr("recorder_test.cpp"));
  EXPECT_THAT(profiler.json(), Not(HasSubstr("too late")));
}

TEST(Recorder, IsOffOnceTheLastHasStopped) {
  EXPECT_FALSE(timeline::is_on());
  Recorder outer;
  {
    const Recorder inner;
  }
  EXPECT_TRUE(timeline::is_on());
  outer.stop();
  EXPECT_FALSE(timeline::is_on());
}

TEST(Tape, StopsGrowingAndStillCountsEveryStep) {
  constexpr std::uint64_t kSteps = 150'000;
  const tape::Writer writer;
  const timeline::Id function = timeline::named("f");
  const timeline::Id kernel = timeline::named("k");
  for (std::uint64_t i = 0; i < kSteps; ++i) step(function, kernel);
  const std::size_t size = writer.copy().size();
  for (std::uint64_t i = 0; i < kSteps; ++i) step(function, kernel);
  const std::string bytes = writer.copy();
  EXPECT_EQ(bytes.size(), size);

  const Process process = tape::read(bytes, writer.begin(), timeline::now()).value_or(Process());
  ASSERT_EQ(process.functions.size(), 1U);
  EXPECT_EQ(process.functions[0].steady.count, (2 * kSteps) - 1);
  EXPECT_EQ(process.kernels.at(0).compiled.launches, 2 * kSteps);
  EXPECT_EQ(process.kernels.at(0).compiled.bytes, 20 * kSteps);
  EXPECT_EQ(process.lanes.at(0).spans.size() + process.dropped_spans, 4 * kSteps);
  std::uint64_t next = 0;
  for (const Bucket& bucket : process.functions[0].buckets) {
    EXPECT_EQ(bucket.first, next);
    next += bucket.count;
  }
  EXPECT_EQ(next, 2 * kSteps);
  EXPECT_LE(process.functions[0].buckets.size(), 1024U);
}

TEST(Tape, AddsUpEndlessNamesUnderOne) {
  constexpr int kNames = 20'000;
  Recorder recorder;
  for (int i = 0; i < kNames; ++i) {
    step(timeline::named("f" + std::to_string(i)), timeline::named("k" + std::to_string(i)));
  }
  const Process process = recorder.profile().processes.at(0);
  EXPECT_EQ(process.functions.at(0).name, "(more functions)");
  EXPECT_EQ(process.functions[0].later.count + process.functions.size(), kNames);
  EXPECT_EQ(process.kernels.back().name, "(more kernels)");
  EXPECT_EQ(process.kernels.back().compiled.launches + process.kernels.size() - 1, kNames);
}

TEST(Tape, ThreadsThatComeAndGoShareLanes) {
  constexpr std::uint64_t kThreads = 700;
  Recorder recorder;
  const timeline::Id function = timeline::named("f");
  for (std::uint64_t i = 0; i < kThreads; ++i) std::thread(step, function, 0).join();
  const Process process = recorder.profile().processes.at(0);
  EXPECT_EQ(process.functions.at(0).later.count, kThreads - 1);
  EXPECT_EQ(process.lanes.size(), 257U);
}

TEST(Tape, AFirstStepThatIsUnderWayCountsSoFar) {
  const Recorder recorder;
  const timeline::Span call(Phase::Call, timeline::named("f"));
  const timeline::Span compile(Phase::Compile);
  const Profile profile = recorder.profile();
  const Process& process = profile.processes.at(0);
  EXPECT_EQ(spans_in(process.functions.at(0).first.time, "compile"), 1U);
  EXPECT_NEAR(process.whole.seconds, profile.seconds, 1e-9);
}

TEST(Tape, ReadsAnyDamagedOneWithoutHarm) {
  const tape::Writer writer;
  const ProfileRange range("open");
  step(timeline::named("f", "a.cpp", 3), timeline::named("k"));
  timeline::report({.subject = "f", .detail = "why"});
  const std::string whole = writer.copy();
  std::size_t readable = 0;
  for (std::size_t at = 0; at < whole.size();
       at += at < 2000 || at + 2000 > whole.size() ? 4 : 997) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(~damaged[at]);
    readable += tape::read(damaged, 0, timeline::now()) ? 1 : 0;
    EXPECT_EQ(tape::read(whole.substr(0, at), 0, 1).has_value(), at >= sizeof(tape::Header));
  }
  EXPECT_GT(readable, 900U);
}

/// What is read once `value` is put at `offset` in the last record of its kind.
template <class Record>
Process with_damage(std::string bytes, std::size_t offset, auto value) {
  std::size_t last = 0;
  tape::Tag tag;
  for (std::size_t at = sizeof(tape::Header); at < bytes.size(); at += (tag.bytes + 7) / 8 * 8) {
    std::memcpy(static_cast<void*>(&tag), &bytes[at], sizeof tag);
    at += sizeof tag;
    if (tag.kind == Record::kKind) last = at;
  }
  std::memcpy(&bytes[last + offset], &value, sizeof value);
  return tape::read(bytes, 0, timeline::now()).value();
}

TEST(Tape, AnImpossibleTimeOrFlagIsDamage) {
  const tape::Writer writer;
  step(timeline::named("f"), timeline::named("k"));
  const std::string whole = writer.copy();
  const auto spans = [&](std::int64_t end) {
    return with_damage<tape::Span>(whole, offsetof(tape::Span, end), end).lanes.at(0).spans.size();
  };
  EXPECT_EQ(spans(timeline::now()), 2U);
  EXPECT_EQ(spans(INT64_MIN), 1U);
  const auto ranges = [&](char flag) {
    return with_damage<tape::Series>(whole, offsetof(tape::Series, is_range), flag).ranges.size();
  };
  EXPECT_EQ(ranges(1), 1U);
  EXPECT_EQ(ranges(4), 0U);
}

}  // namespace
}  // namespace hotfuse::profile
