// The settings, counters and warnings of the whole process.
#include "frontend/c/boundary.hpp"
#include "hotfuse/compile.hpp"
#include "hotfuse/log.hpp"
#include "hotfuse/stats.hpp"
#include "support/named_options.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::c {
extern "C" {

HOTFUSE_C_API const char* hotfuse_version() { return HOTFUSE_VERSION; }

HOTFUSE_C_API hotfuse_status hotfuse_set_option(const char* name, const char* text) {
  return guard(__func__, [&] {
    required(name, "name");
    set_option(name, required(text, "text"));
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_get_option(const char* name, const char** text) {
  return give_text(__func__, text, [&] { return get_option(required(name, "name")); });
}

HOTFUSE_C_API hotfuse_status hotfuse_get_stats(hotfuse_stats* stats) {
  return guard(__func__, [&] {
    const Stats now = hotfuse::stats();
    write_struct(stats,
                 {.traces = now.traces,
                  .compiles = now.compiles,
                  .cache_hits = now.cache_hits,
                  .cache_misses = now.cache_misses,
                  .launches = now.launches,
                  .interpreted_launches = now.interpreted_launches,
                  .allocations = now.allocations},
                 "stats");
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_wait_for_compiles() {
  return guard(__func__, wait_for_compiles);
}

HOTFUSE_C_API hotfuse_status hotfuse_profile_range_begin(const char* name, uint64_t* range) {
  return guard(__func__, [&] {
    required(name, "name");
    *required(range, "range") = timeline::begin_range(timeline::named(name));
  });
}

HOTFUSE_C_API void hotfuse_profile_range_end(uint64_t range) { timeline::end_range(range); }

HOTFUSE_C_API hotfuse_status hotfuse_set_log_callback(hotfuse_log_callback callback,
                                                      hotfuse_release_callback release,
                                                      void* context) {
  return guard(__func__, [&] {
    const auto owner = std::make_shared<Context>(release, context);
    const auto forward = [callback, owner](std::string_view message) {
      callback(owner->pointer(), std::string(message).c_str());
    };
    set_log_callback(callback != nullptr ? LogCallback(forward) : nullptr);
    owner->accept();
  });
}

}  // extern "C"
}  // namespace hotfuse::c
