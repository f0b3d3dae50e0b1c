#include "convert.hpp"

#include <algorithm>
#include <cstring>

#include "dlpack.hpp"
#include "hotfuse/jit.hpp"

namespace hotfuse::python {
namespace {

/// The package's dtypes, in the order of DType.
nb::tuple dtypes() {
  static constinit nb::handle all;
  if (!all) all = import_attribute("hotfuse._dtypes", "ALL");
  return nb::borrow<nb::tuple>(all);
}

[[noreturn]] void refuse(nb::handle object, const char* operation, const char* wanted) {
  raise(PyExc_TypeError, std::string(operation) + ": expected " + wanted + ", not " +
                             Py_TYPE(object.ptr())->tp_name);
}

Array integer_array(nb::handle object, const char* operation) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return value;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(object.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  raise(PyExc_OverflowError,
        std::string(operation) + ": an integer does not fit 64 bits; make it a float");
}

std::vector<std::byte> bytes_of(const Array& x) {
  std::vector<std::byte> bytes(static_cast<std::size_t>(x.size()) * itemsize(x.dtype()));
  x.copy_to(bytes);
  return bytes;
}

bool is_dense(const Array& x) {
  const Shape strides = x.strides();
  std::int64_t count = 1;
  for (std::size_t axis = strides.size(); axis-- > 0;) {
    const std::int64_t extent = x.shape(static_cast<std::int64_t>(axis));
    if (extent != 1 && strides[axis] != count) return false;
    count *= extent;
  }
  return true;
}

/// Returns `use(the elements in row-major order)`.
template <class Use>
Array with_bytes(const Array& x, const Use& use) {
  if (x.device().is_gpu() || !is_dense(x)) return use(bytes_of(x));
  return use({static_cast<const std::byte*>(x.data()),
              static_cast<std::size_t>(x.size()) * itemsize(x.dtype())});
}

thread_local std::map<const void*, Array> snapshots;
constinit thread_local const Tracing* newest_tracing = nullptr;
constinit thread_local Loans* newest_loans = nullptr;

}  // namespace

constinit PyTypeObject* array_type = nullptr;

nb::object to_python(Array x) {
  Loans::repay(x);
  nb::object object = nb::inst_alloc(array_type);
  new (nb::inst_ptr<Array>(object)) Array(std::move(x));
  nb::inst_mark_ready(object);
  Tracing::note(*nb::inst_ptr<Array>(object));
  return object;
}

nb::object to_python(Leaves arrays) {
  nb::list list;
  for (const Array& x : arrays) list.append(to_python(x));
  return list;
}

nb::object to_python(const Shape& shape) {
  nb::list list;
  for (const std::int64_t extent : shape) list.append(extent);
  return nb::tuple(list);
}

nb::object to_python(DType dtype) { return dtypes()[static_cast<std::size_t>(dtype)]; }

nb::object to_python(const std::string& text) {
  PyObject* object = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

nb::object to_python(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_python(text));
  return list;
}

nb::object to_python(const std::map<std::string, Array>& arrays) {
  nb::dict dict;
  for (const auto& [name, x] : arrays) dict[to_python(name)] = to_python(x);
  return dict;
}

Array as_array(nb::handle object, const char* operation) {
  if (is_array(object)) return *nb::inst_ptr<Array>(object);
  if (PyFloat_CheckExact(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyLong_CheckExact(object.ptr())) return integer_array(object, operation);
  if (PyBool_Check(object.ptr())) return object.is(nb::handle(Py_True));
  if (std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray") == 0) {
    if (std::optional<Array> view = borrow_numpy(object)) return Loans::note(*std::move(view));
  }
  if (std::optional<Array> view = borrow_exchanged(object)) return Loans::note(*std::move(view));
  static constinit nb::handle operand;
  if (!operand) operand = import_attribute("hotfuse._convert", "operand");
  return Loans::note(as_array(call(operand, object, std::string(operation)), operation));
}

Array as_wide_array(nb::handle object, const char* operation) {
  static constinit nb::handle beside;
  if (!beside) beside = import_attribute("hotfuse._convert", "beside");
  return as_array(call(beside, object, float64, std::string(operation)), operation);
}

DType as_dtype(nb::handle object, const char* operation) {
  std::uint8_t position = 0;
  for (const nb::handle dtype : dtypes()) {
    if (dtype.is(object)) return static_cast<DType>(position);
    ++position;
  }
  static constinit nb::handle named;
  if (!named) named = import_attribute("hotfuse._dtypes", "named");
  return as_dtype(call(named, object, std::string(operation)), operation);
}

std::int64_t as_integer(nb::handle object, const char* operation) {
  if (PyIndex_Check(object.ptr()) == 0) refuse(object, operation, "an integer");
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), PyExc_OverflowError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

double as_double(nb::handle object) {
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

bool as_bool(nb::handle object) {
  const int truth = PyObject_IsTrue(object.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

std::string as_text(nb::handle object, const char* operation) {
  if (PyUnicode_Check(object.ptr())) {
    return as_text(object.attr("encode")("utf-8", "surrogateescape"), operation);
  }
  if (!PyBytes_Check(object.ptr())) refuse(object, operation, "a string");
  return {PyBytes_AS_STRING(object.ptr()),
          static_cast<std::size_t>(PyBytes_GET_SIZE(object.ptr()))};
}

Shape as_shape(nb::handle object, const char* operation) {
  // An array of any rank has both protocols.
  const bool is_one = PySequence_Check(object.ptr()) == 0 ||
                      (PyIndex_Check(object.ptr()) != 0 &&
                       as_integer(nb::getattr(object, "ndim", nb::int_(0)), operation) == 0);
  if (is_one) return as_integer(object, operation);
  Shape shape;
  for (const nb::handle item : as_items(object, operation)) {
    shape.push_back(as_integer(item, operation));
  }
  return shape;
}

nb::tuple as_items(nb::handle object, const char* operation) {
  if (PySequence_Check(object.ptr()) == 0) refuse(object, operation, "a sequence");
  return nb::tuple(object);
}

std::map<std::string, Array> as_named_arrays(nb::handle object, const char* operation) {
  if (!nb::hasattr(object, "keys")) refuse(object, operation, "a dict of arrays");
  std::map<std::string, Array> arrays;
  for (const nb::handle name : object) {
    const nb::object value = object[name];
    arrays[as_text(name, operation)] = as_array(value, operation);
  }
  return arrays;
}

bool is_traced(const Array& x) {
  if (!detail::is_tracing()) return false;
  try {
    static_cast<void>(x.data());
    return false;
  } catch (const Error&) {
    return to_string(x).starts_with("<traced");
  }
}

Array copy_of(const Array& x) {
  return with_bytes(
      x, [&](std::span<const std::byte> bytes) { return asarray(bytes, x.dtype(), x.shape()); });
}

Loans::Loans(bool for_views) : outer_(std::exchange(newest_loans, this)), for_views_(for_views) {}

Loans::~Loans() { newest_loans = outer_; }

Array Loans::note(Array view) {
  if (detail::is_tracing()) return Tracing::snapshot(std::move(view));
  if (newest_loans == nullptr || newest_loans->for_views_) return view;
  auto first = reinterpret_cast<std::intptr_t>(view.data());
  std::intptr_t last = first;
  std::int64_t axis = 0;
  for (const std::int64_t stride : view.strides()) {
    const auto step = stride * static_cast<std::int64_t>(itemsize(view.dtype()));
    (step < 0 ? first : last) += step * (view.shape(axis++) - 1);
  }
  newest_loans->ranges_.emplace_back(first, last);
  return view;
}

void Loans::repay(Array& x) {
  if (newest_loans == nullptr || newest_loans->ranges_.empty() || detail::is_tracing()) return;
  const auto address = reinterpret_cast<std::intptr_t>(x.data());
  const auto holds = [&](const auto& range) {
    return range.first <= address && address <= range.second;
  };
  if (x.is_weak() || std::ranges::none_of(newest_loans->ranges_, holds)) return;
  x = x.device().is_gpu() ? to_device(copy_of(x), x.device()) : copy_of(x);
}

Tracing::Tracing() : outer_(std::exchange(newest_tracing, this)) {}

Tracing::~Tracing() {
  newest_tracing = outer_;
  if (outer_ == nullptr) snapshots.clear();
}

void Tracing::note(const Array& made) {
  if (newest_tracing != nullptr) newest_tracing->made_.insert(&made);
}

bool Tracing::is_captured(const Array& x) {
  return newest_tracing != nullptr && detail::is_tracing() && !newest_tracing->made_.contains(&x);
}

Array Tracing::snapshot(Array view) {
  if (is_traced(view) || view.is_weak() || view.device().is_gpu() || view.size() == 0) return view;
  if (newest_tracing == nullptr) return copy_of(view);
  return with_bytes(view, [&](std::span<const std::byte> bytes) {
    const auto found = snapshots.find(view.data());
    if (found != snapshots.end()) {
      const Array& copy = found->second;
      if (copy.dtype() == view.dtype() && copy.shape() == view.shape() &&
          std::memcmp(copy.data(), bytes.data(), bytes.size()) == 0) {
        return copy;
      }
    }
    return snapshots[view.data()] = asarray(bytes, view.dtype(), view.shape());
  });
}

}  // namespace hotfuse::python
