// All that a jitted function's plan was traced for, in a form that can be compared and told.
#pragma once

#include "frontend/trace.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/options.hpp"
#include "support/timeline/vocabulary.hpp"

namespace hotfuse::frontend {

struct Signature {
  struct Leaf {
    ArrayType type;
    ir::IntVector strides;  ///< Empty if it is dense.
    bool is_scalar = false;
    std::optional<Device> device;
    std::optional<Bits> static_value;
  };

  std::vector<detail::ArgumentNote> arguments;  ///< Their leaves add up to all.
  std::vector<Leaf> leaves;
  Options options;
  std::uint64_t options_generation = 0;
  std::size_t destinations = 0;  ///< How many of the first leaves are only written.
};

/// The first thing in which one signature differs from another, and how many more do.
struct Difference {
  timeline::Reason reason = timeline::Reason::First;
  std::optional<std::size_t> argument;
  std::optional<std::size_t> leaf;  ///< Among the call's.
  std::string option;
  /// What follows the name of the thing in a sentence, such as "was 1, and is now 2".
  std::string change;
  std::size_t others = 0;
};

/// Nothing if they are the same.
std::optional<Difference> compare(const Signature& earlier, const Signature& now);

}  // namespace hotfuse::frontend
