#include "codegen/target.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "support/error.hpp"
#include "support/process.hpp"
#include "support/spelling.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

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

constexpr Target amd(std::string_view name, int wave) {
  return {.name = name, .family = Family::Amd, .machine = {.wave = wave}, .processor = name};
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
    // name, wave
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

#ifdef __x86_64__

constexpr Family kHostFamily = Family::X86;

struct CpuidLeaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// All zeros for a leaf that the CPU lacks.
CpuidLeaf cpuid(unsigned number) {
  CpuidLeaf leaf;
  __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

/// The register files that the operating system saves. Only if the CPU reports OSXSAVE.
unsigned saved_registers() {
  unsigned low = 0;
  unsigned high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/// The level as the x86-64 psABI defines it. LLVM may use any feature of a level, so all are
/// needed.
int detect_level() {
  constexpr unsigned kAvxRegisters = 0x06;
  constexpr unsigned kAvx512Registers = 0xe6;
  const CpuidLeaf basic = cpuid(1);
  const CpuidLeaf structured = cpuid(7);
  const CpuidLeaf extended = cpuid(0x80000001);

  if (!has_all(basic.ecx,
               bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
      !has_all(extended.ecx, bit_LAHF_LM)) {
    return 1;
  }
  if (!has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE) ||
      !has_all(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) || !has_all(extended.ecx, bit_ABM)) {
    return 2;
  }
  const unsigned saved = saved_registers();
  if (!has_all(saved, kAvxRegisters)) return 2;
  if (!has_all(structured.ebx,
               bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ||
      !has_all(saved, kAvx512Registers)) {
    return 3;
  }
  return 4;
}

#elif defined(__aarch64__)

constexpr Family kHostFamily = Family::AArch64;
int detect_level() { return 0; }

#else
#error "Hotfuse runs on x86-64 and AArch64"
#endif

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

bool runs_here(const Target& target) {
  // CPUID traps under a hypervisor, so it is asked once.
  struct Detected {
    int level = detect_level();
  };
  return target.family == kHostFamily && target.level <= process_wide<Detected>().level;
}

const Target& host_target() { return *std::find_if(kTargets.rbegin(), kTargets.rend(), runs_here); }

}  // namespace hotfuse::codegen
