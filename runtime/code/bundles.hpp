// The bundles that kernels are taken from: those that the program has loaded, and then those that
// the options name. A bundle that cannot be used costs one warning, and is a miss.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "codegen/request.hpp"

namespace hotfuse::runtime {

class CodeBundle;

/// It serves for as long as something else keeps it alive.
void use_bundle(const std::shared_ptr<const CodeBundle>& bundle);

/// How often that has been called. A kernel that missed before it rose may now be found.
std::uint64_t bundles_loaded();

/// Reads and checks that one kernel, and no other.
std::optional<codegen::Code> find_in_bundles(const codegen::Request& request);

/// For the error about a kernel that was not found: what each bundle has, or why it is not used.
/// One or more clauses with semicolons between, and no full stop.
std::string describe_bundles(const codegen::Request& request);

/// As `find_target`, but "host" is, of the targets that run here, the one that the most bundles
/// have, and of these the best.
const codegen::Target& target_with_bundles(std::string_view name);

}  // namespace hotfuse::runtime
