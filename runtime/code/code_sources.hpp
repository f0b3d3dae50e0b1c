// Code that is in neither memory nor a bundle: from the caches, else from the compiler.
#pragma once

#include <functional>

#include "cache/store.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_key.hpp"

namespace hotfuse::runtime {

/// The caches and the compiler, as the options and the environment name them when this is made.
struct CodeSources {
  cache::Store store{options()};
  WorkerCommand compiler = compiler_command();
};

/// How far a thread goes for code.
struct Search {
  bool compiles = false;
  /// Only on one of the library's own threads, for which the host has nothing to say. That thread
  /// looks a second time, since another process may have compiled the kernel meanwhile.
  const CodeSources* background = nullptr;
  /// Whether a miss leaves a note (miss_causes.hpp). Code for a bundle belongs to no call.
  bool leaves_notes = true;
};

/// Calls `take` with the number and the code of each of `wanted` that a cache has. If the search
/// compiles, it then does so with the compiler's result for each of the rest, and stores their
/// code.
void fetch_code(std::span<const Wanted> wanted, const Search& search,
                const std::function<void(std::size_t, const CompileResult&)>& take);

}  // namespace hotfuse::runtime
