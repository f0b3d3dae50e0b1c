// fmt's out-of-line functions, compiled into the worker. The shared fmt would load the shared C++
// library with it, which takes longer than linking a kernel.

#include <fmt/format-inl.h>
