// Making arrays. Outside a trace, copies and fills are done on the host and then moved, so that
// setting up a model waits for no compiler.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "frontend/ops/promotion.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "runtime/fp_mode.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using frontend::Record;
using frontend::Trace;

/// A number is spread on `device`, or else on the default one.
Array filled(std::string_view operation, ir::Ints shape, const Array& value, DType dtype,
             std::optional<Device> device = {}) {
  ir::check_shape(operation, shape);
  const Record& record = frontend::usable(operation, value);
  if (!frontend::stretches(record.shape(), shape)) {
    fail(ErrorKind::Value, "{}: {} does not broadcast to the shape {}", operation,
         frontend::describe(value), ir::format_shape(shape));
  }
  if (Trace::is_open() || record.kind != Record::Kind::Scalar) {
    return fused([&] {
      Trace& trace = Trace::current();
      return trace.wrap(trace.broadcast(trace.node(operation, value, dtype), shape));
    });
  }
  const runtime::FpMode mode(false);
  const Bits bits = frontend::scalar_bits(operation, record, dtype);
  auto [array, bytes] = frontend::allocate(operation, dtype, shape);
  if (bytes.empty()) return frontend::placed(array, device);
  std::memcpy(bytes.data(), &bits, itemsize(dtype));
  constexpr std::size_t kCachedBytes = 16384;
  for (std::size_t done = itemsize(dtype); done < bytes.size();) {
    const std::size_t more = std::min({done, kCachedBytes, bytes.size() - done});
    std::memcpy(bytes.data() + done, bytes.data(), more);
    done += more;
  }
  return frontend::placed(array, device);
}

Array filled_with(std::string_view operation, ir::Ints shape, std::int64_t value, DType dtype,
                  std::optional<Device> device = {}) {
  return filled(operation, shape, frontend::constant(dtype, bits_from_int(dtype, value)), dtype,
                device);
}

DType own_dtype(std::string_view operation, const Array& x, std::optional<DType> dtype) {
  return dtype.value_or(frontend::settled(frontend::promote(operation, {x})));
}

Array iota(std::string_view operation, std::int64_t length) {
  const std::array shape{length};
  ir::check_shape(operation, shape);
  return frontend::primitive(ir::Op::Iota, {}, shape);
}

/// How many elements `arange` has, or more than any array may.
std::int64_t range_length(const Array& start, const Array& stop, const Array& step, bool floats) {
  constexpr std::int64_t kTooMany = ir::kMaxElements + 1;
  const runtime::FpMode mode(false);
  if (step.item() == 0) fail(ErrorKind::Value, "arange: the step is 0");
  if (floats) {
    const double length = std::ceil((stop.item() - start.item()) / step.item());
    if (std::isnan(length)) {
      fail(ErrorKind::Value, "arange: there is no range from {} to {} in steps of {}", start.item(),
           stop.item(), step.item());
    }
    return static_cast<std::int64_t>(std::clamp(length, 0.0, static_cast<double>(kTooMany)));
  }
  const auto value = [](const Array& x) {
    return frontend::scalar_bits("arange", *Record::of(x), int64);
  };
  const bool down = step.item() < 0;
  const Bits low = value(down ? stop : start);
  const Bits high = value(down ? start : stop);
  if (static_cast<std::int64_t>(high) <= static_cast<std::int64_t>(low)) return 0;
  const Bits stride = down ? -value(step) : value(step);
  return static_cast<std::int64_t>(std::min<Bits>(((high - low - 1) / stride) + 1, kTooMany));
}

}  // namespace

frontend::Blank frontend::allocate(std::string_view operation, DType dtype, ir::Ints shape) {
  ir::check_shape(operation, shape);
  const std::size_t bytes = static_cast<std::size_t>(ir::element_count(shape)) * itemsize(dtype);
  runtime::Storage storage = runtime::Storage::allocate(bytes);
  std::byte* const data = storage.data();
  return {make_stored(dtype, shape, {}, {std::move(storage), data}), {data, bytes}};
}

Array asarray(std::span<const std::byte> bytes, DType dtype, const Shape& shape) {
  ir::check_shape("asarray", shape);
  const auto count = static_cast<std::size_t>(ir::element_count(shape));
  if (bytes.size() != count * itemsize(dtype)) {
    fail(ErrorKind::Value, "asarray: {} has {} elements, but {} were given",
         ir::format_type(dtype, shape), count,
         static_cast<double>(bytes.size()) / static_cast<double>(itemsize(dtype)));
  }
  auto [array, elements] = frontend::allocate("asarray", dtype, shape);
  std::ranges::copy(bytes, elements.begin());
  if (dtype == bool_) {
    for (std::byte& element : elements) element = std::byte{element != std::byte{0}};
  }
  return frontend::placed(array);
}

Array asarray(const Array& x, std::optional<DType> dtype) {
  return astype(x, own_dtype("asarray", x, dtype));
}

Array astype(const Array& x, DType dtype) {
  const Record& record = frontend::usable("astype", x);
  if (record.dtype == dtype && !record.weak) return x;
  return filled("astype", record.shape(), x, dtype);
}

Array zeros(const Shape& shape, DType dtype) { return filled_with("zeros", shape, 0, dtype); }
Array ones(const Shape& shape, DType dtype) { return filled_with("ones", shape, 1, dtype); }

Array full(const Shape& shape, const Array& value, std::optional<DType> dtype) {
  return filled("full", shape, value, own_dtype("full", value, dtype));
}

Array zeros_like(const Array& x, std::optional<DType> dtype) {
  const DType like = own_dtype("zeros_like", x, dtype);
  return filled_with("zeros_like", x.shape(), 0, like, Record::of(x)->device);
}

Array ones_like(const Array& x, std::optional<DType> dtype) {
  const DType like = own_dtype("ones_like", x, dtype);
  return filled_with("ones_like", x.shape(), 1, like, Record::of(x)->device);
}

Array full_like(const Array& x, const Array& value, std::optional<DType> dtype) {
  const DType like = own_dtype("full_like", x, dtype);
  return filled("full_like", x.shape(), value, like, Record::of(x)->device);
}

Array arange(const Array& stop, std::optional<DType> dtype) { return arange(0, stop, 1, dtype); }

Array arange(const Array& start, const Array& stop, const Array& step, std::optional<DType> dtype) {
  const frontend::Type type = frontend::promote("arange", {start, stop, step});
  for (const Array& bound : {start, stop, step}) {
    if (frontend::known_number(bound)) continue;
    fail(ErrorKind::Type,
         "arange: the bounds decide the shape, so they must be C++ numbers, not {}",
         frontend::describe(bound));
  }
  const bool floats = is_float(type.dtype);
  const std::int64_t length = range_length(start, stop, step, floats);
  return fused([&] {
    const Array steps = astype(iota("arange", length), floats ? float64 : int64);
    return astype(start + (steps * step), dtype.value_or(floats ? float32 : int64));
  });
}

Array linspace(double start, double stop, std::int64_t num, DType dtype, bool endpoint) {
  ir::check_shape("linspace", std::array{num});
  const std::int64_t intervals = std::max<std::int64_t>(endpoint ? num - 1 : num, 1);
  const runtime::FpMode mode(false);
  const Array first = start;
  const Array last = stop;
  const Array step = (stop - start) / static_cast<double>(intervals);
  const Array last_index = intervals;
  return fused([&] {
    const Array index = iota("linspace", num);
    const Array points = where(index == last_index, last, first + (astype(index, float64) * step));
    return astype(is_integer(dtype) ? floor(points) : points, dtype);
  });
}

Array eye(std::int64_t n_rows, std::optional<std::int64_t> n_cols, std::int64_t k, DType dtype) {
  const std::int64_t columns = n_cols.value_or(n_rows);
  ir::check_shape("eye", std::array{n_rows, columns});
  const Array diagonal = k;
  return fused([&] {
    return astype(iota("eye", columns) - expand_dims(iota("eye", n_rows), 1) == diagonal, dtype);
  });
}

}  // namespace hotfuse
