#include "standins/common/machine.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <sstream>

namespace standin {
namespace {

constexpr size_t kLogLimit = 1'000'000;
constexpr int kDeinitialized = 4;

// For the handlers of exit and fork. There is one machine in each library.
Machine* instance = nullptr;
std::atomic<bool> is_shut_down = false;

template <class T>
void read_number(const char* variable, T& value) {
  if (const char* text = std::getenv(variable)) {
    value = static_cast<T>(std::strtoull(text, nullptr, 0));
  }
}

std::vector<Injection> parse_injections(std::string text) {
  std::ranges::replace(text, ':', ' ');
  std::vector<Injection> injections;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    Injection& injection = injections.emplace_back();
    std::istringstream fields(item);
    fields >> injection.call;
    for (int* field : {&injection.code, &injection.skip, &injection.times}) {
      if (int value = 0; fields >> value) *field = value;
    }
  }
  return injections;
}

bool is_sticky(int code) {
  return code == 226 || code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719) ||
         code == 721 || code == 810 || code == 911;
}

void write_stats() {
  const char* path = std::getenv("STANDIN_STATS");
  const Stats stats = instance->stats();
  if (path == nullptr || stats.kernels + stats.gemms + stats.waits + stats.violations == 0) return;
  std::FILE* file = std::fopen(path, "ae");
  if (file == nullptr) return;
  fmt::print(file,
             R"({{"kernels": {}, "gemms": {}, "instructions": {}, "bytes_read": {}, )"
             R"("bytes_written": {}, "accesses": {}, "uncoalesced": {}, "bytes_to_device": {}, )"
             R"("bytes_to_host": {}, "bytes_on_device": {}, "pageable_copies": {}, "waits": {}, )"
             R"("violations": {}, "compilations": {}, "bytes_moved": {}}})"
             "\n",
             stats.kernels, stats.gemms, stats.instructions, stats.bytes_read, stats.bytes_written,
             stats.accesses, stats.uncoalesced, stats.bytes_to_device, stats.bytes_to_host,
             stats.bytes_on_device, stats.pageable_copies, stats.waits, stats.violations,
             stats.compilations, stats.bytes_moved);
  std::fclose(file);
}

}  // namespace

Machine::Machine(const Vendor& vendor) : memory(vendor.first_address) {
  const char* arch = std::getenv("STANDIN_ARCH");
  const bool ours = arch != nullptr && std::string_view(arch).starts_with(vendor.arch_prefix);
  config.arch = ours ? arch : vendor.arch;
  config.driver_version = vendor.driver_version;
  read_number("STANDIN_DRIVER_VERSION", config.driver_version);
  read_number("STANDIN_DEVICES", config.devices);
  read_number("STANDIN_MEMORY", config.memory);
  read_number("STANDIN_SEED", config.seed);
  read_number("STANDIN_QUIET", config.quiet);
  random.seed(config.seed);
  if (const char* text = std::getenv("STANDIN_FAIL")) injections_ = parse_injections(text);
  if (const char* path = std::getenv("STANDIN_LOG")) log_file_ = std::fopen(path, "ae");

  instance = this;
  std::atexit(write_stats);
  // The thread that held the lock may not exist in the child, which must still get its errors.
  pthread_atfork(nullptr, nullptr, [] { new (&instance->mutex_) std::recursive_mutex; });
}

void Machine::enter(std::string_view name) {
  ++calls_[name];
  if (log_.size() < kLogLimit) log_.push_back(name);
  if (log_file_ != nullptr) {
    fmt::print(log_file_, "{}\n", name);
    std::fflush(log_file_);
  }
  for (Injection& injection : injections_) {
    if (injection.call != name || injection.times == 0) continue;
    if (injection.skip > 0) {
      --injection.skip;
      continue;
    }
    if (injection.times > 0) --injection.times;
    for (int device = 0; is_sticky(injection.code) && device < config.devices; ++device) {
      sticky_.emplace(device, injection.code);
    }
    answer(injection.code);
  }
}

int Machine::report(std::string_view name, const Failure& failure) {
  if (!failure.why.empty()) {
    ++counts.violations;
    last_violation_ = fmt::format("{}: {}", name, failure.why);
    if (!config.quiet) fmt::print(stderr, "stand-in: {}\n", last_violation_);
  }
  return failure.code;
}

void Machine::initialize() {
  if (config.devices <= 0) answer(kNoDevice);
  if (initialized_in_ == 0) {
    initialized_in_ = getpid();
    std::atexit([] { is_shut_down = true; });
  }
  check_initialized();
}

void Machine::check_initialized() const {
  if (initialized_in_ == 0) refuse(kNotInitialized, "the driver is not initialised");
  if (initialized_in_ != getpid()) refuse(kNotInitialized, "called in a forked child");
  if (is_shut_down) refuse(kDeinitialized, "called after the driver's exit handler");
}

void Machine::check_device(int device) const {
  if (device < 0 || device >= config.devices) refuse(kInvalidDevice, "no device {}", device);
}

void Machine::check_alive(int device) const {
  if (const auto found = sticky_.find(device); found != sticky_.end()) answer(found->second);
}

void Machine::enqueue(Stream& stream, Work work) {
  streams.enqueue(stream, [this, device = stream.device, work = std::move(work)] {
    if (sticky_.contains(device)) return;
    try {
      work();
    } catch (const Failure& failure) {
      sticky_[device] = report("device fault", failure);
    }
  });
}

void Machine::synchronize(const Mark& mark) {
  ++counts.waits;
  streams.run_until(mark);
  if (mark.stream != nullptr) check_alive(mark.stream->device);
}

void Machine::synchronize(int device) {
  ++counts.waits;
  streams.run_device(device);
  check_alive(device);
}

Work Machine::copy(Direction direction, uint64_t to, uint64_t from, uint64_t size) {
  if (size == 0) return [] {};
  // Whether the driver knows the block, which it then looks up again when the copy runs.
  const auto check = [&](uint64_t address, bool on_host) {
    if (address == 0) refuse(kInvalidValue, "an address is null");
    if (on_host && memory.find(address) == nullptr) {
      if (address >> 47 != 0) refuse(kInvalidValue, "{:#x} is not a host address", address);
      return false;
    }
    if (memory.holding(address, size, kInvalidValue).pinned != on_host) {
      refuse(kInvalidValue, "{:#x} is not a {} address", address, on_host ? "host" : "device");
    }
    return true;
  };
  const bool to_known = check(to, direction == Direction::kToHost);
  const bool from_known = check(from, direction == Direction::kToDevice);
  if (to < from + size && from < to + size) refuse(kInvalidValue, "the ranges overlap");

  std::shared_ptr<const std::string> staged;
  if (!from_known) staged = std::make_shared<std::string>(reinterpret_cast<char*>(from), size);
  return [=, this] {
    const auto resolve = [&](uint64_t address) -> void* {
      return memory.holding(address, size, kIllegalAddress).at(address);
    };
    std::memcpy(to_known ? resolve(to) : reinterpret_cast<void*>(to),
                from_known ? resolve(from) : staged->data(), size);
    if (!to_known || !from_known) ++counts.pageable_copies;
    if (direction == Direction::kToDevice) counts.bytes_to_device += size;
    if (direction == Direction::kToHost) counts.bytes_to_host += size;
    if (direction == Direction::kOnDevice) counts.bytes_on_device += size;
  };
}

Work Machine::fill(uint64_t address, uint32_t value, unsigned width, uint64_t count) {
  if (count == 0) return [] {};
  if (address % width != 0) refuse(kInvalidValue, "{:#x} is misaligned", address);
  memory.holding(address, count * width, kInvalidValue);
  return [=, this] {
    std::byte* bytes = memory.holding(address, count * width, kIllegalAddress).at(address);
    for (uint64_t i = 0; i < count; ++i) std::memcpy(bytes + i * width, &value, width);
  };
}

std::vector<uint32_t> Machine::shuffled(uint32_t count) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

Settings Machine::settings() {
  const std::lock_guard lock(mutex_);
  return config;
}

void Machine::configure(const Settings& settings) {
  const std::lock_guard lock(mutex_);
  config = settings;
  random.seed(config.seed);
}

void Machine::inject(const Injection& injection) {
  const std::lock_guard lock(mutex_);
  injections_.push_back(injection);
}

void Machine::heal() {
  const std::lock_guard lock(mutex_);
  for (const auto& [device, code] : std::map(sticky_)) streams.run_device(device);
  injections_.clear();
  sticky_.clear();
}

Stats Machine::stats() {
  const std::lock_guard lock(mutex_);
  return counts;
}

uint64_t Machine::calls(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = calls_.find(name);
  return found == calls_.end() ? 0 : found->second;
}

std::vector<std::string> Machine::log() {
  const std::lock_guard lock(mutex_);
  return {log_.begin(), log_.end()};
}

void Machine::clear() {
  const std::lock_guard lock(mutex_);
  counts = {};
  calls_.clear();
  log_.clear();
  last_violation_.clear();
}

std::string Machine::last_violation() {
  const std::lock_guard lock(mutex_);
  return last_violation_;
}

uint64_t Machine::allocated_bytes(int device) {
  const std::lock_guard lock(mutex_);
  return memory.allocated(device);
}

uint64_t Machine::pinned_bytes() {
  const std::lock_guard lock(mutex_);
  return memory.pinned();
}

uint64_t Machine::pending() {
  const std::lock_guard lock(mutex_);
  return streams.pending();
}

}  // namespace standin
