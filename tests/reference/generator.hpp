// A program grows by steps, each of which takes a recent value and makes another. The steps are in
// three files: random_ops.cpp has single ops, random_control.cpp those that hold other steps, and
// random_layers.cpp those of a network.
#pragma once

#include "ir/expr.hpp"
#include "reference/dice.hpp"
#include "reference/random_graph.hpp"

namespace hotfuse::reference {

class Generator : Dice {
 public:
  Generator(std::uint64_t seed, Flavour flavour) : Dice(seed), flavour_(flavour) {}

  Case run() &&;

 private:
  using Expr = ir::Expr;
  using Ints = ir::Ints;
  using IntVector = ir::IntVector;
  using Op = ir::Op;

  /// In elements that the reference computes, before derivatives.
  static constexpr std::int64_t kMostWork = 250'000;
  static constexpr std::int64_t kLargestWeight = 250'000;

  // random_graph.cpp
  DType random_dtype();
  std::int64_t random_extent(std::int64_t most);
  IntVector random_shape();
  /// Two beginnings that the planner treats apart, and that random shapes are too small for.
  Expr library_product();
  Expr many_short_rows();
  Bits random_value(DType dtype, bool is_wild, double scale = 2);
  Expr input(DType dtype, Ints shape, double scale = 2);
  Expr operand();
  /// Something of this dtype and shape: if it can be, an earlier value, through a view.
  Expr partner(DType dtype, Ints shape);
  Expr step(Expr x);
  /// Takes up to `count` steps, and returns the last value.
  Expr steps(std::int64_t count);
  /// Charges the nodes that are new to `work_`.
  void count_work();

  // random_ops.cpp
  Expr any_op(Expr x);
  Expr elementwise(Expr x);
  Expr reshape(Expr x);
  Expr transpose(Expr x);
  Expr broadcast(Expr x);
  IntVector random_ranges(Ints shape);
  Expr concat(Expr x, std::size_t axis);
  Expr update(Expr x);
  Expr reduce(Expr x);
  Expr matmul(Expr x);
  /// Values from `low` to `high`, which are often computed.
  Expr integers(Ints shape, std::int64_t low, std::int64_t high);
  Expr index_rows(Expr x, std::size_t axis);

  // random_control.cpp
  class Inside;
  Expr control(Expr x);
  /// How often a body may be run on `x`.
  [[nodiscard]] std::int64_t affordable_rounds(Expr x) const;
  /// Something of the type of `like` that depends on `x`.
  Expr fitted(Expr x, Expr like);
  /// Rows of `table` that depend on a round or a lane, as an embedding's do.
  Expr looked_up(Expr table, Expr number);
  Expr loop(Expr x);
  Expr mapped(Expr x);
  Expr derivative(Expr x);
  /// Derivatives of `result` by the float inputs, or those inputs after a step down its gradient.
  ir::NodeVector train(Expr result);

  // random_layers.cpp
  static bool has_rows(Expr x) { return !x.shape().empty() && is_float(x.node().dtype); }
  Expr batch();
  std::int64_t random_width();
  Expr layer(Expr x);
  Expr weight(DType dtype, std::int64_t rows, std::int64_t columns);
  Expr dense(Expr x, std::int64_t width);
  Expr activation(Expr x);
  Expr normalised(Expr x, std::int64_t axis);
  Expr epoch(Expr x);

  Flavour flavour_;
  bool has_layers_ = false;   ///< Whether most steps keep the leading axes, as rows.
  bool has_control_ = false;  ///< Whether steps may hold others.
  bool is_coarse_ = false;    ///< Whether floats have few bits, so that their sums are exact.
  std::int64_t most_elements_ = 0;
  int depth_ = 0;            ///< Of steps inside steps.
  std::int64_t rounds_ = 1;  ///< How often a new node will be computed.
  std::int64_t work_ = 0;
  std::size_t counted_ = 0;
  Case case_;
  ir::Graph& graph_ = case_.graph;
  ir::NodeVector pool_;  ///< What later steps may use.
};

/// While one lives, steps belong to a body that runs `rounds` times and is `given` some values.
class Generator::Inside {
 public:
  Inside(Generator& generator, std::int64_t rounds, ir::Nodes given);
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside();

 private:
  Generator& generator_;
  ir::NodeVector outer_pool_;
  std::int64_t outer_rounds_;
};

}  // namespace hotfuse::reference
