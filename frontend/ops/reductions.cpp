// Reductions. The graph has four, which keep their axes; the rest are made of those.
#include <algorithm>

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::convert;
using ir::Op;

/// One reduction of an array over some axes. Its methods need an open trace.
class Reducer {
 public:
  Reducer(std::string_view operation, const Array& x, const Axes& axes, bool keepdims)
      : operation_(operation), x_(x), dtype_(frontend::settled(frontend::promote(operation, {x}))) {
    const Shape given = frontend::normalize_axes(operation, x, axes);
    for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
      const bool reduced = std::ranges::count(given, axis) != 0;
      if (reduced) {
        axes_.push_back(axis);
        count_ *= x.shape(axis);
      }
      if (!reduced || keepdims) shape_.push_back(reduced ? 1 : x.shape(axis));
    }
  }

  [[nodiscard]] DType dtype() const { return dtype_; }
  /// How many elements go into each result.
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Array operand(DType dtype) const { return convert(operation_, x_, {dtype}); }

  [[nodiscard]] Array reduce(Op op, const Array& values) const {
    if (op == Op::ReduceMax || op == Op::ReduceMin) require_elements();
    return axes_.empty() ? values : frontend::primitive(op, {values}, axes_);
  }

  [[nodiscard]] Array finish(const Array& kept, DType dtype) const {
    return reshape(astype(kept, dtype), shape_);
  }

 private:
  void require_elements() const {
    for (const std::int64_t axis : axes_) {
      if (x_.shape(axis) != 0) continue;
      fail(ErrorKind::Value, "{}: axis {} of {} is empty, so there is no such value", operation_,
           axis, frontend::describe(x_));
    }
  }

  std::string_view operation_;
  const Array& x_;
  DType dtype_;
  Shape axes_;
  Shape shape_;
  std::int64_t count_ = 1;
};

Array accumulate(Op op, const Reducer& reducer, std::optional<DType> asked) {
  const DType own = reducer.dtype();
  const DType dtype = asked.value_or(is_float(own) ? own : is_unsigned(own) ? uint64 : int64);
  return fused([&] {
    // The graph widens a sum of halves by itself, but not a product.
    const DType inner = op == Op::ReduceProd ? frontend::working(dtype) : dtype;
    return reducer.finish(reducer.reduce(op, astype(reducer.operand(dtype), inner)), dtype);
  });
}

enum class Statistic : std::uint8_t { Mean, Variance, Deviation };

Array statistic(Statistic which, const Reducer& reducer, double correction) {
  const DType own = reducer.dtype();
  const DType inner = is_float(own) || itemsize(own) > 2 ? result_type(own, float32) : float32;
  return fused([&] {
    const Array x = reducer.operand(inner);
    const auto count = static_cast<double>(reducer.count());
    Array value = reducer.reduce(Op::ReduceSum, x) / count;
    if (which != Statistic::Mean) {
      value = reducer.reduce(Op::ReduceSum, square(x - value)) / std::max(count - correction, 0.0);
    }
    return reducer.finish(which == Statistic::Deviation ? sqrt(value) : value,
                          frontend::floating({own}).dtype);
  });
}

Array extreme(Op op, const Reducer& reducer, DType dtype) {
  return fused([&] { return reducer.finish(reducer.reduce(op, reducer.operand(dtype)), dtype); });
}

Array position(std::string_view operation, Op op, const Array& x, std::optional<std::int64_t> axis,
               bool keepdims) {
  const Reducer reducer(operation, x, axis ? Axes(*axis) : Axes(), keepdims);
  return fused([&] {
    const Array values = stop_gradient(reducer.operand(reducer.dtype()));
    Array found = values == reducer.reduce(op, values);
    if (is_float(reducer.dtype())) found = found || isnan(values);
    Shape along = x.shape();
    if (axis) {
      const std::size_t chosen = frontend::normalize_axis(operation, x, *axis, along.size());
      for (std::size_t i = 0; i < along.size(); ++i) along[i] = i == chosen ? along[i] : 1;
    }
    const Array index =
        reshape(frontend::primitive(Op::Iota, {}, std::array{reducer.count()}), along);
    return reducer.finish(reducer.reduce(Op::ReduceMin, where(found, index, reducer.count())),
                          int64);
  });
}

Array quantifier(Op op, const Reducer& reducer) {
  if (reducer.count() == 0) return full(reducer.shape(), op == Op::ReduceMin);
  return extreme(op, reducer, bool_);
}

}  // namespace

Array sum(const Array& x, const Axes& axis, bool keepdims, std::optional<DType> dtype) {
  return accumulate(Op::ReduceSum, {"sum", x, axis, keepdims}, dtype);
}

Array prod(const Array& x, const Axes& axis, bool keepdims, std::optional<DType> dtype) {
  return accumulate(Op::ReduceProd, {"prod", x, axis, keepdims}, dtype);
}

Array mean(const Array& x, const Axes& axis, bool keepdims) {
  return statistic(Statistic::Mean, {"mean", x, axis, keepdims}, 0);
}

Array var(const Array& x, const Axes& axis, bool keepdims, double correction) {
  return statistic(Statistic::Variance, {"var", x, axis, keepdims}, correction);
}

Array std(const Array& x, const Axes& axis, bool keepdims, double correction) {
  return statistic(Statistic::Deviation, {"std", x, axis, keepdims}, correction);
}

Array max(const Array& x, const Axes& axis, bool keepdims) {
  const Reducer reducer("max", x, axis, keepdims);
  return extreme(Op::ReduceMax, reducer, reducer.dtype());
}

Array min(const Array& x, const Axes& axis, bool keepdims) {
  const Reducer reducer("min", x, axis, keepdims);
  return extreme(Op::ReduceMin, reducer, reducer.dtype());
}

Array argmax(const Array& x, std::optional<std::int64_t> axis, bool keepdims) {
  return position("argmax", Op::ReduceMax, x, axis, keepdims);
}

Array argmin(const Array& x, std::optional<std::int64_t> axis, bool keepdims) {
  return position("argmin", Op::ReduceMin, x, axis, keepdims);
}

Array any(const Array& x, const Axes& axis, bool keepdims) {
  return quantifier(Op::ReduceMax, {"any", x, axis, keepdims});
}

Array count_nonzero(const Array& x, const Axes& axis, bool keepdims) {
  frontend::normalize_axes("count_nonzero", x, axis);
  return fused([&] { return sum(astype(x, bool_), axis, keepdims); });
}

Array all(const Array& x, const Axes& axis, bool keepdims) {
  return quantifier(Op::ReduceMin, {"all", x, axis, keepdims});
}

}  // namespace hotfuse
