// Functions on named arrays: .fuse programs, and those of bundles.
#include "frontend/c/boundary.hpp"
#include "hotfuse/bundle.hpp"
#include "hotfuse/text.hpp"

namespace hotfuse::c {
namespace {

using text::Call;

/// A keyword may hold a tree, whose arrays are named by their paths.
NamedArrays named_arguments(const Call& call) {
  if (!call.rest().positional.empty()) {
    fail(ErrorKind::Type, "{}: its inputs must be given by name", call.name());
  }
  NamedArrays arrays;
  for (const auto& [key, tree] : call.rest().keywords) {
    if (!tree.is_leaf() && tree.as_list() == nullptr && tree.as_record() == nullptr) {
      fail(ErrorKind::Type, "{}: '{}' must hold arrays, not {}", call.name(), key, tree.describe());
    }
    const std::vector<Array> leaves = leaves_of(tree);
    const std::vector<std::string> names = leaf_names(tree, key);
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (arrays.emplace(names[i], leaves[i]).second) continue;
      fail(ErrorKind::Type, "{}: '{}' is given twice", call.name(), names[i]);
    }
  }
  return arrays;
}

Value record_of(const NamedArrays& arrays) {
  std::vector<std::string_view> keys;
  text::Values items;
  for (const auto& [name, array] : arrays) {
    keys.emplace_back(name);
    items.emplace_back(array);
  }
  return Value::record(keys, std::move(items));
}

Value program_value(const Program& program, std::uint64_t seed) {
  const auto initialize = [program, seed](Call& call) {
    return record_of(program.initialize(named_arguments(call), seed));
  };
  const auto step = [program, seed](Call& call) {
    return record_of(program(named_arguments(call), seed));
  };
  return Value::record(
      {"initialize"}, {Value::function(text::make_function("initialize", "...", initialize))},
      std::make_shared<const text::Function>(text::make_function("program", "...", step)));
}

Value strings_value(const std::vector<std::string>& strings) {
  text::Values items;
  for (const std::string& string : strings) items.emplace_back(string);
  return Value::list(std::move(items));
}

Value ports_value(const std::vector<BundledFunction::Port>& ports) {
  std::vector<std::string_view> names;
  text::Values types;
  for (const auto& [name, dtype, shape] : ports) {
    names.emplace_back(name);
    types.push_back(
        Value::record({"dtype", "shape"}, {dtype, Value::list({shape.begin(), shape.end()})}));
  }
  return Value::record(names, std::move(types));
}

Value function_value(const BundledFunction& function, std::string_view name) {
  // A Function only views its name, so its body keeps that.
  const auto kept = std::make_shared<const std::string>(name);
  const auto body = [function, kept](Call& call) {
    return record_of(function(named_arguments(call)));
  };
  return Value::record(
      {"inputs", "outputs"}, {ports_value(function.inputs()), ports_value(function.outputs())},
      std::make_shared<const text::Function>(text::make_function(*kept, "...", body)));
}

Value bundle_value(const Bundle& bundle) {
  const auto find = [bundle](Call& call) {
    const std::string name = string_of(call, "name");
    return function_value(bundle.function(name), name);
  };
  return Value::record({"targets", "functions", "function"},
                       {strings_value(bundle.targets()), strings_value(bundle.functions()),
                        Value::function(text::make_function("function", "name", find))});
}

}  // namespace

extern "C" {

HOTFUSE_C_API hotfuse_status hotfuse_parse_program(const char* source, std::size_t bytes,
                                                   const char* name, std::uint64_t seed,
                                                   hotfuse_value** result) {
  return give(__func__, result, [&] {
    const std::string_view text(bytes > 0 ? required(source, "source") : "", bytes);
    return program_value(name != nullptr ? Program::parse(text, name) : Program::parse(text), seed);
  });
}

HOTFUSE_C_API hotfuse_status hotfuse_load_program(const char* path, std::uint64_t seed,
                                                  hotfuse_value** result) {
  return give(__func__, result,
              [&] { return program_value(Program::load(required(path, "path")), seed); });
}

HOTFUSE_C_API hotfuse_status hotfuse_load_bundle(const char* path, hotfuse_value** result) {
  return give(__func__, result, [&] { return bundle_value(Bundle::load(required(path, "path"))); });
}

HOTFUSE_C_API hotfuse_status hotfuse_bundle_from_bytes(const void* data, std::size_t bytes,
                                                       const char* name, hotfuse_value** result) {
  return give(__func__, result, [&] {
    const std::span all(static_cast<const std::byte*>(required(data, "data")), bytes);
    return bundle_value(name != nullptr ? Bundle::from_bytes(all, name) : Bundle::from_bytes(all));
  });
}

}  // extern "C"
}  // namespace hotfuse::c
