#include "reference/random_graph.hpp"

#include <algorithm>
#include <cmath>

#include "reference/generator.hpp"
#include "reference/random_layouts.hpp"

namespace hotfuse::reference {

using ir::Expr;

Case Generator::run() && {
  const bool is_mixed = flavour_ == Flavour::Mixed;
  has_layers_ = is_mixed && chance(45);
  has_control_ = is_mixed && chance(55);
  is_coarse_ = flavour_ != Flavour::Smooth && chance(35);
  most_elements_ = has_control_ ? pick({20, 100, 100, 1000, 1000, 5000})
                                : pick({100, 100, 100, 3000, 3000, 3000, 50'000});
  if (flavour_ == Flavour::Smooth) most_elements_ = 60;
  if (has_layers_) {
    pool_.push_back(batch().id());
    if (has_control_ && chance(50)) pool_.push_back(loop(operand()).id());
  } else if (is_mixed && chance(11)) {
    most_elements_ = 30'000;
    pool_.push_back((chance(60) ? library_product() : many_short_rows()).id());
  } else {
    const DType dtype = random_dtype();
    pool_.push_back(input(dtype, random_shape()).id());
  }

  const bool is_short = flavour_ == Flavour::Smooth || has_control_ || has_layers_;
  const Expr last = steps(between(2, is_short ? 8 : 20));
  ir::NodeVector outputs;
  if (is_mixed && is_float(last.node().dtype) && chance(has_layers_ ? 55 : 30)) {
    outputs = train(last);
  }
  if (outputs.empty() || chance(30)) outputs.push_back(last.id());
  for (int more = pick({0, 0, 1, 2, 3}); more > 0; --more) outputs.push_back(pick(pool_));
  for (const ir::NodeId id : outputs) graph_.add_output(id);
  return is_mixed && chance(20) ? with_destinations(*this, case_) : std::move(case_);
}

DType Generator::random_dtype() {
  if (flavour_ == Flavour::Smooth) return DType::Float64;
  if (chance(60)) return pick({DType::Float32, DType::Float32, DType::Float32, DType::Int32});
  return static_cast<DType>(below(kDTypeCount));
}

std::int64_t Generator::random_extent(std::int64_t most) {
  if (flavour_ != Flavour::Smooth && chance(1)) return 0;
  const std::int64_t extent =
      chance(25) ? between(1, most) : pick({1, 2, 2, 3, 4, 4, 6, 8, 12, 16, 17, 32, 33, 70, 130});
  return std::min(extent, most);
}

ir::IntVector Generator::random_shape() {
  IntVector shape;
  std::int64_t room = most_elements_;
  for (int rank = pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}); rank > 0; --rank) {
    shape.push_back(rank == 1 && chance(50) ? between((room + 1) / 2, room) : random_extent(room));
    room /= std::max<std::int64_t>(shape.back(), 1);
  }
  shuffle(shape);
  return shape;
}

Expr Generator::library_product() {
  constexpr std::int64_t kLibraryWidth = 160;
  IntVector extents(3);
  for (std::int64_t& extent : extents) extent = kLibraryWidth + between(0, 9);
  const DType dtype = pick({DType::Float32, DType::Float64});
  const bool is_batched = chance(15);
  const auto factor = [&](std::int64_t rows, std::int64_t columns) {
    const bool is_transposed = chance(40);
    IntVector shape = is_transposed ? IntVector{columns, rows} : IntVector{rows, columns};
    if (is_batched) shape.insert(shape.begin(), 2);
    Expr stored = pool_.empty() || chance(70) ? input(dtype, shape, 0.25) : partner(dtype, shape);
    pool_.push_back(stored.id());
    if (chance(20)) stored = activation(stored);
    return is_transposed ? matrix_transpose(stored) : stored;
  };
  const Expr left = factor(extents[0], extents[1]);
  const Expr product = left.apply(Op::Matmul, factor(extents[1], extents[2]));
  // It would use up the work of the steps that follow.
  counted_ = graph_.size();
  if (chance(70)) pool_.clear();
  return product;
}

Expr Generator::many_short_rows() {
  const DType dtype = random_dtype();
  const std::int64_t width = between(2, 33);
  const Expr x = input(dtype, std::array{between(16'400, 24'000) / width + 1, width});
  return x.apply(dtype == DType::Bool ? Op::Xor : Op::Add,
                 input(dtype, std::array{width}).apply(Op::Broadcast, x.shape()));
}

Bits Generator::random_value(DType dtype, bool is_wild, double scale) {
  if (flavour_ == Flavour::Smooth) return bits_from_double(dtype, 1.5 * real());
  if (dtype == DType::Bool) return below(2);
  if (!is_float(dtype)) {
    return bits_from_int(dtype, is_wild ? static_cast<std::int64_t>(any()) : between(-9, 9));
  }
  if (is_wild && chance(20)) {
    return bits_from_double(dtype,
                            pick({0.0, -0.0, HUGE_VAL, -HUGE_VAL, std::nan(""), 1e-40, 3e9}));
  }
  const double fraction =
      is_coarse_ || chance(15) ? static_cast<double>(between(-2, 2)) / 2 : real();
  return bits_from_double(dtype, scale * fraction);
}

Expr Generator::input(DType dtype, Ints shape, double scale) {
  const bool is_wild = chance(has_layers_ ? 1 : 7);
  Values& values = case_.inputs.emplace_back(static_cast<std::size_t>(ir::element_count(shape)));
  for (Bits& value : values) value = random_value(dtype, is_wild, scale);
  const bool is_by_value = flavour_ == Flavour::Mixed && shape.empty() && chance(40);
  case_.layouts.push_back(is_by_value ? ir::InputLayout{.by_value = true}
                                      : random_layout(*this, shape));
  return {graph_, graph_.add_input(dtype, shape)};
}

Expr Generator::operand() {
  std::size_t reach = chance(70) ? std::min<std::size_t>(pool_.size(), 2) : pool_.size();
  if (chance(has_layers_ ? 80 : 30)) reach = 1;
  return {graph_, pool_[pool_.size() - 1 - below(reach)]};
}

Expr Generator::partner(DType dtype, Ints shape) {
  for (int tries = 0; tries < 6 && !chance(15); ++tries) {
    const std::size_t reach = chance(50) ? std::min<std::size_t>(pool_.size(), 3) : pool_.size();
    const Expr other(graph_, pool_[pool_.size() - 1 - below(reach)]);
    const Ints own = other.shape();
    const auto stretches = [](std::int64_t from, std::int64_t to) {
      return from == to || from == 1;
    };
    if (own.size() <= shape.size() && std::ranges::equal(own, shape.last(own.size()), stretches)) {
      return other.cast(dtype).apply(Op::Broadcast, shape);
    }
    if (other.node().size() == ir::element_count(shape)) {
      return other.cast(dtype).apply(Op::Reshape, shape);
    }
  }
  if (chance(25)) {
    const Bits bits =
        chance(40) ? bits_from_int(dtype, between(-1, 1)) : random_value(dtype, chance(20));
    return Expr(graph_, graph_.add_constant(dtype, bits)).apply(Op::Broadcast, shape);
  }
  if (chance(10) && flavour_ != Flavour::Smooth) {
    const ir::NodeId iota = graph_.add(Op::Iota, {}, std::array{ir::element_count(shape)});
    return Expr(graph_, iota).apply(Op::Reshape, shape).cast(dtype);
  }
  IntVector own(shape.begin(), shape.end());
  for (std::int64_t& extent : own) extent = chance(25) ? 1 : extent;
  if (chance(10)) own.clear();
  const Expr fresh = input(dtype, own);
  pool_.insert(pool_.begin(), fresh.id());
  return fresh.apply(Op::Broadcast, shape);
}

Expr Generator::step(Expr x) {
  if (has_control_ && depth_ < 3 && chance(depth_ == 0 ? 25 : 12)) return control(x);
  return has_layers_ && has_rows(x) && chance(88) ? layer(x) : any_op(x);
}

Expr Generator::steps(std::int64_t count) {
  do {
    const Expr next = step(operand());
    if (next.node().size() <= 4 * most_elements_) pool_.push_back(next.id());
    count_work();
  } while (--count > 0 && work_ < kMostWork);
  return {graph_, pool_.back()};
}

void Generator::count_work() {
  constexpr std::int64_t kWorkOfANode = 8;
  constexpr std::int64_t kTermsPerElement = 16;
  for (; counted_ < graph_.size(); ++counted_) {
    const ir::Node node = graph_[static_cast<ir::NodeId>(counted_)];
    const std::int64_t terms = node.op == Op::Matmul ? graph_[node.operands[0]].shape.back() : 0;
    work_ += rounds_ * (kWorkOfANode + (node.size() * (1 + (terms / kTermsPerElement))));
  }
}

Case random_program(std::uint64_t seed, Flavour flavour) {
  // Very rarely a node would take the reference gigabytes. That seed gets another program.
  constexpr std::int64_t kMostElements = std::int64_t{1} << 26;
  for (;; seed += std::uint64_t{1} << 32) {
    Case test = Generator(seed, flavour).run();
    std::int64_t most = 0;
    for (std::size_t i = 0; i < test.graph.size(); ++i) {
      most = std::max(most, test.graph[static_cast<ir::NodeId>(i)].size());
    }
    if (most <= kMostElements) return test;
  }
}

Case random_case(std::uint64_t seed, Flavour flavour) {
  Case test = random_program(seed, flavour);
  test.outputs = expect(test.graph, test.inputs);
  return test;
}

}  // namespace hotfuse::reference
