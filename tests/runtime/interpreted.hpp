#pragma once

#include "hotfuse/options.hpp"
#include "runtime/code/kernel_store.hpp"

namespace hotfuse::runtime {

/// In its scope, a new plan interprets each kernel that no older plan is using.
class Interpreted {
 public:
  Interpreted() {
    Options chosen = before_;
    chosen.compile = CompileMode::Off;
    chosen.cache_size = 0;
    set_options(chosen);
    release_unused_kernels();
  }
  Interpreted(const Interpreted&) = delete;
  Interpreted& operator=(const Interpreted&) = delete;
  ~Interpreted() { set_options(before_); }

 private:
  Options before_ = options();
};

}  // namespace hotfuse::runtime
