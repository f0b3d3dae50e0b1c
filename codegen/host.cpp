// Which of the targets this CPU and its operating system can run.
#include <algorithm>

#include "codegen/target.hpp"
#include "support/process.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace hotfuse::codegen {
namespace {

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

bool runs_here(const Target& target) {
  // CPUID traps under a hypervisor, so it is asked once.
  struct Detected {
    int level = detect_level();
  };
  return target.family == kHostFamily && target.level <= process_wide<Detected>().level;
}

const Target& host_target() {
  return *std::find_if(targets().rbegin(), targets().rend(), runs_here);
}

}  // namespace hotfuse::codegen
