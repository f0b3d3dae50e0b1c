// jit, for functions on values.
#pragma once

#include "frontend/c/boundary.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/plan_key.hpp"

namespace hotfuse::c {

struct Shortcuts;

/// The body of the function that the built-in `jit` returns.
struct Jitted {
  Value operator()(text::Call& call) const;

  Value function;
  std::vector<std::size_t> static_argnums;
  std::vector<std::string> argnames;  ///< Of the first positional arguments, for reports.
  std::shared_ptr<detail::JitCache> calls;
  std::shared_ptr<detail::JitCache> runs;  ///< For `hotfuse_run`, to which nothing is donated.
  std::shared_ptr<Shortcuts> shortcuts;    ///< To the plans in `runs`.
  std::int64_t variant = 0;                ///< Tells it from the other functions that share `runs`.
  std::vector<detail::ArgumentNote> constants = {};  ///< What the host has fixed in `function`.
};

/// Null unless the built-in `jit` made `value`.
const Jitted* as_jitted(const Value& value);

Value make_jitted(text::Call& call);
Value make_traced(text::Call& call);

/// The same tree, holding no arrays.
Value hollow(const Value& tree);

}  // namespace hotfuse::c
