// fmt's out-of-line functions, compiled in, so that nothing of ours needs the shared fmt to run. In
// the worker that would also load the shared C++ library, which takes longer than linking a kernel.

#include <fmt/format-inl.h>

// The templates that fmt's headers leave to its library.
FMT_BEGIN_NAMESPACE
namespace detail {
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
}  // namespace detail
FMT_END_NAMESPACE
