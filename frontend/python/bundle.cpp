// Bundles, and the precompiler that writes them.
#include "hotfuse/bundle.hpp"

#include "convert.hpp"

namespace hotfuse::python {
namespace {

/// A bundle or one of its functions, after the bytes that it may be reading in place.
template <class T>
struct InPlace {
  std::shared_ptr<const void> bytes;
  T value;
};

using Loaded = InPlace<Bundle>;
using Function = InPlace<BundledFunction>;

nb::object ports_to_python(const std::vector<BundledFunction::Port>& ports) {
  nb::dict types;
  for (const auto& port : ports) types[to_python(port.name)] = to_tuple(port.dtype, port.shape);
  return types;
}

void bind_loading(nb::module_& module) {
  nb::class_<Function>(module, "BundledFunction", "A function from a bundle, which stays loaded.")
      .def_prop_ro(
          "inputs", [](const Function& self) { return ports_to_python(self.value.inputs()); },
          "The (dtype, shape) of each input, by name.")
      .def_prop_ro(
          "outputs", [](const Function& self) { return ports_to_python(self.value.outputs()); },
          "The (dtype, shape) of each output, by name.")
      .def(
          "__call__",
          [](const Function& self, nb::handle inputs) {
            const Loans loans;
            return to_python(self.value(as<NamedArrays>(inputs, "BundledFunction")));
          },
          "From a dict with every input to one with the outputs.");
  nb::class_<Loaded>(module, "Bundle")
      .def("targets", [](const Loaded& self) { return to_python(self.value.targets()); })
      .def("functions", [](const Loaded& self) { return to_python(self.value.functions()); })
      .def("function", [](const Loaded& self, nb::handle name) {
        return Function{self.bytes, self.value.function(as_text(name, "Bundle"))};
      });
  define(
      module, "load_bundle",
      +[](const std::string& path) { return nb::cast(Loaded{{}, Bundle::load(path)}); });
  define(
      module, "bundle_from_bytes", +[](nb::handle given, const std::string& name) {
        const nb::bytes bytes(given);
        const std::span all(static_cast<const std::byte*>(bytes.data()), bytes.size());
        return nb::cast(Loaded{keep(bytes), Bundle::from_bytes(all, name)});
      });
}

void bind_precompiler(nb::module_& module) {
  using Texts = std::vector<std::string>;
  constexpr const char* kName = "Precompiler";
  nb::class_<Precompiler>(module, kName)
      .def(nb::init())
      .def("add_calls",
           [](Precompiler& self, nb::handle work) { self.add_calls([&] { call(work); }); })
      .def("add_command",
           [](Precompiler& self, nb::handle given) { self.add_command(as<Texts>(given, kName)); })
      .def("add_function",
           [](Precompiler& self, nb::handle name, nb::handle function, nb::handle like) {
             self.add_function(as_text(name, kName), as<Precompiler::Function>(function, kName),
                               as<NamedArrays>(like, kName));
           })
      .def("add_bundle",
           [](Precompiler& self, nb::handle path) { self.add_bundle(as_text(path, kName)); })
      .def("write",
           [](const Precompiler& self, nb::handle path, nb::handle targets, nb::handle progress) {
             self.write(as_text(path, kName), as<Texts>(targets, kName),
                        [&](std::string_view stage, std::size_t done, std::size_t total) {
                          call(progress, std::string(stage), done, total);
                        });
           });
}

}  // namespace

void bind_bundles(nb::module_& module) {
  bind_loading(module);
  bind_precompiler(module);
}

}  // namespace hotfuse::python
