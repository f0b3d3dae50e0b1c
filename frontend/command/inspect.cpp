// `hotfuse inspect` and `hotfuse cache import`. Each checks all of a bundle before it does
// anything.
#include <algorithm>

#include "cache/store.hpp"
#include "codegen/protocol.hpp"
#include "frontend/bundle/stored.hpp"
#include "frontend/command/commands.hpp"
#include "frontend/command/files.hpp"
#include "frontend/command/words.hpp"
#include "frontend/files/atomic_file.hpp"
#include "runtime/code/bundled_code.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "support/characters.hpp"
#include "support/error.hpp"
#include "support/options.hpp"

namespace hotfuse::command {
namespace {

using runtime::BundledKernel;
using runtime::CodeBundle;

void check_all(const CodeBundle& file) {
  for (const auto& part : file.under("")) static_cast<void>(file.read(part));
}

/// A kernel's code in one form.
struct Form {
  std::string_view extension;
  std::string_view bytes;
};

/// By the target's name, since it may be one that this release lacks.
std::vector<Form> forms_of(const BundledKernel& kernel) {
  const auto& [request, code] = kernel;
  if (request.target.starts_with("gfx")) return {{"hsaco", code.bytes}};
  if (!request.target.starts_with("sm_")) return {{"bin", code.bytes}};
  if (code.cubin.empty()) return {{"ptx", code.bytes}};
  return {{"ptx", code.bytes}, {"cubin", code.cubin}};
}

/// Such as "add_exp-0123abcd". Kernels may share a name.
std::string label_of(const CodeBundle::Part& part, const BundledKernel& kernel) {
  constexpr std::size_t kDigits = 8;
  return fmt::format("{}-{}", kernel.request.name,
                     part.name.substr(part.name.rfind('/') + 1, kDigits));
}

void extract(const std::string& folder, std::string name, const Form& form) {
  // The name came from the file, and must not lead out of the folder.
  std::ranges::replace_if(name, [](char c) { return c == '/' || c <= ' '; }, '_');
  const std::string path = fmt::format("{}/{}.{}", folder, name, form.extension);
  frontend::replace_file(path, {form.bytes}, "cannot write " + path);
}

void show_target(const CodeBundle& file, const std::string& target, const std::string& folder) {
  fmt::print("\ntarget {}: {}\n", printable(target),
             counted(file.kernels(target).size(), "kernel", "kernels"));
  for (const auto& part : file.kernels(target)) {
    const BundledKernel kernel = file.kernel(part);
    const std::string label = label_of(part, kernel);
    std::string details;
    for (const Form& form : forms_of(kernel)) {
      append_item(details, fmt::format("{} {}", form.extension, format_size(form.bytes.size())));
      if (!folder.empty()) extract(folder, fmt::format("{}.{}", label, target), form);
    }
    if (kernel.request.arithmetic.fast_math) append_item(details, "fast math");
    if (kernel.request.arithmetic.flush_subnormals) append_item(details, "flushes subnormals");
    fmt::print("  {}: {}\n", printable(label), details);
  }
}

std::string describe_function(const CodeBundle& file, const CodeBundle::Part& part) {
  const bundle::Function function = bundle::read_function(file, part);
  const ir::Graph& graph = function.graph;
  std::string text =
      fmt::format("\nfunction {}\n", printable(part.name.substr(bundle::kFunctionParts.size())));
  const auto add = [&](std::string_view role, const auto& ports, ir::Nodes nodes) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const ir::Node node = graph[nodes[i]];
      text +=
          fmt::format("  {} {}: {}\n", role, printable(ports[i].name),
                      ports[i].is_number ? "a number" : ir::format_type(node.dtype, node.shape));
    }
  };
  add("input", function.inputs, graph.inputs());
  add("output", function.outputs, graph.outputs());
  return text;
}

/// The kernels of one target, under the keys that this installation would look for.
std::vector<cache::Item> items_for(const CodeBundle& file, const codegen::Target& target) {
  const codegen::Toolchain toolchain = runtime::toolchain_for(target);
  std::vector<cache::Item> items;
  for (const auto& part : file.kernels(target.name)) {
    auto [request, code] = file.kernel(part);
    const ir::Arithmetic chosen = std::exchange(request.arithmetic, target.arithmetic);
    request.arithmetic.fast_math = chosen.fast_math;
    request.arithmetic.flush_subnormals = chosen.flush_subnormals;
    request.toolchain = toolchain;
    items.push_back(
        {runtime::kernel_key(request), runtime::describe_key(request), codegen::encode(code)});
  }
  return items;
}

}  // namespace

void inspect(const std::string& path, const std::string& folder) {
  const CodeBundle file(path);
  check_all(file);
  const auto calls = file.under(bundle::kCallParts);
  for (const auto& part : calls) bundle::read_call(file, part);
  std::string functions;
  for (const auto& part : file.under(bundle::kFunctionParts)) {
    functions += describe_function(file, part);
  }
  std::string targets;
  for (const std::string& target : file.targets()) append_item(targets, printable(target));
  if (!folder.empty()) prepare_folder(folder);

  fmt::print("bundle: {}\nsize: {}\nmade by: {}\ntargets: {}\nrecorded graphs: {}\n{}", path,
             format_size(file.size()), printable(file.dialect()), targets, calls.size(), functions);
  if (!file.mismatch().empty()) fmt::print(stderr, "note: {}\n", printable(file.mismatch()));
  for (const std::string& target : file.targets()) show_target(file, target, folder);
}

void cache_import(const std::vector<std::string>& files) {
  std::vector<cache::Item> items;
  for (const std::string& path : files) {
    const CodeBundle file(path);
    check_all(file);
    if (!file.mismatch().empty()) fail(ErrorKind::Value, "{}", file.mismatch());
    for (const codegen::Target& target : codegen::targets()) {
      if (file.kernels(target.name).empty()) continue;
      std::ranges::move(items_for(file, target), std::back_inserter(items));
      if (!codegen::runs_here(target) || &target == &runtime::cpu_target()) continue;
      fmt::print(stderr, "note: the kernels for {0} are used with HOTFUSE_CPU_TARGET={0}\n",
                 target.name);
    }
  }
  const cache::Store store(options());
  store.put(items);
  const auto kept = std::ranges::count_if(
      items, [&](const cache::Item& item) { return store.get_local(item.key).has_value(); });
  if (kept < std::ssize(items)) {
    fail(ErrorKind::Io,
         "import: the cache kept {} of {}; it must be writable, with room under HOTFUSE_CACHE_SIZE",
         kept, counted(items.size(), "kernel", "kernels"));
  }
  fmt::print("imported {}\n", counted(kept, "kernel", "kernels"));
}

}  // namespace hotfuse::command
