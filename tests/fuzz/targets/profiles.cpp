// Saved profiles and tapes, through to every output that is made from them.
#include <cstring>

#include "codegen/protocol.hpp"
#include "frontend/profile/chrome.hpp"
#include "frontend/profile/comparison.hpp"
#include "frontend/profile/json.hpp"
#include "frontend/profile/page.hpp"
#include "frontend/profile/screen.hpp"
#include "frontend/profile/tape_reader.hpp"
#include "frontend/profile/tape_writer.hpp"
#include "fuzz/targets/target.hpp"
#include "hotfuse/hotfuse.hpp"
#include "support/error.hpp"

namespace hotfuse::fuzz {
namespace {

using profile::Report;

std::string saved_profile() { return source_file("tests/profile_command/version_1.json"); }

std::size_t count_of(std::string_view text, char c) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(c, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

void show(const Report& report) {
  static const Report other = profile::from_json(saved_profile(), "other.json");
  static const std::size_t tags = count_of(profile::page(Report()), '<');
  surely([&] {
    const std::string text = profile::screen(report) + profile::comparison(report, other) +
                             profile::comparison(other, report);
    require(text.find('\x1b') == std::string::npos, "a terminal gets no escape sequence");
    require(count_of(profile::page(report), '<') == tags, "a profile adds no markup to the page");
    profile::chrome_trace(report);
  });
}

void read_profile(std::string_view input) { show(profile::from_json(input, "fuzz.json")); }

Strings profile_seeds() {
  Report report = profile::from_json(saved_profile(), "version_1.json");
  // The long texts would draw most of the mutations.
  report.code.clear();
  for (profile::Process& process : report.processes) {
    for (profile::Kernel& kernel : process.kernels) kernel.graph = kernel.ir = "";
    for (profile::Lane& lane : process.lanes) lane.spans.resize(1);
  }
  report.trials = {{"sm_90", "llvm", 0.5, {{"map", 0.25, 100, ""}, {"sum", 0, 0, "refused"}}}};
  return {saved_profile(), profile::to_json(report), profile::to_json(Report())};
}

Strings profile_words() {
  return {"[]",    "{}",   "null",    "true",     "",        "\"\"",     "1e-300", "999999999",
          "1e19",  "<b>",  "\\u001b", "\\u0000",  "\\n",     "\\u4e2d",  "miss",   "fallback",
          "trace", "gpu",  "range",   "compiled", "library", "copy",     "shape",  "evicted",
          "llvm",  "none", "launch",  "compile",  "sm_90",   "interpret"};
}

// A tape is mostly zeros, so in an input each run of them is one zero and its length.

std::string expanded(std::string_view input) {
  std::string tape;
  for (std::size_t i = 0; i < input.size(); ++i) {
    if (input[i] != '\0' || i + 1 == input.size()) {
      tape += input[i];
    } else {
      tape.append(static_cast<unsigned char>(input[++i]), '\0');
    }
  }
  return tape;
}

std::string squeezed(std::string_view tape) {
  std::string input;
  while (!tape.empty()) {
    const std::size_t zeros =
        std::min({tape.find_first_not_of('\0'), tape.size(), std::size_t{255}});
    input += tape.front();
    if (zeros > 0) input += static_cast<char>(zeros);
    tape.remove_prefix(std::max<std::size_t>(zeros, 1));
  }
  return input;
}

void read_tape(std::string_view input) {
  constexpr std::int64_t kEnd = std::int64_t{1} << 56;
  std::optional<profile::Process> process = profile::tape::read(expanded(input), 1, kEnd);
  if (!process) fail(ErrorKind::Value, "it is not a tape of this build");
  for (const profile::Kernel& kernel : process->kernels) codegen::decode_request(kernel.request);
  // make_report would open the files that it names.
  Report report;
  report.seconds = kEnd / 1e9;
  report.processes.push_back(std::move(*process));
  show(report);
}

Strings tape_seeds() {
  Strings all;
  const profile::tape::Writer writer;
  const auto add = [&] {
    // As a process that is killed leaves it.
    std::string tape = writer.copy();
    std::memset(&tape[offsetof(profile::tape::Header, end)], 0, sizeof(std::int64_t));
    all.push_back(squeezed(tape));
  };
  const auto square = jit([&](const Array& x) {
    add();
    return x * x;
  });
  const Array x = asarray(std::vector{1.0F, 2.0F});
  for (int step = 0; step < 2; ++step) {
    const ProfileRange range("epoch");
    square(x);
  }
  all.push_back(squeezed(writer.copy()));
  return all;
}

}  // namespace

const Target kProfile{"profile", read_profile, profile_seeds, profile_words};
const Target kTape{"tape", read_tape, tape_seeds};

}  // namespace hotfuse::fuzz
