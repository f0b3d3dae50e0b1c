// The kernels of a bundle: how each is named and stored. A kernel's name depends on no compiler,
// so a bundle serves beside any compiler, or none.
#pragma once

#include <string>
#include <vector>

#include "cache/bundle_file.hpp"
#include "codegen/request.hpp"

namespace hotfuse::runtime {

/// The part that holds the `kernel_dialect()` of the release that made the bundle.
constexpr std::string_view kDialectPart = "dialect";

/// Stands for what a serialized kernel means, and for how its code is called. Code serves only a
/// release with the same dialect; any other has to compile the bundle's graphs again.
std::string kernel_dialect();

/// The empty part that says that a bundle was made for a target.
std::string target_part(std::string_view target);

/// The name of the part with the code for `request`.
std::string code_part(const codegen::Request& request);

struct BundledKernel {
  codegen::Request request;  ///< With no toolchain. Of its arithmetic, only the options are kept.
  codegen::Code code;
};

std::string pack_kernel(const BundledKernel& kernel);

/// A bundle, as the runtime sees it. Errors name the file.
class CodeBundle : public cache::BundleFile {
 public:
  explicit CodeBundle(const std::string& path);
  CodeBundle(std::string_view bytes, std::string name);

  /// Including any that this release does not know.
  [[nodiscard]] std::vector<std::string> targets() const;
  [[nodiscard]] std::span<const Part> kernels(std::string_view target) const;
  [[nodiscard]] BundledKernel kernel(const Part& part) const;

  [[nodiscard]] const std::string& dialect() const { return dialect_; }
  /// Why this release cannot use its code, and what to do. Empty if it can.
  [[nodiscard]] const std::string& mismatch() const { return mismatch_; }

 private:
  void read_dialect();

  std::string dialect_;
  std::string mismatch_;
};

}  // namespace hotfuse::runtime
