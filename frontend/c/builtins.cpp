// The built-ins that a host needs and a .fuse program does not: what the language has syntax for,
// and what touches devices or files.
#include "frontend/text/builtins.hpp"

#include "frontend/c/jitted.hpp"
#include "frontend/record.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/npy.hpp"
#include "hotfuse/ode.hpp"
#include "hotfuse/ops.hpp"
#include "runtime/gpu/devices.hpp"
#include "runtime/gpu/gpu.hpp"
#include "support/process.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::c {
namespace {

using text::Builtins;
using text::Call;

Index index_of(const Call& call, const Value& item) {
  if (item.is_none()) return newaxis;
  if (item.as<std::int64_t>() != nullptr) return item.integer();
  const auto* word = item.as_string();
  if (word != nullptr && *word == "...") return ellipsis;
  const auto refuse = [&] {
    fail(ErrorKind::Type,
         "{}: an index is an integer, None, \"...\" or a list [start, stop, step] of integers and "
         "Nones, not {}",
         call.name(), item.describe());
  };
  std::array<std::optional<std::int64_t>, 3> parts;
  const text::Values* given = item.as_list();
  if (given == nullptr || given->size() > parts.size()) refuse();
  for (std::size_t i = 0; i < given->size(); ++i) {
    if ((*given)[i].is_none()) continue;
    if ((*given)[i].as<std::int64_t>() == nullptr) refuse();
    parts[i] = (*given)[i].integer();
  }
  return Slice(parts[0], parts[1], parts[2].value_or(1));
}

std::vector<Index> indices_of(const Call& call) {
  std::vector<Index> indices;
  for (const Value& item : call.positional_rest()) indices.push_back(index_of(call, item));
  return indices;
}

void add_arrays(Builtins& table) {
  table.add("slice", "x, ...", [](Call& c) { return c.array("x")[indices_of(c)]; });
  table.add("slice_update", "x, value, ...",
            [](Call& c) { return slice_update(c.array("x"), indices_of(c), c.array("value")); });
  table.add("result_type", "a, b", [](Call& c) {
    for (const std::string_view key : {"a", "b"}) {
      if (!c.has(key)) c.refuse(key, "a dtype such as float32");
    }
    return result_type(*c.dtype("a"), *c.dtype("b"));
  });
  table.add("ode.check", "status", [](Call& c) {
    ode::check(c.array("status"));
    return Value();
  });
}

Array make_empty(const Call& call) {
  if (!call.has("dtype")) call.refuse("dtype", "a dtype such as float32");
  const DType dtype = *call.dtype();
  const Shape shape = call.shape();
  const Device device = string_of(call, "device");
  ir::check_shape("empty", shape);
  const std::size_t bytes = static_cast<std::size_t>(ir::element_count(shape)) * itemsize(dtype);
  runtime::Storage storage = device.is_gpu() ? runtime::gpu::open(device).allocate(bytes)
                                             : runtime::Storage::allocate(bytes);
  std::byte* const data = storage.data();
  return frontend::make_stored(dtype, shape, {}, {std::move(storage), data}, device);
}

void add_devices(Builtins& table) {
  table.add("empty", "shape, dtype, device", make_empty);
  table.add("to_device", "x, device", [](Call& c) {
    const Device device = string_of(c, "device");
    std::vector<Array> leaves = leaves_of(c.value("x"));
    for (Array& leaf : leaves) leaf = to_device(leaf, device);
    return with_leaves(c.value("x"), leaves);
  });
  table.add("block_until_ready", "x", [](Call& c) {
    for (const Array& leaf : leaves_of(c.value("x"))) leaf.block_until_ready();
    return c.value("x");
  });
  table.add("default_device", "", [](Call&) { return Value(to_string(default_device())); });
  table.add("devices", "", [](Call&) {
    text::Values names;
    for (const Device device : devices()) names.emplace_back(to_string(device));
    return Value::list(std::move(names));
  });
  table.add("trim_memory", "", [](Call&) {
    trim_memory();
    return Value();
  });
}

void add_files(Builtins& table) {
  table.add("load_npy", "path", [](Call& c) { return load_npy(string_of(c, "path")); });
  table.add("load_idx", "path", [](Call& c) { return load_idx(string_of(c, "path")); });
  table.add("save_npy", "path, x", [](Call& c) {
    save_npy(string_of(c, "path"), c.array("x"));
    return Value();
  });
}

struct HostBuiltins : Builtins {
  HostBuiltins() {
    add("jit",
        "function, donate_argnums=, static_argnums=, name=, file=, line=, argnames=, "
        "variant_of=, constants=",
        make_jitted);
    add("is_profiled", "", [](Call&) { return Value(timeline::is_on()); });
    add("trace", "function, ...", make_traced);
    add_arrays(*this);
    add_devices(*this);
    add_files(*this);
  }
};

}  // namespace

// These come first, so that a later built-in of the format changes the meaning of none.
const Value* find_builtin(std::string_view name) {
  const auto& rows = process_wide<HostBuiltins>().rows();
  const auto found = rows.find(name);
  return found != rows.end() ? &found->second : text::find_builtin(name);
}

std::vector<std::string_view> builtin_names() {
  std::vector<std::string_view> names = text::builtin_names();
  for (const auto& row : process_wide<HostBuiltins>().rows()) names.push_back(row.first);
  return names;
}

}  // namespace hotfuse::c
