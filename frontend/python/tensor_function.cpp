// A jitted function that reads another library's tensors and writes its results into them. A call
// that finds its plan runs no Python code.
//
// No tensor is kept after the call. On a GPU the producer's current stream then waits for the
// call's work, so whatever reuses the memory on that stream comes later, as after its own kernels.
#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "dlpack.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/openmp.hpp"
#include "sources.hpp"

namespace hotfuse::python {
namespace {

constexpr const char* kOperation = "hotfuse.torch";

using nb::dlpack::dltensor;

/// The threads that calls borrow. They are set at import, and in a child that has just been forked.
constinit detail::OpenMp found_openmp;
constinit const detail::OpenMp* openmp = nullptr;

/// Looks for OpenMP among what the loaded library `file` depends on. With None, it stops borrowing,
/// but still takes the number of threads from there.
void borrow_threads_of(nb::handle file) {
  if (file.is_none()) {
    found_openmp.parallel = nullptr;
    return;
  }
  // It is never closed, so that the functions stay.
  void* const library = dlopen(nb::bytes(file).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    if (function == nullptr) function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  if (library != nullptr && find(found_openmp.parallel, "GOMP_parallel") &&
      find(found_openmp.max_threads, "omp_get_max_threads") &&
      find(found_openmp.thread_number, "omp_get_thread_num")) {
    openmp = &found_openmp;
  }
}

/// A subclass that takes over PyTorch's operations, as DTensor does, may have no memory at all.
void refuse_if_wrapper(nb::handle tensor) {
  const std::string_view type = Py_TYPE(tensor.ptr())->tp_name;
  if (type == "Tensor" || type == "Parameter") return;
  if (!as_bool(nb::getattr(tensor, "_python_dispatch", nb::none()))) return;
  raise(PyExc_TypeError,
        std::string(kOperation) + ": expected a plain tensor, not " + std::string(type));
}

/// The view of one operand in host memory. It keeps no memory, so it can stay for the next call,
/// which mostly has the same parameter there.
class HostView {
 public:
  const Array& of(const dltensor& tensor) {
    const auto rank = static_cast<std::size_t>(tensor.ndim);
    const std::span shape(tensor.shape, rank);
    const std::span strides(tensor.strides, tensor.strides != nullptr ? rank : 0);
    const void* const data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
    if (data == nullptr || data != data_ || !(tensor.dtype == dtype_) ||
        !std::ranges::equal(shape, shape_) || !std::ranges::equal(strides, strides_)) {
      data_ = nullptr;
      array_ = glimpse(tensor, kOperation);
      shape_.assign(shape.begin(), shape.end());
      strides_.assign(strides.begin(), strides.end());
      dtype_ = tensor.dtype;
      data_ = data;
    }
    return array_;
  }

 private:
  Array array_;
  const void* data_ = nullptr;
  nb::dlpack::dtype dtype_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
};

/// The tensors of one call: its destinations, and then its arguments.
class Operands {
 public:
  Operands(nb::handle destinations, nb::handle arguments, std::vector<HostView>& views)
      : destinations_(as_items(destinations, kOperation)),
        arguments_(as_items(arguments, kOperation)),
        views_(views) {
    views_.resize(destinations_.size() + arguments_.size());
    arrays_.reserve(destinations_.size() + arguments_.size());
    for (const nb::handle item : destinations_) add(item, true);
    // Host memory would otherwise follow the default device.
    if (!arrays_.empty()) arrays_[0] = to_device(arrays_[0], arrays_[0].device());
    for (const nb::handle item : arguments_) add(item, false);
  }

  [[nodiscard]] std::size_t destination_count() const { return destinations_.size(); }
  [[nodiscard]] const Arrays& arrays() const { return arrays_; }

  /// Nothing if no tensor's producer told of one.
  [[nodiscard]] std::optional<Stream> stream() const {
    if (producer_ == nullptr) return std::nullopt;
    return current_stream(*producer_, arrays_[0].device());
  }

 private:
  void add(nb::handle item, bool is_written) {
    const bool is_plain =
        PyFloat_CheckExact(item.ptr()) || PyLong_Check(item.ptr()) || is_array(item);
    const ExchangeApi* api = is_plain ? nullptr : exchange_api(item);
    if (api == nullptr) {
      if (is_written && !is_array(item)) {
        raise(PyExc_TypeError,
              std::string(kOperation) + ": cannot write to " + Py_TYPE(item.ptr())->tp_name);
      }
      arrays_.push_back(as_array(item, kOperation));
      return;
    }
    refuse_if_wrapper(item);
    if (is_negated(item)) {
      if (is_written) {
        raise(PyExc_ValueError, std::string(kOperation) +
                                    ": cannot write to a negated view; call resolve_neg() on it");
      }
      item = resolved_.emplace_back(call(item.attr("resolve_neg")));
    }
    if (producer_ == nullptr) producer_ = api;
    const dltensor tensor = describe(*api, item);
    arrays_.push_back(tensor.device.device_type == nb::device::cpu::value
                          ? views_[arrays_.size()].of(tensor)
                          : glimpse(tensor, kOperation));
  }

  // Tuples, which another thread cannot empty while the call runs.
  nb::tuple destinations_;
  nb::tuple arguments_;
  std::vector<HostView>& views_;
  std::vector<nb::object> resolved_;
  Arrays arrays_;
  const ExchangeApi* producer_ = nullptr;
};

/// Runs the call in the order of `stream`, which also waits for a call that fails part of the way.
void run_on(Stream stream, detail::JitCall& jit) {
  const detail::BorrowedThreads threads(openmp);
  wait_for_stream(stream);
  try {
    jit.run();
  } catch (const Error&) {
    make_stream_wait(stream);
    throw;
  }
  make_stream_wait(stream);
}

class TensorFunction {
 public:
  TensorFunction(nb::handle name, nb::handle file, std::uint32_t line)
      : cache_(detail::make_jit_cache({.name = bytes_of(name)}, {bytes_of(file), line})) {}

  /// `function` is given at each call, so that this holds no reference for Python to collect.
  void operator()(nb::handle function, nb::handle destinations, nb::handle arguments) {
    if (detail::is_tracing()) {
      raise(PyExc_RuntimeError,
            std::string(kOperation) + ": cannot write to tensors while a function is traced");
    }
    std::vector<HostView> views = std::exchange(views_, {});  // Another thread may call meanwhile.
    const Operands operands(destinations, arguments, views);
    const std::size_t count = operands.destination_count();
    if (count == 0) return;

    detail::JitCall jit(*cache_);
    for (const Array& array : operands.arrays()) jit.arguments().leaves.push_back(&array);
    jit.set_destinations(count);
    if (!jit.find()) {
      jit.trace([&](Leaves tracers) {
        const Tracing tracing;
        auto results =
            as<Arrays>(call(function, tracers.first(count), tracers.subspan(count)), kOperation);
        if (results.size() != count) {
          raise(PyExc_ValueError, std::string(kOperation) + ": the function gives " +
                                      std::to_string(results.size()) + " arrays for " +
                                      std::to_string(count) + " destinations");
        }
        return detail::JitCall::Results{std::move(results), {}};
      });
    }
    run_on(operands.stream().value_or(Stream()), jit);
    views_ = std::move(views);
  }

 private:
  std::shared_ptr<detail::JitCache> cache_;
  std::vector<HostView> views_;
};

/// Adds `amount` to each of some float32 or float64 tensors with no axis on the CPU, and returns
/// their new values. If one is of any other kind, it changes none and returns None.
nb::object add_to_each(nb::handle tensors, double amount) {
  const nb::tuple items = as_items(tensors, kOperation);
  std::vector<std::pair<void*, bool>> elements;  // Each with whether it is a double.
  elements.reserve(items.size());
  for (const nb::handle item : items) {
    const ExchangeApi* api = exchange_api(item);
    if (api == nullptr) return nb::none();
    const dltensor tensor = describe(*api, item);
    const bool is_double = tensor.dtype == nb::dtype<double>();
    const bool is_float = is_double || tensor.dtype == nb::dtype<float>();
    const bool is_on_cpu = tensor.device.device_type == nb::device::cpu::value;
    if (!is_float || tensor.ndim != 0 || !is_on_cpu || tensor.data == nullptr) return nb::none();
    elements.emplace_back(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, is_double);
  }
  nb::list values;
  for (const auto& [element, is_double] : elements) {
    values.append(is_double ? (*static_cast<double*>(element) += amount)
                            : (*static_cast<float*>(element) += static_cast<float>(amount)));
  }
  return values;
}

}  // namespace

void bind_tensor_function(nb::module_& module) {
  nb::class_<TensorFunction>(module, "TensorFunction")
      .def(nb::init<nb::handle, nb::handle, std::uint32_t>())
      .def("run", [](TensorFunction& self, nb::handle function, nb::handle destinations,
                     nb::handle arguments) {
        entering_python([&] { self(function, destinations, arguments); });
      });
  define(module, "add_to_each", add_to_each);
  module.def("borrow_threads_of", borrow_threads_of, nb::arg().none());
}

}  // namespace hotfuse::python
