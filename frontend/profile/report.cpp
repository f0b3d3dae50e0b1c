#include "frontend/profile/report.hpp"

#include <sys/stat.h>

#include <set>

#include "codegen/protocol.hpp"
#include "frontend/profile/figures.hpp"
#include "frontend/profile/wording.hpp"
#include "frontend/text/source.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_store.hpp"
#include "support/file.hpp"

namespace hotfuse::profile {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxLineColumns = 200;
constexpr std::size_t kMaxKernelsWithCode = 64;

std::vector<std::string> own_command() {
  const std::string all = read_file("/proc/self/cmdline", kMaxFileBytes).value_or("");
  std::vector<std::string> words;
  for (std::size_t at = 0; at < all.size(); at += words.back().size() + 1) {
    words.emplace_back(all.c_str() + at);
  }
  return words;
}

std::map<std::string, std::set<std::uint32_t>> named_lines(const Profile& profile) {
  std::map<std::string, std::set<std::uint32_t>> files;
  const auto add = [&](const SourceLine& source) {
    if (source.line > 0) files[source.file].insert(source.line);
  };
  for (const Process& process : profile.processes) {
    for (const Series& function : process.functions) add(function.source);
    for (const Cause& cause : process.causes) add(cause.source);
    for (const Kernel& kernel : process.kernels) std::ranges::for_each(kernel.sources, add);
  }
  return files;
}

std::optional<text::Source> as_text(const std::string& file, std::string_view bytes) {
  try {
    return text::Source(file, bytes);
  } catch (const Error&) {
    return {};
  }
}

void add_lines(Report& report) {
  for (const auto& [file, numbers] : named_lines(report)) {
    // A program may have come through a pipe, and opening that again could wait for ever.
    struct stat status{};
    if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    const std::optional<std::string> bytes = read_file(file, kMaxFileBytes);
    const std::optional<text::Source> source = bytes ? as_text(file, *bytes) : std::nullopt;
    if (!source) continue;
    const std::uint32_t last = source->line_of(static_cast<text::Offset>(source->text().size()));
    for (const std::uint32_t number : numbers) {
      if (number > last) break;
      report.lines[{file, number}] = shortened(source->line(number), kMaxLineColumns);
    }
  }
}

/// Nothing for a kernel of another build, whose code this one's compiler would misstate.
std::optional<codegen::Request> request_for_text(const Kernel& kernel) {
  std::optional<codegen::Request> request = codegen::decode_request(kernel.request);
  if (!request || !runtime::kernel_key(*request).hex().starts_with(kernel.id)) return {};
  // hipRTC gives no assembly, so its source stands for it.
  const bool is_hiprtc = !request->toolchain.compiler.path.empty() &&
                         codegen::find_target(request->target).family == codegen::Family::Amd;
  request->output = is_hiprtc ? codegen::Output::Source : codegen::Output::Assembly;
  request->toolchain = {.compiler =
                            is_hiprtc ? codegen::VendorLibrary{} : request->toolchain.compiler};
  return request;
}

}  // namespace

Report make_report(Profile profile) {
  Report report;
  static_cast<Profile&>(report) = std::move(profile);
  report.release = HOTFUSE_VERSION;
  report.source = "-- " + shell_text(report.command.empty() ? own_command() : report.command);
  add_lines(report);
  return report;
}

void add_code(Report& report) {
  std::vector<std::string> ids;
  std::vector<codegen::Request> requests;
  for (const Process& process : report.processes) {
    const auto cost = [](const Kernel& each) {
      return each.compile_seconds + all_runs(each).seconds;
    };
    for (const Kernel* kernel : heaviest_first(process.kernels, cost)) {
      if (ids.size() == kMaxKernelsWithCode) break;
      if (report.code.contains(kernel->id) || std::ranges::count(ids, kernel->id) > 0) continue;
      if (auto request = request_for_text(*kernel)) {
        ids.push_back(kernel->id);
        requests.push_back(std::move(*request));
      }
    }
  }
  std::vector<runtime::CompileResult> results = runtime::compile_all(requests);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (auto* code = std::get_if<codegen::Code>(&results[i])) {
      report.code[ids[i]] = std::move(code->bytes);
    }
  }
}

}  // namespace hotfuse::profile
