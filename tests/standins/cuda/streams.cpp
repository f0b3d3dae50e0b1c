// Entry points for streams, events and graphs, and the rules of stream capture that tie them.

#include <algorithm>

#include "standins/cuda/driver.hpp"

namespace standin::cuda {
namespace {

constexpr int kCaptureMerge = 902;
constexpr int kCaptureUnmatched = 903;
constexpr int kCaptureUnjoined = 904;
constexpr int kCaptureIsolation = 905;
constexpr int kCapturedEvent = 907;
constexpr int kCaptureWrongThread = 908;

struct NodeName {
  std::weak_ptr<Graph> graph;
  size_t index;
};

struct Executable {
  std::weak_ptr<Graph> source;
  std::vector<Graph::Node> nodes;
  Mark latest;  ///< Each launch follows the one before, whatever its stream.
};

struct Graphs {
  Handles<Handle, Graph> graphs{"graph", kInvalidValue};
  Handles<Handle, NodeName> nodes{"node", kInvalidValue};
  Handles<Handle, Executable> executables{"executable graph", kInvalidValue};
};

Graphs& graphs() {
  static auto* const state = new Graphs;
  return *state;
}

[[noreturn]] void invalidate(Capture& capture, int code, std::string_view why) {
  capture.is_invalid = true;
  refuse(code, "{}", why);
}

/// The legacy stream cannot be used while a blocking stream is captured. This is that capture.
std::shared_ptr<Capture> capture_against(const Queue& queue) {
  for (const auto& capture : driver().captures) {
    for (const auto& other : capture->queues) {
      if (queue.stream->kind == Stream::Kind::kLegacy &&
          other->stream->kind == Stream::Kind::kBlocking &&
          other->stream->device == queue.stream->device) {
        return capture;
      }
    }
  }
  return nullptr;
}

/// The stream's capture, if any.
std::shared_ptr<Capture> capture_of(const Queue& queue) {
  if (const auto other = capture_against(queue))
    invalidate(*other, kCaptureImplicit, "the legacy stream would depend on a captured stream");
  std::shared_ptr<Capture> capture = queue.captured.capture.lock();
  if (capture && capture->is_invalid)
    refuse(kCaptureInvalidated, "the capture has been invalidated");
  return capture;
}

Queue& own_queue(Handle stream) {
  Queue& queue = find_queue(stream);
  if (queue.stream->device != current().device)
    refuse(kInvalidHandle, "the stream belongs to another context");
  return queue;
}

/// What the host may wait for, or ask about.
Mark end_of(Handle stream) {
  Queue& queue = find_queue(stream);
  if (const auto capture = capture_of(queue))
    invalidate(*capture, kCaptureUnsupported, "the stream is being captured");
  return queue.stream->end();
}

Marker& live_event(Handle handle) {
  current();
  Marker& event = *driver().events.at(handle);
  if (!event.captured) return event;
  if (const auto capture = event.captured->capture.lock()) capture->is_invalid = true;
  refuse(kCapturedEvent, "the event was last recorded in a capture");
}

void await(const Mark& mark) {
  check_unsafe_call();
  machine().synchronize(mark);
}

void poll(const Mark& mark) {
  check_unsafe_call();
  if (!machine().streams.poll(mark)) answer(kNotReady);
  if (mark.stream != nullptr) machine().check_alive(mark.stream->device);
}

void wait_for_event(Queue& queue, Handle handle) {
  const Marker& event = *driver().events.at(handle);
  const std::shared_ptr<Capture> own = capture_of(queue);
  const std::shared_ptr<Capture> other = event.captured ? event.captured->capture.lock() : nullptr;
  if (!other) {
    const Mark mark = live_event(handle).mark;
    if (own && mark.stream) invalidate(*own, kCaptureIsolation, "the event is outside the capture");
    return machine().streams.wait(*queue.stream, mark);
  }
  if (own && own != other) {
    other->is_invalid = true;
    invalidate(*own, kCaptureMerge, "it would merge two captures");
  }
  if (queue.stream->kind == Stream::Kind::kLegacy)
    invalidate(*other, kCaptureImplicit, "the legacy stream cannot join a capture");
  if (!own) {
    queue.captured = {other};
    other->queues.push_back(queue.shared_from_this());
  }
  queue.captured.tail.insert(queue.captured.tail.end(), event.captured->tail.begin(),
                             event.captured->tail.end());
}

/// Whether the stream that began the capture follows every node.
bool is_joined(const Capture& capture) {
  const std::vector<Graph::Node>& nodes = capture.graph.nodes;
  std::vector<bool> followed(nodes.size());
  for (const size_t node : capture.queues[0]->captured.tail) followed[node] = true;
  for (size_t node = nodes.size(); node-- > 0;) {
    if (!followed[node]) return false;
    for (const size_t earlier : nodes[node].after) followed[earlier] = true;
  }
  return true;
}

size_t node_index(Handle handle, const std::weak_ptr<Graph>& graph) {
  const NodeName& name = *graphs().nodes.at(handle);
  if (name.graph.lock() != graph.lock()) refuse(kInvalidValue, "the node is of another graph");
  return name.index;
}

/// Gives each node of the graph a handle.
void name_nodes(const std::shared_ptr<Graph>& graph) {
  while (graph->handles.size() < graph->nodes.size()) {
    graph->handles.push_back(
        graphs().nodes.add(std::make_shared<NodeName>(NodeName{graph, graph->handles.size()})));
  }
}

const KernelCall& checked(const KernelCall* call) {
  if (call == nullptr) refuse(kInvalidValue, "the node's parameters are null");
  return *call;
}

/// Keeps only the order that the edges demand: of the nodes that are ready, the newest goes first.
std::vector<size_t> launch_order(const std::vector<Graph::Node>& nodes) {
  std::vector<size_t> waiting, ready, order;
  std::vector<std::vector<size_t>> followers(nodes.size());
  for (size_t node = 0; node < nodes.size(); ++node) {
    waiting.push_back(nodes[node].after.size());
    if (nodes[node].after.empty()) ready.push_back(node);
    for (const size_t earlier : nodes[node].after) followers[earlier].push_back(node);
  }
  while (!ready.empty()) {
    const auto newest = std::ranges::max_element(ready);
    order.push_back(*newest);
    ready.erase(newest);
    for (const size_t follower : followers[order.back()]) {
      if (--waiting[follower] == 0) ready.push_back(follower);
    }
  }
  return order;
}

}  // namespace

Queue& find_queue(Handle stream) {
  Context& context = current();
  const auto number = reinterpret_cast<uintptr_t>(stream);
  if (number <= 1) return *context.legacy;
  if (number > 2) return *driver().queues.at(stream);
  std::shared_ptr<Queue>& queue = context.per_thread[std::this_thread::get_id()];
  if (!queue) queue = std::make_shared<Queue>(context.device, Stream::Kind::kBlocking);
  return *queue;
}

void submit(Handle stream, Work work, bool is_kernel) {
  Queue& queue = own_queue(stream);
  const std::shared_ptr<Capture> capture = capture_of(queue);
  if (!capture) return machine().enqueue(*queue.stream, std::move(work));
  std::vector<Graph::Node>& nodes = capture->graph.nodes;
  nodes.push_back({std::move(work), queue.captured.tail, queue.stream->device, is_kernel});
  queue.captured.tail = {nodes.size() - 1};
}

void check_unsafe_call() {
  for (const auto& capture : driver().captures) {
    if (capture->rule.bars_caller()) {
      invalidate(*capture, kCaptureUnsupported, "it is illegal during a capture");
    }
  }
}

void synchronize_context() {
  const int device = current().device;
  for (const auto& capture : driver().captures) {
    if (capture->queues[0]->stream->device == device) {
      invalidate(*capture, kCaptureUnsupported, "a stream of the context is being captured");
    }
  }
  machine().synchronize(device);
}

STANDIN_ENTRY cuStreamCreate(Handle* stream, unsigned flags) {
  return entry(__func__, [&] {
    if (flags > 1) refuse(kInvalidValue, "unknown flags");
    const auto kind = flags == 1 ? Stream::Kind::kNonBlocking : Stream::Kind::kBlocking;
    out(stream) = driver().queues.add(std::make_shared<Queue>(current().device, kind));
  });
}

STANDIN_ENTRY cuStreamDestroy_v2(Handle stream) {
  return entry(__func__, [&] {
    end_of(stream);
    driver().queues.remove(stream);
  });
}

STANDIN_ENTRY cuStreamSynchronize(Handle stream) {
  return entry(__func__, [&] { await(end_of(stream)); });
}

STANDIN_ENTRY cuStreamQuery(Handle stream) {
  return entry(__func__, [&] { poll(end_of(stream)); });
}

STANDIN_ENTRY cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) {
  return entry(__func__, [&] {
    if (flags != 0) refuse(kNotSupported, "the stand-in has no external events");
    wait_for_event(find_queue(stream), event);
  });
}

STANDIN_ENTRY cuEventCreate(Handle* handle, unsigned flags) {
  return entry(__func__, [&] {
    if (flags > 3) refuse(kInvalidValue, "unknown flags");
    auto event = std::make_shared<Marker>();
    event->device = current().device;
    event->timed = (flags & 2) == 0;
    out(handle) = driver().events.add(std::move(event));
  });
}

STANDIN_ENTRY cuEventDestroy_v2(Handle event) {
  return entry(__func__, [&] {
    current();
    driver().events.remove(event);
  });
}

STANDIN_ENTRY cuEventRecord(Handle handle, Handle stream) {
  return entry(__func__, [&] {
    Queue& queue = find_queue(stream);
    Marker& event = *driver().events.at(handle);
    if (event.device != queue.stream->device)
      refuse(kInvalidHandle, "the event and the stream are of different contexts");
    event.captured = capture_of(queue) ? std::optional(queue.captured) : std::nullopt;
    if (!event.captured) machine().streams.record(*queue.stream, event);
  });
}

STANDIN_ENTRY cuEventSynchronize(Handle event) {
  return entry(__func__, [&] { await(live_event(event).mark); });
}

STANDIN_ENTRY cuEventQuery(Handle event) {
  return entry(__func__, [&] { poll(live_event(event).mark); });
}

STANDIN_ENTRY cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return entry(__func__, [&] {
    const Marker &first = live_event(start), &second = live_event(end);
    if (!first.timed || !second.timed || !first.time || !second.time) {
      refuse(kInvalidHandle, "an event has no timing or was never recorded");
    }
    if (!first.mark.reached() || !second.mark.reached()) answer(kNotReady);
    out(milliseconds) = static_cast<float>(*second.time - *first.time);
  });
}

STANDIN_ENTRY cuEventElapsedTime_v2(float* milliseconds, Handle start, Handle end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

STANDIN_ENTRY cuStreamBeginCapture_v2(Handle stream, int mode) {
  return entry(__func__, [&] {
    Queue& queue = find_queue(stream);
    const CaptureRule rule(mode);
    if (queue.stream->kind == Stream::Kind::kLegacy)
      refuse(kCaptureUnsupported, "the legacy stream cannot be captured");
    if (!queue.captured.capture.expired())
      refuse(kIllegalState, "the stream is already being captured");
    driver().captures.push_back(
        std::make_shared<Capture>(Capture{rule, {queue.shared_from_this()}}));
    queue.captured = {driver().captures.back()};
  });
}

STANDIN_ENTRY cuStreamEndCapture(Handle stream, Handle* graph) {
  return entry(__func__, [&] {
    out(graph) = nullptr;
    const Queue& queue = find_queue(stream);
    const std::shared_ptr<Capture> capture = queue.captured.capture.lock();
    if (!capture) refuse(kIllegalState, "the stream is not being captured");
    if (capture->queues[0].get() != &queue)
      invalidate(*capture, kCaptureUnmatched, "another stream began the capture");
    if (!capture->rule.may_caller_end()) {
      invalidate(*capture, kCaptureWrongThread, "another thread began the capture");
    }
    std::erase(driver().captures, capture);
    if (capture->is_invalid) answer(kCaptureInvalidated);
    if (!is_joined(*capture)) refuse(kCaptureUnjoined, "a stream has not rejoined the capture");
    *graph = graphs().graphs.add(std::make_shared<Graph>(std::move(capture->graph)));
  });
}

STANDIN_ENTRY cuStreamIsCapturing(Handle stream, int* status) {
  return entry(__func__, [&] {
    if (capture_against(find_queue(stream))) answer(kCaptureImplicit);
    const auto capture = find_queue(stream).captured.capture.lock();
    out(status) = !capture ? 0 : capture->is_invalid ? 2 : 1;
  });
}

STANDIN_ENTRY cuThreadExchangeStreamCaptureMode(int* mode) {
  return entry(__func__, [&] { CaptureRule::exchange(mode); });
}

STANDIN_ENTRY cuGraphCreate(Handle* graph, unsigned flags) {
  return entry(__func__, [&] {
    if (flags != 0) refuse(kInvalidValue, "the flags must be 0");
    out(graph) = graphs().graphs.add(std::make_shared<Graph>());
  });
}

STANDIN_ENTRY cuGraphDestroy(Handle graph) {
  return entry(__func__, [&] {
    const std::shared_ptr<Graph> doomed = graphs().graphs.remove(graph);
    for (Handle node : doomed->handles) graphs().nodes.remove(node);
  });
}

STANDIN_ENTRY cuGraphAddKernelNode(Handle* handle, Handle graph, const Handle* after, size_t count,
                                   const KernelCall* call) {
  return entry(__func__, [&] {
    const std::shared_ptr<Graph>& owner = graphs().graphs.at(graph);
    Graph::Node node{kernel_work(checked(call)), {}, current().device, true};
    if (count > 0 && after == nullptr) refuse(kInvalidValue, "the dependencies are null");
    for (size_t i = 0; i < count; ++i) {
      const size_t index = node_index(after[i], owner);
      if (std::ranges::count(node.after, index) != 0) refuse(kInvalidValue, "a dependency repeats");
      node.after.push_back(index);
    }
    Handle& result = out(handle);
    owner->nodes.push_back(std::move(node));
    name_nodes(owner);
    result = owner->handles.back();
  });
}

STANDIN_ENTRY cuGraphGetNodes(Handle graph, Handle* nodes, size_t* count) {
  return entry(__func__, [&] {
    const std::shared_ptr<Graph>& owner = graphs().graphs.at(graph);
    name_nodes(owner);
    const size_t size = owner->handles.size(), room = nodes != nullptr ? out(count) : 0;
    for (size_t i = 0; i < room; ++i) nodes[i] = i < size ? owner->handles[i] : nullptr;
    out(count) = nodes != nullptr ? std::min(room, size) : size;
  });
}

STANDIN_ENTRY cuGraphInstantiateWithFlags(Handle* executable, Handle graph,
                                          unsigned long long flags) {
  return entry(__func__, [&] {
    current();
    if (flags != 0) refuse(kNotSupported, "the stand-in has no flags for graphs");
    const std::shared_ptr<Graph>& source = graphs().graphs.at(graph);
    out(executable) =
        graphs().executables.add(std::make_shared<Executable>(Executable{source, source->nodes}));
  });
}

STANDIN_ENTRY cuGraphExecKernelNodeSetParams(Handle handle, Handle node, const KernelCall* call) {
  return entry(__func__, [&] {
    Executable& executable = *graphs().executables.at(handle);
    const size_t index = node_index(node, executable.source);
    if (index >= executable.nodes.size() || !executable.nodes[index].is_kernel) {
      refuse(kInvalidValue, "the executable graph has no such kernel node");
    }
    if (executable.nodes[index].device != current().device)
      refuse(kInvalidValue, "a node cannot change its context");
    executable.nodes[index].work = kernel_work(checked(call));
  });
}

// The second version of a kernel node's parameters adds fields that count only with no function.

STANDIN_ENTRY cuGraphAddKernelNode_v2(Handle* handle, Handle graph, const Handle* after,
                                      size_t count, const KernelCall* call) {
  return cuGraphAddKernelNode(handle, graph, after, count, call);
}

STANDIN_ENTRY cuGraphExecKernelNodeSetParams_v2(Handle handle, Handle node,
                                                const KernelCall* call) {
  return cuGraphExecKernelNodeSetParams(handle, node, call);
}

STANDIN_ENTRY cuGraphLaunch(Handle handle, Handle stream) {
  return entry(__func__, [&] {
    Executable& executable = *graphs().executables.at(handle);
    Queue& queue = own_queue(stream);
    end_of(stream);
    for (const Graph::Node& node : executable.nodes) {
      if (node.device != queue.stream->device)
        refuse(kInvalidValue, "a node is of another context");
    }
    machine().streams.wait(*queue.stream, executable.latest);
    for (const size_t node : launch_order(executable.nodes))
      machine().enqueue(*queue.stream, executable.nodes[node].work);
    executable.latest = queue.stream->end();
  });
}

STANDIN_ENTRY cuGraphExecDestroy(Handle executable) {
  return entry(__func__, [&] { graphs().executables.remove(executable); });
}

}  // namespace standin::cuda
