// The module hotfuse._core, with the settings, the counters, files and programs.
#include "convert.hpp"
#include "hotfuse/compile.hpp"
#include "hotfuse/host.hpp"
#include "hotfuse/npy.hpp"
#include "hotfuse/options.hpp"
#include "hotfuse/replace.hpp"
#include "hotfuse/stats.hpp"
#include "hotfuse/text.hpp"
#include "sources.hpp"

namespace hotfuse::python {
namespace {

/// Gives `visit` the name and the member of each setting.
template <class Visit>
void for_each_setting(Options& options, const Visit& visit) {
  visit("cache_dir", options.cache_dir);
  visit("cache_size", options.cache_size);
  visit("cache_shared", options.cache_shared);
  visit("threads", options.threads);
  visit("cpu_target", options.cpu_target);
  visit("fusion", options.fusion);
  visit("fast_math", options.fast_math);
  visit("flush_subnormals", options.flush_subnormals);
  visit("gpu_compiler", options.gpu_compiler);
  visit("device", options.device);
  visit("gpu_memory", options.gpu_memory);
  visit("compile", options.compile);
  visit("bundles", options.bundles);
  visit("remote_cache", options.remote_cache);
  visit("remote_cache_secret", options.remote_cache_secret);
  visit("trace", options.trace);
}

nb::object read_options() {
  nb::dict settings;
  Options current = options();
  for_each_setting(current, [&]<class T>(const char* name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      settings[name] = static_cast<int>(value);
    } else {
      settings[name] = to_python(value);
    }
  });
  return settings;
}

void write_options(nb::handle changes) {
  Options next = options();
  for_each_setting(next, [&]<class T>(const char* name, T& value) {
    if (nb::borrow<nb::dict>(changes).contains(name)) value = as<T>(changes[name], name);
  });
  set_options(next);
}

nb::object read_stats() {
  const Stats now = stats();
  nb::dict counts;
  counts["traces"] = now.traces;
  counts["compiles"] = now.compiles;
  counts["cache_hits"] = now.cache_hits;
  counts["cache_misses"] = now.cache_misses;
  counts["launches"] = now.launches;
  counts["interpreted_launches"] = now.interpreted_launches;
  counts["allocations"] = now.allocations;
  return counts;
}

nb::object device_names() {
  std::vector<std::string> names;
  for (const Device device : devices()) names.push_back(to_string(device));
  return to_python(names);
}

/// A step of the program, or else its inputs and initial state.
NamedArrays run_program(nb::handle program, const NamedArrays& given, std::uint64_t seed,
                        bool steps) {
  const auto& own = nb::cast<const Program&>(program);
  return steps ? own(given, seed) : own.initialize(given, seed);
}

void replace_file(const std::string& path, nb::handle write) {
  const auto write_in_python = [&](int descriptor) {
    call(write, descriptor);
    return true;
  };
  if (detail::replace_file(path, write_in_python)) return;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

void bind_process(nb::module_& module) {
  module.attr("__version__") = HOTFUSE_VERSION;
  define(module, "options", read_options);
  define(module, "set_options", write_options);
  define(module, "stats", read_stats);
  define(module, "devices", device_names);
  define(module, "default_device", +[] { return to_string(default_device()); });
  define(module, "wait_for_compiles", wait_for_compiles);
  define(module, "trim_memory", trim_memory);
  define(
      module, "set_openblas_file",
      +[](const std::string& path) { detail::set_openblas_file(path.c_str()); });
}

void bind_files(nb::module_& module) {
  define(module, "load_npy", load_npy);
  define(module, "save_npy", save_npy);
  define(module, "replace_file", replace_file);
  define(module, "load_idx", load_idx);
  const nb::class_<Program> type(module, "Program");
  define(
      module, "parse", +[](const std::string& source, const std::string& name) {
        return nb::cast(Program::parse(source, name));
      });
  define(
      module, "load_program",
      +[](const std::string& path) { return nb::cast(Program::load(path)); });
  define(module, "run_program", run_program);
}

}  // namespace
}  // namespace hotfuse::python

NB_MODULE(_core, module) {
  using namespace hotfuse::python;
  join_interpreter(module);
  bind_array(module);
  bind_exchange(module);
  bind_functions(module);
  bind_tree(module);
  bind_jit(module);
  bind_sources(module);
  bind_snapshot(module);
  bind_tensor_function(module);
  bind_transforms(module);
  bind_libraries(module);
  bind_process(module);
  bind_files(module);
  bind_bundles(module);
  bind_profile(module);
}
