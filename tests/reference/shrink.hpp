// From a case that fails to a small one that still does.
#pragma once

#include <functional>

#include "reference/case.hpp"

namespace hotfuse::reference {

/// Drops outputs, layouts and nodes, those in loops' bodies too, for as long as the case `fails`.
/// Shapes stay as they are. Each case that `fails` is given has its expected outputs.
Case shrink(const Case& test, const std::function<bool(const Case&)>& fails);

}  // namespace hotfuse::reference
