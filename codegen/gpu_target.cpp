#include "codegen/gpu_target.hpp"

#include <charconv>
#include <string>

#include "support/error.hpp"

namespace hotfuse::codegen {

int capability(const Target& target) {
  ensure(target.family == Family::Nvidia, "only an NVIDIA target has a compute capability");
  const std::string_view digits = target.name.substr(target.name.find('_') + 1);
  int number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return number;
}

const Target& nvidia_target(int major, int minor) {
  const Target* best = nullptr;
  for (const Target& target : targets()) {
    if (target.family != Family::Nvidia || capability(target) > (10 * major) + minor) continue;
    if (llvm_major() != 0 && target.first_llvm > llvm_major()) continue;
    if (best == nullptr || capability(target) > capability(*best)) best = &target;
  }
  if (best == nullptr) {
    fail(ErrorKind::Compile, "target: this GPU has compute capability {}.{}; Hotfuse needs 3.7",
         major, minor);
  }
  return *best;
}

const Target& amd_target(std::string_view id) {
  const std::string_view processor = id.substr(0, id.find(':'));
  std::string known;
  for (const Target& target : targets()) {
    if (target.family != Family::Amd) continue;
    if (target.name == processor) return target;
    known.append(known.empty() ? "" : ", ").append(target.name);
  }
  fail(ErrorKind::Compile,
       "target: the AMD GPU '{}' is not known; Hotfuse has code for {}. HSA_OVERRIDE_GFX_VERSION "
       "can make a close relative pass for one of these",
       processor, known);
}

}  // namespace hotfuse::codegen
