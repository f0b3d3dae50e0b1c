// DLPack's types, and its C exchange API, by which a tensor is read with no Python code.
#pragma once

#include <nanobind/ndarray.h>

#include "convert.hpp"
#include "dlpack_layout.hpp"
#include "hotfuse/interop.hpp"

namespace hotfuse::python {

nb::dlpack::dtype dlpack_type(DType dtype);
std::optional<DType> find_dtype(nb::dlpack::dtype type);
/// Throws, in the name of `operation`, if there is none.
DType require_dtype(nb::dlpack::dtype type, const char* operation);

/// Null if the type of `tensor` has none, or none of a version that is known here.
const ExchangeApi* exchange_api(nb::handle tensor);

/// The producer's current stream on `device`.
Stream current_stream(const ExchangeApi& api, Device device);

/// The shape and strides are `tensor`'s own, and last until Python code runs.
nb::dlpack::dltensor describe(const ExchangeApi& api, nb::handle tensor);

/// A view that does not keep the memory, and is not ordered with the producer's stream.
Array glimpse(const nb::dlpack::dltensor& tensor, const char* operation);

/// Whether the values of `tensor` are the negatives of its memory, as PyTorch's can be.
bool is_negated(nb::handle tensor);

/// What `from_dlpack` gives, or nothing if `__dlpack__` has to be asked.
std::optional<Array> borrow_exchanged(nb::handle tensor);

}  // namespace hotfuse::python
