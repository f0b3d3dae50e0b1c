// Reading an array's elements back, and printing them. Nothing here launches a kernel: from a GPU,
// all the memory that a view spans is copied.
#include <cstring>

#include "frontend/calls/placement.hpp"
#include "frontend/ops/promotion.hpp"
#include "frontend/record.hpp"
#include "runtime/fp_mode.hpp"
#include "support/error.hpp"

namespace hotfuse {
namespace {

using detail::Record;

Bits load(DType dtype, const std::byte* element) {
  Bits bits = 0;
  std::memcpy(&bits, element, itemsize(dtype));
  return bits;
}

/// Writes the elements of `record` in row-major order, as `dtype`.
void gather(const Record& record, DType dtype, std::byte* out) {
  const ir::Ints shape = record.shape();
  const std::int64_t count = ir::element_count(shape);
  if (count == 0) return;
  const std::size_t out_size = itemsize(dtype);
  if (record.dense && dtype == record.dtype) {
    std::memcpy(out, record.tensor.data, static_cast<std::size_t>(count) * out_size);
    return;
  }
  const runtime::FpMode mode(false);
  const auto in_size = static_cast<std::int64_t>(itemsize(record.dtype));
  std::array<std::int64_t, ir::kMaxRank> position{};
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < count; ++i, out += out_size) {
    const Bits bits = convert_bits(
        record.dtype, load(record.dtype, record.tensor.data + (offset * in_size)), dtype);
    std::memcpy(out, &bits, out_size);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < shape[axis]) {
        offset += record.strides()[axis];
        break;
      }
      offset -= (shape[axis] - 1) * record.strides()[axis];
      position[axis] = 0;
    }
  }
}

/// Prints an array from one axis inwards. It recurses once for each axis.
class Printer {
 public:
  explicit Printer(const Record& record)
      : record_(record), abridged_(ir::element_count(record.shape()) > kMaxPrinted) {}

  void print(std::size_t axis, const std::byte* first) {
    ++printed_;
    if (axis == record_.rank) {
      text += format_bits(record_.dtype, load(record_.dtype, first));
      return;
    }
    const std::int64_t extent = record_.shape()[axis];
    const std::string separator =
        axis + 1 == record_.rank ? ", " : ",\n" + std::string(axis + 1, ' ');
    const auto bytes = static_cast<std::int64_t>(itemsize(record_.dtype));
    text += '[';
    for (std::int64_t i = 0; i < extent; ++i) {
      if (i > 0) text += separator;
      // Many short axes leave nothing to abridge, so the text is also cut off at some length.
      if (abridged_ && printed_ > kMaxPrinted * kEdge) {
        text += "...";
        break;
      }
      if (abridged_ && i == kEdge && extent > 2 * kEdge) {
        text += "..." + separator;
        i = extent - kEdge;
      }
      print(axis + 1, first + (i * record_.strides()[axis] * bytes));
    }
    text += ']';
  }

  std::string text;

 private:
  static constexpr std::int64_t kMaxPrinted = 1000;
  static constexpr std::int64_t kEdge = 3;

  const Record& record_;
  bool abridged_;
  std::int64_t printed_ = 0;
};

}  // namespace

void Array::read(const char* operation, DType dtype, void* elements, std::size_t count) const {
  frontend::readable(operation, *this);
  if (static_cast<std::size_t>(size()) != count) {
    fail(ErrorKind::Value, "{}: {} has {} elements, not {}", operation, frontend::describe(*this),
         size(), count);
  }
  gather(*Record::of(frontend::on_host(*this)), dtype, static_cast<std::byte*>(elements));
}

void Array::copy_to(std::span<std::byte> bytes) const {
  const Record& record = frontend::readable("copy_to", *this);
  const std::size_t needed = static_cast<std::size_t>(size()) * itemsize(record.dtype);
  if (bytes.size() != needed) {
    fail(ErrorKind::Value, "copy_to: {} takes {} bytes, but there is room for {}",
         frontend::describe(*this), needed, bytes.size());
  }
  gather(*Record::of(frontend::on_host(*this)), record.dtype, bytes.data());
}

const void* Array::data() const { return frontend::readable("data", *this).tensor.data; }
Shape Array::strides() const { return frontend::readable("strides", *this).strides(); }

std::string type_string(const Array& x) { return ir::format_type(x.dtype(), x.shape()); }

std::string to_string(const Array& x) {
  const Record* record = Record::of(x);
  if (record == nullptr) return "<no array>";
  const std::string type = type_string(x);
  if (record->kind == Record::Kind::Traced) return "<traced " + type + ">";
  if (record->kind == Record::Kind::Donated) return "<donated " + type + ">";
  if (x.size() == 0) return "[] " + type;
  const Array host = frontend::on_host(x);
  const runtime::FpMode mode(false);
  Printer printer(*Record::of(host));
  printer.print(0, Record::of(host)->tensor.data);
  return record->weak ? printer.text : printer.text + " " + type;
}

}  // namespace hotfuse
