// From graphs to a bundle: gathering, planning, compiling and writing.
#include <algorithm>

#include "frontend/bundle/planning.hpp"
#include "frontend/bundle/recorded_command.hpp"
#include "frontend/bundle/recorder.hpp"
#include "frontend/elements.hpp"
#include "frontend/files/atomic_file.hpp"
#include "frontend/tracer.hpp"
#include "hotfuse/bundle.hpp"
#include "hotfuse/options.hpp"
#include "ir/simplify.hpp"
#include "ir/verify.hpp"
#include "runtime/code/bundled_code.hpp"
#include "runtime/code/code_sources.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "support/characters.hpp"
#include "support/error.hpp"
#include "support/long_work.hpp"

namespace hotfuse {
namespace {

using bundle::Call;
using Parts = std::map<std::string, std::string>;
using Targets = std::vector<const codegen::Target*>;

Targets find_targets(const std::vector<std::string>& names) {
  if (names.empty()) fail(ErrorKind::Value, "precompile: no target was given");
  Targets targets;
  for (const std::string& name : names) {
    const codegen::Target* target = &codegen::find_target(name);
    if (std::ranges::count(targets, target) == 0) targets.push_back(target);
  }
  return targets;
}

/// The call that a BundledFunction makes.
Call call_of(const bundle::Function& function) {
  Call call{function.settings, ir::simplify(function.graph)};
  call.layouts.resize(call.graph.inputs().size());
  for (const bundle::Function::Port& port : function.inputs) {
    call.places.push_back(port.is_number ? bundle::Place::Host : bundle::Place::Either);
  }
  call.places.resize(call.layouts.size(), bundle::Place::Device);
  return call;
}

/// Tells the caller how far a stage is, and lets the host stop it.
class Stage {
 public:
  Stage(std::string_view name, std::size_t total, const Precompiler::Progress& progress)
      : name_(name), total_(total), progress_(progress) {
    advance(0);
  }

  void advance(std::size_t count) {
    work_->check();
    done_ += count;
    if (!progress_) return;
    work_.reset();  // The host must have its lock again before its user's code runs.
    progress_(name_, done_, total_);
    work_.emplace();
  }

 private:
  std::string_view name_;
  std::size_t done_ = 0;
  std::size_t total_;
  const Precompiler::Progress& progress_;
  std::optional<LongWork> work_{std::in_place};
};

bundle::Kernels plan_all(const Parts& graphs, const Targets& targets,
                         const Precompiler::Progress& progress) {
  const frontend::HostScreen screen;
  Stage stage("planning", graphs.size() * targets.size(), progress);
  bundle::Kernels kernels;
  for (const auto& [name, bytes] : graphs) {
    const bool is_function = name.starts_with(bundle::kFunctionParts);
    const Call call =
        is_function ? call_of(bundle::unpack_function(bytes)) : bundle::unpack_call(bytes);
    for (const codegen::Target* target : targets) {
      kernels.merge(is_function ? bundle::kernels_for(call, *target)
                                : bundle::kernels_for_all_sizes(call, *target));
      stage.advance(1);
    }
  }
  return kernels;
}

/// Under a kernel's own key, a driver may have put its CUBIN in place of the assembler's, which
/// would make the bundle depend on what had run here.
Digest cache_key(const codegen::Request& request) {
  const Digest key = runtime::kernel_key(request);
  const bool is_nvidia = codegen::find_target(request.target).family == codegen::Family::Nvidia;
  return is_nvidia ? digest("for a bundle: " + key.hex()) : key;
}

/// Adds a part for each request, from the cache or else from the compiler.
void add_code(std::span<const codegen::Request> requests, Parts& parts) {
  std::vector<runtime::Wanted> wanted;
  for (const codegen::Request& request : requests) wanted.push_back({request, cache_key(request)});
  const auto add = [&](std::size_t i, const runtime::CompileResult& result) {
    if (const auto* error = std::get_if<Error>(&result)) throw *error;
    parts[runtime::code_part(requests[i])] =
        runtime::pack_kernel({requests[i], std::get<codegen::Code>(result)});
  };
  runtime::fetch_code(wanted, {.compiles = true, .leaves_notes = false}, add);
}

void compile_into(Parts& parts, bundle::Kernels kernels, const Targets& targets,
                  const Precompiler::Progress& progress) {
  std::map<std::string_view, codegen::Toolchain> toolchains;
  for (const codegen::Target* each : targets)
    toolchains[each->name] = runtime::toolchain_for(*each);
  std::vector<codegen::Request> requests;
  for (auto& [name, request] : kernels) {
    request.toolchain = toolchains.at(request.target);
    requests.push_back(std::move(request));
  }
  // A few for each worker at a time, so that progress shows.
  const auto batch = 4 * static_cast<std::size_t>(runtime::thread_count());
  Stage stage("compiling", requests.size(), progress);
  for (std::size_t first = 0; first < requests.size(); first += batch) {
    const auto some = std::span(requests).subspan(first, std::min(batch, requests.size() - first));
    add_code(some, parts);
    stage.advance(some.size());
  }
}

}  // namespace

struct Precompiler::Data {
  void add(const std::set<std::string>& calls) {
    for (const std::string& call : calls) graphs.emplace(bundle::call_part(call), call);
  }

  /// Throws if another function has the name of this part.
  void check_unique(const std::string& part, const std::string& bytes) const {
    const auto known = graphs.find(part);
    if (known == graphs.end() || known->second == bytes) return;
    fail(ErrorKind::Value, "precompile: two functions are named '{}'",
         printable(part.substr(bundle::kFunctionParts.size())));
  }

  Parts graphs;
};

Precompiler::Precompiler() : data_(std::make_unique<Data>()) {}
Precompiler::Precompiler(Precompiler&&) noexcept = default;
Precompiler& Precompiler::operator=(Precompiler&&) noexcept = default;
Precompiler::~Precompiler() = default;

void Precompiler::add_calls(const std::function<void()>& work) {
  bundle::Recorder recorder;
  work();
  data_->add(recorder.take());
}

void Precompiler::add_command(const std::vector<std::string>& command) {
  data_->add(bundle::record_command(command));
}

void Precompiler::add_function(const std::string& name, const Function& function,
                               const NamedArrays& like) {
  if (name.empty()) fail(ErrorKind::Value, "precompile: a function's name is empty");
  const frontend::HostScreen screen;
  bundle::Function stored{bundle::Settings::current()};
  std::vector<frontend::ArrayType> types;
  for (const auto& [input, array] : like) {
    types.push_back(frontend::type_of(array));
    stored.inputs.push_back({input, types.back().weak});
  }
  const frontend::Traced traced = frontend::trace(types, [&](detail::Leaves leaves) {
    NamedArrays inputs;
    for (const Array& leaf : leaves) inputs.emplace(stored.inputs[inputs.size()].name, leaf);
    detail::Arrays results;
    for (const auto& [output, array] : function(inputs)) {
      stored.outputs.push_back({output, array.is_weak()});
      results.push_back(array);
    }
    return results;
  });
  stored.graph = ir::simplify(traced.graph);
  stored.narrowings = traced.narrowings;
  for (const Array& array : traced.captured) {
    const std::vector<std::byte> elements = frontend::elements_of(array);
    stored.constants.emplace_back(reinterpret_cast<const char*>(elements.data()), elements.size());
  }
  const std::string part = std::string(bundle::kFunctionParts) + name;
  std::string bytes = pack(stored);
  data_->check_unique(part, bytes);
  data_->graphs.emplace(part, std::move(bytes));
}

void Precompiler::add_bundle(const std::string& path) {
  const frontend::HostScreen screen;
  const runtime::CodeBundle file(path);
  Parts graphs;
  for (const auto& part : file.under(bundle::kCallParts)) {
    Call call = bundle::read_call(file, part);
    // Simplifying twice may reorder a graph, and so lose the kernels that this release would use.
    if (!file.mismatch().empty() || !ir::is_simplified(call.graph)) {
      call.graph = ir::simplify(call.graph);
    }
    const std::string bytes = pack(call);
    graphs.emplace(bundle::call_part(bytes), bytes);
  }
  for (const auto& part : file.under(bundle::kFunctionParts)) {
    const auto added = graphs.emplace(part.name, pack(bundle::read_function(file, part))).first;
    data_->check_unique(added->first, added->second);
  }
  data_->graphs.merge(graphs);
}

void Precompiler::write(const std::string& path, const std::vector<std::string>& targets,
                        const Progress& progress) const {
  const Targets chosen = find_targets(targets);
  if (data_->graphs.empty()) fail(ErrorKind::Value, "precompile: there is no graph to compile");
  if (path.find('\0') != std::string::npos) {
    fail(ErrorKind::Value, "precompile: the path holds a null character");
  }
  Parts parts = data_->graphs;
  parts[std::string(runtime::kDialectPart)] = runtime::kernel_dialect();
  for (const codegen::Target* target : chosen) parts[runtime::target_part(target->name)];
  compile_into(parts, plan_all(data_->graphs, chosen, progress), chosen, progress);
  frontend::replace_file(path, {cache::pack_bundle(parts)}, "precompile: cannot write " + path);
}

}  // namespace hotfuse
