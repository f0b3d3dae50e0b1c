// The derivative of each op. autodiff.cpp walks the graph and applies these.
#pragma once

#include <optional>

#include "ir/expr.hpp"

namespace hotfuse::ir {

/// A tangent or a cotangent for each of some nodes. A missing one is zero.
using Derivatives = std::vector<std::optional<Expr>>;

/// Whether a change in a float operand of `op` can change its result smoothly.
bool is_differentiable(Op op);

/// The tangent of `result`, from those of its operands. A missing tangent is zero.
std::optional<Expr> push_tangent(Expr result, std::span<const std::optional<Expr>> tangents);

/// For each operand of `result` that is `wanted`, its share of the result's cotangent.
Derivatives pull_cotangent(Expr result, Expr cotangent, const Flags& wanted);

}  // namespace hotfuse::ir
