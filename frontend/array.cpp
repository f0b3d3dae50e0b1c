// The life of an Array's record, and the checks on who may use it.
#include <algorithm>
#include <bit>

#include "frontend/free_list.hpp"
#include "frontend/record.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/tree.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using detail::Record;

// A step holds its old and new state at once, so this serves about 20,000 tensors under Adam.
using Records = frontend::FreeList<Record, std::size_t{1} << 16>;

static_assert(Shape::kMaxRank == ir::kMaxRank);
static_assert(std::endian::native == std::endian::little, "a scalar is the low bytes of its bits");

[[noreturn]] void refuse_rank(std::size_t rank) {
  fail(ErrorKind::Limit, "shape: {} axes are more than the limit of {}", rank, Shape::kMaxRank);
}

const Record& typed(std::string_view operation, const Array& x) {
  if (Record::of(x) == nullptr) frontend::refuse(operation, x);
  return *Record::of(x);
}

}  // namespace

Shape::Shape(std::span<const std::int64_t> values) : size_(values.size()) {
  if (size_ > kMaxRank) refuse_rank(size_);
  std::ranges::copy(values, values_.begin());
}

void Shape::push_back(std::int64_t value) {
  if (size_ == kMaxRank) refuse_rank(size_ + 1);
  values_[size_++] = value;
}

Array Record::make(Kind kind, DType dtype, ir::Ints shape) {
  Array array;
  Record& record = *(array.record_ = Records::take());
  record.references.store(1, std::memory_order_relaxed);
  if (shape.size() > kInlineRank && !record.wide_axes_) {
    record.wide_axes_ = std::make_unique<WideAxes>();
  }
  record.kind = kind;
  record.dtype = dtype;
  record.rank = static_cast<std::uint8_t>(shape.size());
  record.weak = record.fixed = false;
  record.dense = true;
  record.device.reset();
  std::int64_t* axes = record.axes();
  for (const std::int64_t extent : shape) *axes++ = extent;
  return array;
}

void Record::set_strides(ir::Ints strides) {
  std::int64_t* const extents = axes();
  std::int64_t count = 1;
  dense = true;
  for (std::size_t axis = rank; axis-- > 0;) {
    const std::int64_t stride = strides.empty() ? count : strides[axis];
    dense = dense && (stride == count || extents[axis] == 1);
    extents[rank + axis] = stride;
    count *= extents[axis];
  }
  dense = dense || count == 0;
}

void Array::hold(DType dtype, std::uint64_t bits) {
  *this = frontend::make_scalar(dtype, bits, true);
}

void Array::retain() const noexcept { record_->references.fetch_add(1, std::memory_order_relaxed); }

void Array::release() const noexcept {
  // The only owner has nobody to race with, and saves the locked instruction.
  if (record_->references.load(std::memory_order_acquire) != 1 &&
      record_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (record_->tensor.storage) record_->tensor.storage = {};
  Records::give(record_);
}

DType Array::dtype() const { return typed("dtype", *this).dtype; }
Shape Array::shape() const { return typed("shape", *this).shape(); }
std::int64_t Array::ndim() const { return typed("ndim", *this).rank; }
std::int64_t Array::size() const { return ir::element_count(typed("size", *this).shape()); }
bool Array::is_weak() const { return typed("is_weak", *this).weak; }

std::int64_t Array::shape(std::int64_t axis) const {
  const ir::Ints extents = typed("shape", *this).shape();
  return extents[frontend::normalize_axis("shape", *this, axis, extents.size())];
}

detail::Arrays detail::matching_leaves(std::string_view operation, Flat tree, const Flat& like) {
  if (tree.leaves.size() != like.leaves.size()) {
    fail(ErrorKind::Type, "{}: the trees do not match: one has {} arrays and the other {}",
         operation, like.leaves.size(), tree.leaves.size());
  }
  if (tree.structure != like.structure) {
    fail(ErrorKind::Type, "{}: the trees do not match: a length, a key or a static value differs",
         operation);
  }
  return std::move(tree.leaves);
}

namespace frontend {

void refuse(std::string_view operation, const Array& x) {
  const Record* record = Record::of(x);
  if (record == nullptr) {
    fail(ErrorKind::State, "{}: the Array holds nothing: it was never assigned, or was moved from",
         operation);
  }
  if (record->kind == Record::Kind::Donated) {
    fail(ErrorKind::State,
         "{}: this {} was donated to a jitted function; use that call's result instead", operation,
         describe(x));
  }
  if (Trace::owns(*record)) {
    fail(ErrorKind::State,
         "{}: this {} is being traced, so it has no value yet; return it from the function, or "
         "choose with `where` or `cond`",
         operation, describe(x));
  }
  fail(ErrorKind::State,
       "{}: this {} escaped from a trace that has ended or belongs to another thread; return it "
       "from the traced function instead",
       operation, describe(x));
}

const Record& usable(std::string_view operation, const Array& x) {
  const Record* record = Record::of(x);
  if (record == nullptr || !(record->has_elements() || Trace::owns(*record))) refuse(operation, x);
  return *record;
}

Array make_scalar(DType dtype, Bits bits, bool weak) {
  Array array = Record::make(Record::Kind::Scalar, dtype, {});
  Record& record = *Record::of(array);
  record.weak = weak;
  record.fixed = Trace::fixes_new_numbers();
  record.bits = bits;
  record.tensor.data = reinterpret_cast<std::byte*>(&record.bits);
  return array;
}

Array make_stored(DType dtype, ir::Ints shape, ir::Ints strides, runtime::Tensor tensor,
                  std::optional<Device> device) {
  Array array = Record::make(Record::Kind::Stored, dtype, shape);
  Record::of(array)->set_strides(strides);
  Record::of(array)->tensor = std::move(tensor);
  Record::of(array)->device = device;
  return array;
}

std::string describe(const Array& x) {
  const Record& record = *Record::of(x);
  if (record.weak && record.kind == Record::Kind::Scalar) {
    return "the number " + format_bits(record.dtype, record.bits);
  }
  return ir::format_type(record.dtype, record.shape());
}

std::size_t normalize_axis(std::string_view operation, const Array& x, std::int64_t axis,
                           std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail(ErrorKind::Value, "{}: axis {} is out of range for {}", operation, axis, describe(x));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Shape normalize_axes(std::string_view operation, const Array& x, const Axes& axes) {
  const std::uint8_t rank = usable(operation, x).rank;
  Shape normal;
  if (!axes.listed()) {
    for (std::int64_t axis = 0; axis < rank; ++axis) normal.push_back(axis);
    return normal;
  }
  for (const std::int64_t given : *axes.listed()) {
    const auto axis = static_cast<std::int64_t>(normalize_axis(operation, x, given, rank));
    if (std::ranges::count(normal, axis) != 0) {
      fail(ErrorKind::Value, "{}: axis {} of {} is named twice", operation, axis, describe(x));
    }
    normal.push_back(axis);
  }
  return normal;
}

}  // namespace frontend
}  // namespace hotfuse
