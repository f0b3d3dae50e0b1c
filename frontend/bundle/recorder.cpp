#include "frontend/bundle/recorder.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "frontend/bundle/stored.hpp"
#include "frontend/files/atomic_file.hpp"
#include "frontend/record.hpp"
#include "ir/simplify.hpp"
#include "runtime/code/bundled_code.hpp"
#include "support/error.hpp"
#include "support/options.hpp"
#include "support/process.hpp"

namespace hotfuse::bundle {
namespace {

using frontend::Record;

struct Listeners {
  Listeners() {
    if (const char* value = secure_getenv(kRecordVariable)) folder = value;
  }

  std::string folder;
  ForkSafeMutex mutex;
  std::vector<std::set<std::string>*> sets;
};

bool is_number(const Array& x) { return Record::of(x)->kind == Record::Kind::Scalar; }

/// In a call on the CPU, an array that the library made would be on the GPU, and the caller's own
/// memory could be in either place.
Place place_of(const Record& record, bool runs_on_gpu) {
  if (record.is_on_gpu()) return Place::Device;
  if (runs_on_gpu || record.kind == Record::Kind::Scalar) return Place::Host;
  return record.tensor.storage.is_borrowed() ? Place::Either : Place::Device;
}

void save(const std::string& folder, const std::string& call) {
  const std::string path = fmt::format("{}/{}.hfb", folder, digest(call).hex());
  // A process may outlive the command that was recorded, and so the folder.
  if (access(path.c_str(), F_OK) == 0 || (access(folder.c_str(), F_OK) != 0 && errno == ENOENT)) {
    return;
  }
  const std::string file = cache::pack_bundle(
      {{std::string(runtime::kDialectPart), runtime::kernel_dialect()}, {call_part(call), call}});
  frontend::replace_file(path, {file}, "precompile: cannot record a graph in " + folder);
}

}  // namespace

bool is_recording() {
  auto& listeners = process_wide<Listeners>();
  const std::lock_guard lock(listeners.mutex);
  return !listeners.folder.empty() || !listeners.sets.empty();
}

void record_call(const ir::Graph& graph, std::span<const ir::InputLayout> layouts,
                 std::span<const Array> inputs, std::span<const frontend::ArrayType> outputs) {
  const auto is_on_gpu = [](const Array& x) { return Record::of(x)->is_on_gpu(); };
  const bool runs_on_gpu = std::ranges::any_of(inputs, is_on_gpu);
  Call call{.settings = Settings::current(),
            .graph = ir::simplify(graph),
            .layouts = {layouts.begin(), layouts.end()},
            .stays_on_cpu = std::ranges::all_of(inputs, is_number) &&
                            std::ranges::all_of(outputs, &frontend::ArrayType::weak)};
  for (const Array& input : inputs)
    call.places.push_back(place_of(*Record::of(input), runs_on_gpu));
  const std::string packed = pack(call);

  auto& listeners = process_wide<Listeners>();
  if (!listeners.folder.empty()) save(listeners.folder, packed);
  const std::lock_guard lock(listeners.mutex);
  for (std::set<std::string>* calls : listeners.sets) calls->insert(packed);
}

Recorder::Recorder() {
  auto& listeners = process_wide<Listeners>();
  const std::lock_guard lock(listeners.mutex);
  listeners.sets.push_back(&calls_);
  detail::options_generation.fetch_add(1, std::memory_order_release);
}

Recorder::~Recorder() {
  auto& listeners = process_wide<Listeners>();
  const std::lock_guard lock(listeners.mutex);
  std::erase(listeners.sets, &calls_);
}

std::set<std::string> Recorder::take() {
  const std::lock_guard lock(process_wide<Listeners>().mutex);
  return std::exchange(calls_, {});
}

}  // namespace hotfuse::bundle
