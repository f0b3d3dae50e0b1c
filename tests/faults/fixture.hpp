// Each test's work is done in child processes, so each of those is a first use of the library.
#pragma once

#include <gmock/gmock.h>

#include "frontend/expect.hpp"
#include "host/binding.hpp"
#include "hotfuse/log.hpp"
#include "runtime/sanitizers.hpp"
#include "support/full_run.hpp"
#include "support/harness.hpp"

namespace hotfuse {

inline void set(const char* option, const std::string& value) {
  binding::check(hotfuse_set_option(option, value.c_str()));
}

inline std::int64_t files_in(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

class FreshProcess : public ::testing::Test {
 protected:
  [[nodiscard]] harness::Outcome outcome_of(const char* compile,
                                            const std::function<void()>& body) const {
    return harness::in_child([&] {
      set("cache_dir", cache_);
      set("compile", compile);
      body();
    });
  }

  void run(const char* compile, const std::function<void()>& body) const {
    EXPECT_EQ(outcome_of(compile, body), harness::kQuietSuccess);
  }

  const harness::TemporaryFolder folder_;
  const std::string cache_ = folder_ / "cache";
};

}  // namespace hotfuse
