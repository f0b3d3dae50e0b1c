// What a background compile needs from the environment, which its own thread must not read.
#pragma once

#include "cache/store.hpp"
#include "runtime/compiler.hpp"

namespace hotfuse::runtime {

/// The caches and the compiler, as the options and the environment name them when this is made.
struct CodeSources {
  cache::Store store{options()};
  WorkerCommand compiler = compiler_command();
};

}  // namespace hotfuse::runtime
