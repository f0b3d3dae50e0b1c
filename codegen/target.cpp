#include "codegen/target.hpp"

#include <array>
#include <string>

#include "support/error.hpp"
#include "support/spelling.hpp"

namespace hotfuse::codegen {
namespace {

constexpr Target x86(std::string_view name, int level, int vector_bytes, int vector_registers) {
  return {
      .name = name,
      .family = Family::X86,
      .machine = {.vector_bytes = vector_bytes,
                  .vector_registers = vector_registers,
                  .has_blas = true},
      .arithmetic = {.has_fma = level >= 3, .has_rounding = level >= 2, .has_float16 = level >= 3},
      .processor = name,
      .level = level};
}

constexpr Target aarch64(std::string_view name) {
  return {.name = name,
          .family = Family::AArch64,
          .machine = {.vector_bytes = 16, .vector_registers = 32, .has_blas = true},
          .processor = "generic"};
}

constexpr Target nvidia(std::string_view name, int ptx_version, int first_llvm = 0) {
  return {.name = name,
          .family = Family::Nvidia,
          .machine = {.wave = 32},
          .processor = name,
          .ptx_version = ptx_version,
          .first_llvm = first_llvm};
}

constexpr Target amd(std::string_view name, int wave, int first_llvm = 0) {
  return {.name = name,
          .family = Family::Amd,
          .machine = {.wave = wave},
          .processor = name,
          .first_llvm = first_llvm};
}

// The CPUs of a family go from worst to best. No PTX is older than ISA 6.0, which brought the
// synchronising shuffles and votes.
// clang-format off
constexpr std::array kTargets = {
    // name, level, vector bytes, vector registers
    x86("x86-64",    1, 16, 16),
    x86("x86-64-v2", 2, 16, 16),
    x86("x86-64-v3", 3, 32, 16),
    x86("x86-64-v4", 4, 64, 32),
    aarch64("aarch64"),
    // name, PTX ISA, first LLVM
    nvidia("sm_37",  60),
    nvidia("sm_50",  60),
    nvidia("sm_61",  60),
    nvidia("sm_70",  60),
    nvidia("sm_72",  61),
    nvidia("sm_75",  63),
    nvidia("sm_80",  70),
    nvidia("sm_86",  71),
    nvidia("sm_87",  74),
    nvidia("sm_88",  90, 22),
    nvidia("sm_89",  78),
    nvidia("sm_90",  78),
    nvidia("sm_100", 86, 20),
    nvidia("sm_103", 88, 21),
    nvidia("sm_110", 90, 22),
    nvidia("sm_120", 87, 20),
    nvidia("sm_121", 88, 21),
    // name, wave, first LLVM
    amd("gfx803",  64),
    amd("gfx906",  64),
    amd("gfx908",  64),
    amd("gfx90a",  64),
    amd("gfx942",  64),
    amd("gfx1030", 32),
    amd("gfx1100", 32),
    amd("gfx1201", 32),
};
// clang-format on

}  // namespace

std::span<const Target> targets() { return kTargets; }

const Target& find_target(std::string_view name) {
  const std::string word = folded(name);
  if (word == "host") return host_target();
  for (const Target& target : kTargets) {
    if (word == target.name) return target;
  }
  std::string known = "host";
  for (const Target& target : kTargets) known.append(", ").append(target.name);
  fail(ErrorKind::Value, "target: '{}' is not known; the targets are {}", name, known);
}

}  // namespace hotfuse::codegen
