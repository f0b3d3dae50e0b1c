// What hotfuse._profile is built on.
#include "hotfuse/profile.hpp"

#include "convert.hpp"

namespace hotfuse::python {

void bind_profile(nb::module_& module) {
  nb::class_<Profiler>(module, "Profiler")
      .def(nb::init<>())
      .def("stop", &Profiler::stop)
      .def("summary", [](const Profiler& self) { return to_python(self.summary()); })
      .def("json", [](const Profiler& self) { return to_python(self.json()); })
      .def("html", [](const Profiler& self) { return to_python(self.html()); })
      .def("trace", [](const Profiler& self) { return to_python(self.trace()); });
  const nb::class_<ProfileRange> range(module, "ProfileRange");
  define(
      module, "begin_range", +[](const std::string& name) {
        return nb::cast(new ProfileRange(name), nb::rv_policy::take_ownership);
      });
  define(
      module, "note_fallback",
      +[](const std::string& operation, const std::string& reason, const std::string& file,
          int line) {
        detail::report_fallback(operation, reason, file, static_cast<std::uint32_t>(line));
      });
}

}  // namespace hotfuse::python
