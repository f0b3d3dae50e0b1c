// Sharing memory and GPU streams with the rest of a program.
#pragma once

#include <memory>

#include "hotfuse/array.hpp"

namespace hotfuse {

/// Memory that Hotfuse did not allocate.
struct ForeignMemory {
  /// The element at index 0 of every axis. On a GPU, an address in its primary context.
  const void* data = nullptr;
  Device device = {};
  /// Whether a call that the array is donated to may write there. Its result then lives there too.
  /// Nothing else ever does.
  bool writable = false;
  /// Kept while the memory is in use. If a GPU is still at work when the last array goes, it is
  /// kept until a later borrow, read, wait or `trim_memory` finds that work done.
  std::shared_ptr<const void> owner = {};
};

/// A view of `memory`, with `strides` in elements: any sign, and row-major if left out.
HOTFUSE_API Array borrow(ForeignMemory memory, DType dtype, const Shape& shape,
                         const Shape& strides = {});

/// While the result lives, `x.data()` stays valid and no donation writes there.
HOTFUSE_API std::shared_ptr<const void> keep_memory(const Array& x);

/// A CUstream or hipStream_t of `device`, where null is the default stream. The functions below do
/// nothing for the CPU, and none of them blocks.
struct Stream {
  Device device = {};
  void* handle = nullptr;
};

/// The one stream on which Hotfuse queues all its work for `device`.
HOTFUSE_API Stream own_stream(Device device);

/// What Hotfuse queues from now on runs after what `stream` holds now.
HOTFUSE_API void wait_for_stream(Stream stream);

/// What `stream` is given from now on runs after what Hotfuse has queued.
HOTFUSE_API void make_stream_wait(Stream stream);

/// Returns `function()`, whose GPU work takes its place in the order of `stream`.
template <class F>
auto on_stream(Stream stream, const F& function) {
  wait_for_stream(stream);
  if constexpr (std::is_void_v<decltype(function())>) {
    function();
    make_stream_wait(stream);
  } else {
    auto result = function();
    make_stream_wait(stream);
    return result;
  }
}

}  // namespace hotfuse
