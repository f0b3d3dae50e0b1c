#include "standins/hip/runtime.hpp"

#include <cstdlib>

#include "standins/hip/release.hpp"

namespace standin::amd {

Runtime& Runtime::get() {
  static auto& runtime = *new Runtime;
  return runtime;
}

int& Runtime::current_device() {
  thread_local int device = 0;
  return device;
}

Stream& Runtime::stream(void* handle) {
  std::shared_ptr<Stream>& own = null_streams[current_device()];
  if (own == nullptr) own = std::make_shared<Stream>(current_device(), Stream::Kind::kLegacy);
  Stream& found = handle == nullptr ? *own : *streams.at(handle);
  machine.check_alive(found.device);
  return found;
}

std::string Runtime::target_id() const {
  const std::string& arch = machine.config.arch;
  const bool has_features = arch == "gfx906" || arch == "gfx908" || arch == "gfx90a" ||
                            arch == "gfx942" || arch == "gfx950";
  return has_features ? arch + ":sramecc+:xnack-" : arch;
}

unsigned Runtime::wave() const { return machine.config.arch.starts_with("gfx1") ? 32 : 64; }

void present_as(int version) {
  constexpr long kLeastOfHip = 10'000'000;
  const char* chosen = std::getenv("STANDIN_DRIVER_VERSION");
  if (chosen != nullptr && std::strtol(chosen, nullptr, 0) >= kLeastOfHip) return;
  Settings settings = Runtime::get().machine.settings();
  settings.driver_version = version;
  Runtime::get().machine.configure(settings);
}

}  // namespace standin::amd
