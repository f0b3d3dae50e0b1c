// The back end that writes C++ for NVRTC and hipRTC.
#pragma once

#include <functional>
#include <string>

#include "codegen/emitter.hpp"
#include "codegen/target.hpp"

namespace hotfuse::codegen {

/// The whole source of the one function that `emit` emits, for a GPU. It must be compiled without
/// contraction, and with correctly rounded division and square root.
std::string emit_source(const Target& target, const std::function<void(Emitter&)>& emit);

}  // namespace hotfuse::codegen
