// Where a call runs. An array is on a GPU, or was put on the CPU by `to_device`, or is host memory
// that goes wherever it is needed: a number, borrowed memory, or made while the default was the
// CPU.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "frontend/trace.hpp"

namespace hotfuse::frontend {

/// Collects the inputs of a call, in order.
struct Placement {
  /// Throws if `x` is on one GPU and an earlier input on another.
  void add(std::string_view operation, const Array& x);

  /// Where the call runs. One that gives only numbers stays on the CPU if its inputs let it.
  [[nodiscard]] Device choose(std::span<const ArrayType> outputs) const;

  /// The GPU of any input, else the CPU if an input was put there, else nothing.
  std::optional<Device> device;
  std::vector<bool> on_host;
};

/// `x`, which has elements, in host memory. From a GPU it is a copy with the same strides.
Array on_host(const Array& x);

/// A new array that was filled on the host, moved to `device` or else to the default one. Inside a
/// trace it stays, since only the call will know its device.
Array placed(const Array& x, std::optional<Device> device = {});

}  // namespace hotfuse::frontend
