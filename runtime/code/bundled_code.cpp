#include "runtime/code/bundled_code.hpp"

#include "cache/packing.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {

// A release that keeps the first two numbers must raise kKernelAbi if it changes what a kernel
// means, or mends wrong code. The digest is there because kernels hold ops and dtypes by number.
std::string kernel_dialect() {
  cache::Packer tables;
  for (int op = 0; op < ir::kOpCount; ++op) tables.text(ir::info(static_cast<ir::Op>(op)).name);
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) tables.text(name(static_cast<DType>(dtype)));
  tables.number(ir::kHeaderWords).number(ir::kBlockThreads).count(ir::kSlots);
  tables.number(ir::kSumBlockSteps);
  return fmt::format("Hotfuse {}, kernel ABI {}, tables {}", HOTFUSE_RELEASE, ir::kKernelAbi,
                     digest(tables.bytes).hex().substr(0, 8));
}

std::string target_part(std::string_view target) { return fmt::format("target/{}", target); }

std::string code_part(const codegen::Request& request) {
  cache::Packer key;
  key.text(request.name).text(request.kernel);  // A GPU finds the function by its name.
  key.flag(request.arithmetic.fast_math).flag(request.arithmetic.flush_subnormals);
  return fmt::format("code/{}/{}", request.target, digest(key.bytes).hex());
}

std::string pack_kernel(const BundledKernel& kernel) {
  const auto& [request, code] = kernel;
  cache::Packer out;
  out.text(request.name).text(request.target).text(request.kernel);
  out.flag(request.arithmetic.fast_math).flag(request.arithmetic.flush_subnormals);
  out.text(code.bytes).number(code.entry).text(code.cubin);
  return std::move(out.bytes);
}

CodeBundle::CodeBundle(const std::string& path) : BundleFile(path) { read_dialect(); }

CodeBundle::CodeBundle(std::string_view bytes, std::string name)
    : BundleFile(bytes, std::move(name)) {
  read_dialect();
}

void CodeBundle::read_dialect() {
  const Part* part = find(kDialectPart);
  if (part == nullptr) refuse("it is damaged: it does not say which release made it");
  dialect_ = read(*part);
  if (const std::string ours = kernel_dialect(); dialect_ != ours) {
    mismatch_ = fmt::format(
        "bundle {}: its code is for {}, and this is {}; compile it again with `hotfuse precompile`",
        name(), dialect_, ours);
  }
}

std::vector<std::string> CodeBundle::targets() const { return names_under(target_part("")); }

std::span<const CodeBundle::Part> CodeBundle::kernels(std::string_view target) const {
  return under(fmt::format("code/{}/", target));
}

BundledKernel CodeBundle::kernel(const Part& part) const {
  const std::string content = read(part);
  BundledKernel kernel;
  auto& [request, code] = kernel;
  try {
    cache::Unpacker in(content);
    request.name = in.text();
    request.target = in.text();
    request.kernel = in.text();
    request.arithmetic.fast_math = in.flag();
    request.arithmetic.flush_subnormals = in.flag();
    code.bytes = in.text();
    code.entry = static_cast<std::uint32_t>(in.index(code.bytes.size()));
    code.cubin = in.text();
  } catch (const Error& error) {
    refuse(fmt::format("it is damaged: in {}, {}", part.name, error.what()));
  }
  if (code_part(request) != part.name) {
    refuse(fmt::format("it is damaged: {} holds another kernel", part.name));
  }
  return kernel;
}

}  // namespace hotfuse::runtime
