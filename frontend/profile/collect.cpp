#include "frontend/profile/collect.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "frontend/profile/figures.hpp"
#include "frontend/profile/tape_reader.hpp"
#include "frontend/profile/tape_writer.hpp"
#include "runtime/gpu/devices.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::profile {
namespace {

Profile profile_of(std::vector<Process> processes, std::int64_t begin, std::int64_t end) {
  std::erase_if(processes, [](const Process& each) { return each.lanes.empty(); });
  std::ranges::sort(processes, std::greater{}, seconds_on_all_threads);
  return {.seconds = static_cast<double>(end - begin) / 1e9, .processes = std::move(processes)};
}

}  // namespace

Recorder::Recorder() : writer_(std::make_unique<tape::Writer>()) {}

Recorder::~Recorder() = default;

void Recorder::stop() {
  runtime::gpu::finish_timing();
  writer_->stop();
}

std::int64_t Recorder::begin() const { return writer_->begin(); }

Profile Recorder::profile() const {
  runtime::gpu::finish_timing();
  const std::string bytes = writer_->copy();
  tape::Header header;
  std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
  std::vector<Process> processes;
  if (auto process = tape::read(bytes, header.begin, header.end)) {
    processes.push_back(std::move(*process));
  }
  return profile_of(std::move(processes), header.begin, header.end);
}

Profile read_folder(const std::string& folder, std::int64_t begin, std::int64_t end,
                    const CloseWatch::Moments& closed) {
  std::vector<Process> processes;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::optional<std::string> bytes = read_file(entry.path(), tape::kMaxBytes);
    if (!bytes) {
      fail(ErrorKind::Io, "profile: cannot read {}: {}", entry.path().string(), errno_text(errno));
    }
    // Its process was killed as it began, or found the disk full.
    if (bytes->find_first_not_of('\0') == std::string::npos) continue;
    const auto last = closed.find(entry.path().filename());
    std::optional<Process> process =
        tape::read(*bytes, begin, end, last == closed.end() ? end : last->second);
    if (!process) {
      fail(ErrorKind::Value,
           "profile: the command uses another version of Hotfuse; run the hotfuse that came with "
           "it");
    }
    processes.push_back(std::move(*process));
  }
  if (error) fail(ErrorKind::Io, "profile: cannot read {}: {}", folder, error.message());
  return profile_of(std::move(processes), begin, end);
}

}  // namespace hotfuse::profile
