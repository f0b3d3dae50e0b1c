// A node with operators, so that rules read as formulas.
#pragma once

#include <array>
#include <numeric>

#include "ir/graph.hpp"

namespace hotfuse::ir {

class Expr {
 public:
  Expr(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  [[nodiscard]] NodeId id() const { return id_; }
  [[nodiscard]] Graph& graph() const { return *graph_; }
  [[nodiscard]] Node node() const { return (*graph_)[id_]; }
  [[nodiscard]] Ints shape() const { return node().shape; }
  [[nodiscard]] Expr operand(std::size_t i) const { return {*graph_, node().operands[i]}; }

  /// An op of this operand alone.
  [[nodiscard]] Expr apply(Op op, Ints attributes = {}) const {
    return {*graph_, graph_->add(op, std::array{id_}, attributes)};
  }
  [[nodiscard]] Expr apply(Op op, Expr other, Ints attributes = {}) const {
    return {*graph_, graph_->add(op, std::array{id_, other.id_}, attributes)};
  }
  [[nodiscard]] Expr cast(DType dtype) const {
    if (dtype == node().dtype) return *this;
    return {*graph_, graph_->add(Op::Cast, std::array{id_}, {}, dtype)};
  }
  /// An array of this dtype and shape that holds `value` everywhere.
  [[nodiscard]] Expr filled(double value) const {
    const DType dtype = node().dtype;
    const Expr constant(*graph_, graph_->add_constant(dtype, bits_from_double(dtype, value)));
    return shape().empty() ? constant : constant.apply(Op::Broadcast, shape());
  }

  /// With axis `from` moved to be axis `to`.
  [[nodiscard]] Expr moved(std::size_t from, std::size_t to) const {
    if (from == to) return *this;
    IntVector axes(shape().size());
    std::iota(axes.begin(), axes.end(), 0);
    axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(from));
    axes.insert(axes.begin() + static_cast<std::ptrdiff_t>(to), static_cast<std::int64_t>(from));
    return apply(Op::Transpose, axes);
  }

  friend Expr matrix_transpose(Expr a) {
    return a.moved(a.shape().size() - 1, a.shape().size() - 2);
  }
  friend Expr operator-(Expr a) { return a.apply(Op::Neg); }
  friend Expr operator+(Expr a, Expr b) { return a.apply(Op::Add, b); }
  friend Expr operator-(Expr a, Expr b) { return a.apply(Op::Sub, b); }
  friend Expr operator*(Expr a, Expr b) { return a.apply(Op::Mul, b); }
  friend Expr operator/(Expr a, Expr b) { return a.apply(Op::Div, b); }
  friend Expr operator+(Expr a, double b) { return a + a.filled(b); }
  friend Expr operator-(Expr a, double b) { return a - a.filled(b); }
  friend Expr operator*(Expr a, double b) { return a * a.filled(b); }
  friend Expr operator-(double a, Expr b) { return b.filled(a) - b; }
  friend Expr operator/(double a, Expr b) { return b.filled(a) / b; }
  friend Expr equal(Expr a, Expr b) { return a.apply(Op::Equal, b); }
  friend Expr select(Expr condition, Expr a, Expr b) {
    return {*a.graph_, a.graph_->add(Op::Select, std::array{condition.id_, a.id_, b.id_})};
  }

 private:
  Graph* graph_;
  NodeId id_;
};

}  // namespace hotfuse::ir
