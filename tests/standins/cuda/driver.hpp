// The state of the stand-in CUDA driver, and the checks that its entry points share. The entry
// points follow cuda.h, and the tests call them through that header.
#pragma once

#include <optional>
#include <thread>

#include "standins/common/capture.hpp"
#include "standins/common/handles.hpp"
#include "standins/common/machine.hpp"
#include "standins/cuda/ptx/program.hpp"

#define STANDIN_SHARED __attribute__((visibility("default")))
#define STANDIN_ENTRY extern "C" STANDIN_SHARED int

namespace standin::cuda {

using Handle = void*;
using Address = unsigned long long;

constexpr int kInvalidContext = 201;
constexpr int kIllegalState = 401;
constexpr int kNotSupported = 801;

struct Graph {
  struct Node {
    Work work;
    std::vector<size_t> after;  ///< Earlier nodes.
    int device = 0;
    bool is_kernel = false;
  };

  std::vector<Node> nodes;
  std::vector<Handle> handles;  ///< Of the nodes that have been given one.
};

struct Queue;

struct Capture {
  CaptureRule rule;
  std::vector<std::shared_ptr<Queue>> queues;  ///< The first began it, and the rest joined.
  Graph graph;
  bool is_invalid = false;
};

/// Where a stream or an event stands in a capture.
struct Captured {
  std::weak_ptr<Capture> capture;
  std::vector<size_t> tail;  ///< The nodes that the next one follows.
};

/// A CUstream.
struct Queue : std::enable_shared_from_this<Queue> {
  Queue(int device, Stream::Kind kind) : stream(std::make_shared<Stream>(device, kind)) {}

  std::shared_ptr<Stream> stream;
  Captured captured;
};

/// A CUevent.
struct Marker : Event {
  std::optional<Captured> captured;
};

struct Function {
  ptx::Kernel kernel;
  int device = 0;
  uint32_t most_dynamic_shared = 0;
  Handle handle = nullptr;  ///< Once it has been asked for.
};

struct Module {
  int device = 0;
  std::vector<std::shared_ptr<Function>> functions;
};

/// A device's primary context. There are no others.
struct Context {
  int device = 0;
  int retained = 0;
  std::shared_ptr<Queue> legacy;
  std::map<std::thread::id, std::shared_ptr<Queue>> per_thread;
};

/// CUDA_KERNEL_NODE_PARAMS_v1, and the arguments of a launch.
struct KernelCall {
  Handle function;
  ptx::Dimensions grid, block;
  unsigned shared_bytes;
  void** parameters;
  void** extra;
};

struct Driver {
  Machine machine{{"sm_", "sm_90", 13000, uint64_t{1} << 47}};
  std::map<int, Context> contexts;
  Handles<Handle, Queue> queues{"stream"};
  Handles<Handle, Marker> events{"event"};
  Handles<Handle, Module> modules{"module"};
  Handles<Handle, Function> functions{"function"};
  std::vector<std::shared_ptr<Capture>> captures;  ///< Those in progress.
};

// What the stand-in cuBLAS uses too.

STANDIN_SHARED Driver& driver();
inline Machine& machine() { return driver().machine; }
/// The calling thread's context, which must exist and have no sticky error.
STANDIN_SHARED Context& current();
/// Also takes the handles of the default streams.
STANDIN_SHARED Queue& find_queue(Handle stream);
/// Queues work on a stream of the current context, or adds it to that stream's capture.
STANDIN_SHARED void submit(Handle stream, Work work, bool is_kernel = false);
/// Refuses a call that an ongoing capture's mode prohibits to this thread.
STANDIN_SHARED void check_unsafe_call();

/// The chip's compute capability times ten.
int chip();
/// The most shared memory that a block may opt in to.
uint32_t most_shared_bytes();
/// Waits for all of the current context's work, which is illegal while any of it is captured.
void synchronize_context();
/// Checks a launch and copies its arguments.
Work kernel_work(const KernelCall& call);

/// Runs the body of the entry point `symbol`, which is its __func__.
int run_entry(std::string_view symbol, const std::function<void()>& body);
/// Likewise, after checking that the driver is initialised.
int entry(std::string_view symbol, const std::function<void()>& body);

}  // namespace standin::cuda
