// One variable of the environment, as NAME=VALUE. It is parsed, and never takes effect.
#include <unistd.h>

#include <array>
#include <memory>
#include <utility>

#include "codegen/target.hpp"
#include "fuzz/targets/target.hpp"
#include "hotfuse/device.hpp"
#include "support/options.hpp"
#include "support/redis_address.hpp"

namespace hotfuse::fuzz {
namespace {

Options options_with_only(std::string variable) {
  std::array<char*, 2> only{variable.data(), nullptr};
  const std::shared_ptr<void> restore(
      nullptr, [real = std::exchange(environ, only.data())](void*) { environ = real; });
  return options_from_environment();
}

void read(std::string_view input) {
  const Options read = options_with_only(std::string(input));
  codegen::find_target(read.cpu_target);
  surely([&] {
    require(read.threads >= 0 && read.threads <= kMaxThreads, "the threads are in range");
    require(read.device == "auto" || to_string(Device(read.device)) == read.device,
            "a device has one name");
    if (read.cache_size < 1024) {
      require(parse_size(format_size(read.cache_size), "size") == read.cache_size,
              "a size is read as it is shown");
    }
    if (read.remote_cache.empty()) return;
    const RedisAddress address = parse_redis_address(read.remote_cache, "address");
    const RedisAddress shown = parse_redis_address(
        address.shown() + "?timeout=" + format_duration(address.timeout), "shown");
    require(shown.host == address.host && shown.port == address.port &&
                shown.database == address.database && shown.timeout == address.timeout &&
                shown.user.empty() && shown.password.empty(),
            "an address is shown as the same server, with no credentials");
  });
}

Strings seeds() {
  return {"HOTFUSE_CACHE_SIZE=1.5 GiB",
          "HOTFUSE_CACHE_SIZE=512",
          "HOTFUSE_GPU_MEMORY=2g",
          "HOTFUSE_CACHE_DIR=~/cache",
          "HOTFUSE_THREADS= 16",
          "HOTFUSE_FUSION=Off",
          "HOTFUSE_COMPILE=wait",
          "HOTFUSE_GPU_COMPILER=vendor",
          "HOTFUSE_CPU_TARGET=x86-64-v3",
          "HOTFUSE_DEVICE=cuda:1",
          "HOTFUSE_BUNDLE=a.hfb::/b.hfb",
          "HOTFUSE_REMOTE_CACHE=redis://cache.invalid",
          "HOTFUSE_REMOTE_CACHE=redis://user:p%40ss@[::1]:7000/2?read_only=1&wait=0",
          "HOTFUSE_REMOTE_CACHE=redis://:secret@cache.invalid:1/0?expire=30d&timeout=200ms"};
}

Strings words() {
  return {"", "auto", "hip", "host", "SM_90", "gfx906", "1e3", "0.5", "8388607t", "%", "@", "[]"};
}

}  // namespace

const Target kSettings{"settings", read, seeds, words};

}  // namespace hotfuse::fuzz
