// A bundle for the tests of the C API, which cannot make one itself.
#pragma once

#include <functional>
#include <string>

#include "hotfuse/bundle.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "support/harness.hpp"

namespace binding {

/// Writes a bundle with the function "cube", and the kernels of `work`. Returns its bytes.
inline std::string write_bundle(const std::string& path, const std::function<void()>& work = {}) {
  hotfuse::Precompiler precompiler;
  precompiler.add_function("cube",
                           [](const hotfuse::NamedArrays& in) {
                             return hotfuse::NamedArrays{{"y", hotfuse::pow(in.at("x"), 3)}};
                           },
                           {{"x", hotfuse::zeros(2)}});
  if (work) precompiler.add_calls(work);
  precompiler.write(path, {"host"});
  return hotfuse::read_file(path, 1 << 24).value();
}

}  // namespace binding
