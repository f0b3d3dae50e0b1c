// hotfuse_run: a jitted function from the caller's memory to the caller's memory. Once it has its
// plan, a call does not reach malloc.
#include <algorithm>

#include "frontend/c/jitted.hpp"
#include "frontend/c/shortcut.hpp"
#include "frontend/free_list.hpp"
#include "frontend/text/interpreter.hpp"
#include "hotfuse/compile.hpp"
#include "hotfuse/interop.hpp"
#include "support/spelling.hpp"

namespace hotfuse::c {
namespace {

using detail::JitCall;

/// The buffers of one call: its outputs, and then its inputs.
struct Buffers {
  struct Return {
    void operator()(Buffers* buffers) const {
      buffers->arrays.clear();
      buffers->names.clear();
      buffers->short_call.clear();
      frontend::FreeList<Buffers, 1>::give(buffers);
    }
  };

  /// Items lie as far apart as the caller's release has them.
  void add(const hotfuse_buffer* given, std::size_t count, std::string_view name) {
    if (items_of(given, count, name).empty()) return;
    const std::size_t step = stated_size(given, kFirstSize<hotfuse_buffer>, name);
    for (std::size_t i = 0; i < count; ++i) {
      try {
        const auto* item = reinterpret_cast<const hotfuse_buffer*>(
            reinterpret_cast<const std::byte*>(given) + (i * step));
        if (item->struct_size != step) {
          misuse(ErrorKind::Value, "its struct_size is {}, not {}", item->struct_size, step);
        }
        const hotfuse_buffer buffer = read_struct(item, name);
        arrays.push_back(borrow_buffer(buffer));
        names.emplace_back(buffer.name != nullptr ? buffer.name : "");
      } catch (const Error& error) {
        misuse(error.kind(), "item {} of '{}': {}", i, name, error.what());
      }
    }
  }

  detail::Arrays arrays;
  std::vector<std::string_view> names;
  ShortCall short_call;
  Buffers* next_free = nullptr;
};

/// The arrays of `result` that the outputs ask for.
detail::Arrays choose(const Value& result, std::span<const std::string_view> wanted) {
  detail::Arrays leaves = leaves_of(result);
  if (std::ranges::all_of(wanted, &std::string_view::empty)) {
    if (leaves.size() == wanted.size()) return leaves;
    misuse(ErrorKind::Value, "the function gives {} arrays, but there are {} outputs",
           leaves.size(), wanted.size());
  }
  const std::vector<std::string> paths = leaf_names(result, "");
  std::vector<std::string_view> known;
  std::unordered_map<std::string_view, Array> named;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].empty()) continue;
    named.emplace(known.emplace_back(std::string_view(paths[i]).substr(1)), leaves[i]);
  }
  detail::Arrays chosen;
  for (const std::string_view name : wanted) {
    if (name.empty())
      misuse(ErrorKind::Value, "output {} has no name, but others do", chosen.size());
    const auto found = named.find(name);
    if (found == named.end()) {
      misuse(ErrorKind::Index, "the function gives no array named '{}'{}", name,
             suggest(name, known));
    }
    chosen.push_back(found->second);
  }
  return chosen;
}

/// `tracers` and `names` are those of the outputs and then of the inputs.
detail::Arrays call_on(const Value& function, detail::Leaves tracers,
                       std::span<const std::string_view> names, std::size_t outputs) {
  text::Arguments arguments;
  for (std::size_t i = outputs; i < tracers.size(); ++i) {
    if (names[i].empty()) {
      arguments.positional.emplace_back(tracers[i]);
    } else {
      arguments.keywords.emplace_back(names[i], tracers[i]);
    }
  }
  return choose(text::Interpreter::shared().call(function, std::move(arguments)),
                names.first(outputs));
}

detail::CallNote note_of(std::span<const std::string_view> names, std::size_t outputs,
                         const Jitted& jitted) {
  const std::vector<std::string>& argnames = jitted.argnames;
  detail::CallNote note;
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::string name(names[i]);
    if (name.empty() && i < outputs) name = fmt::format("output {}", i);
    if (name.empty()) {
      const std::size_t input = i - outputs;
      name = input < argnames.size() ? argnames[input] : fmt::format("input {}", input);
    }
    note.arguments.push_back({.name = std::move(name), .leaves = 1});
  }
  note.arguments.insert(note.arguments.end(), jitted.constants.begin(), jitted.constants.end());
  return note;
}

const Jitted& jitted_of(const hotfuse_value* handle) {
  const Value& value = value_of(handle, "function");
  const Jitted* jitted = as_jitted(value);
  if (jitted == nullptr) refuse_kind(value, "function", "one that the built-in 'jit' made");
  return *jitted;
}

/// Finds or makes the plan for these buffers. Runs it too if `is_run`, on a GPU in `stream`.
void call_on_buffers(const hotfuse_value* function, const hotfuse_buffer* inputs,
                     std::size_t input_count, const hotfuse_buffer* outputs,
                     std::size_t output_count, bool is_run, void* stream) {
  const Jitted& jitted = jitted_of(function);
  if (output_count == 0) misuse(ErrorKind::Value, "there are no outputs");
  const std::unique_ptr<Buffers, Buffers::Return> buffers(frontend::FreeList<Buffers, 1>::take());
  JitCall jit(*jitted.runs);
  if (is_run && buffers->short_call.run(*jitted.shortcuts, *jitted.runs,
                                        items_of(outputs, output_count, "outputs"),
                                        items_of(inputs, input_count, "inputs"))) {
    return;
  }

  buffers->add(outputs, output_count, "outputs");
  // Host memory would otherwise follow the default device.
  for (Array& output : buffers->arrays) output = to_device(output, output.device());
  buffers->add(inputs, input_count, "inputs");

  JitCall::Arguments& flat = jit.arguments();
  for (const Array& array : buffers->arrays) flat.leaves.push_back(&array);
  for (const std::string_view name : buffers->names) detail::append_text(flat.structure, name);
  flat.structure.push_back(jitted.variant);
  jit.set_destinations(output_count);
  if (!jit.find()) {
    const auto on_tracers = [&](detail::Leaves tracers) {
      return JitCall::Results{call_on(jitted.function, tracers, buffers->names, output_count), {}};
    };
    jit.trace(on_tracers, note_of(buffers->names, output_count, jitted));
  }
  if (!is_run) return;
  // `find` has extended the structure to the plan's whole key.
  buffers->short_call.remember(*jitted.shortcuts, buffers->arrays,
                               frontend::digest_of(flat.structure));
  on_stream({buffers->arrays[0].device(), stream}, [&] { jit.run(); });
}

}  // namespace

extern "C" {

HOTFUSE_C_API hotfuse_status hotfuse_run(const hotfuse_value* function,
                                         const hotfuse_buffer* inputs, std::size_t input_count,
                                         const hotfuse_buffer* outputs, std::size_t output_count,
                                         const hotfuse_run_options* options) {
  return guard(__func__, [&] {
    void* const stream = options != nullptr ? read_struct(options, "options").stream : nullptr;
    call_on_buffers(function, inputs, input_count, outputs, output_count, true, stream);
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_compile(const hotfuse_value* function,
                                             const hotfuse_buffer* inputs, std::size_t input_count,
                                             const hotfuse_buffer* outputs,
                                             std::size_t output_count) {
  return guard(__func__, [&] {
    call_on_buffers(function, inputs, input_count, outputs, output_count, false, nullptr);
    wait_for_compiles();
  });
}

}  // extern "C"
}  // namespace hotfuse::c
