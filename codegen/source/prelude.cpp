#include "codegen/source/prelude.hpp"

#include "ir/kernel.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

// Both vendors define the same names. An address is an integer until it is used, so that one may
// leave its allocation, and so that the compiler knows which memory it is in.

constexpr std::string_view kNvidia = R"cpp(
#define HF_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define HF_FUNCTION static __device__ __forceinline__
  extern __shared__ __align__(16) char hotfuse_scratch[];
  HF_FUNCTION unsigned hf_thread() { return threadIdx.x; }
  HF_FUNCTION unsigned hf_block() { return blockIdx.x; }
  HF_FUNCTION long long hf_scratch() { return __cvta_generic_to_shared(hotfuse_scratch); }
  HF_FUNCTION char* hf_shared(unsigned long long at) { return (char*)__cvta_shared_to_generic(at); }
  HF_FUNCTION char* hf_global(unsigned long long at) { return (char*)__cvta_global_to_generic(at); }
  HF_FUNCTION void hf_barrier() { __syncthreads(); }
  HF_FUNCTION unsigned hf_exchange(unsigned x, unsigned by) { return __shfl_xor_sync(~0u, x, by); }
  HF_FUNCTION float hf_sqrt(float x) { return sqrtf(x); }
  HF_FUNCTION double hf_sqrt(double x) { return sqrt(x); }
  HF_FUNCTION float hf_from_half(unsigned short x) {
    float y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
    return y;
  }
  HF_FUNCTION unsigned short hf_to_half(float x) {
    unsigned short y;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
  }
)cpp";

// Before LLVM 18 the built-in square roots are not correctly rounded, and whether the library's
// float32 one is depends on how hipRTC links it. The empty asm keeps arithmetic from being narrowed
// to float16, whose division is not correctly rounded either.
constexpr std::string_view kAmd = R"cpp(
#define HF_KERNEL(threads) \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void
#define HF_FUNCTION static inline __attribute__((device, always_inline))
  extern __attribute__((shared, aligned(16))) char hotfuse_scratch[];
  HF_FUNCTION unsigned hf_thread() { return __builtin_amdgcn_workitem_id_x(); }
  HF_FUNCTION unsigned hf_block() { return __builtin_amdgcn_workgroup_id_x(); }
  HF_FUNCTION long long hf_scratch() { return 0; }
  HF_FUNCTION char* hf_shared(unsigned long long at) { return hotfuse_scratch + (unsigned)at; }
  HF_FUNCTION char* hf_global(unsigned long long at) {
    return (char*)(__attribute__((address_space(1))) char*)at;
  }
  HF_FUNCTION void hf_barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  }
  HF_FUNCTION unsigned hf_exchange(unsigned x, unsigned by) {
    return __builtin_amdgcn_ds_bpermute(((hf_thread() % HF_WAVE) ^ by) * 4, x);
  }
#if __clang_major__ >= 18
  HF_FUNCTION float hf_sqrt(float x) { return __builtin_sqrtf(x); }
  HF_FUNCTION double hf_sqrt(double x) { return __builtin_sqrt(x); }
#else
  HF_FUNCTION float hf_sqrt(float x) { return (float)__ocml_sqrt_f64(x); }
  HF_FUNCTION double hf_sqrt(double x) { return __ocml_sqrt_f64(x); }
#endif
  HF_FUNCTION float hf_from_half(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
  HF_FUNCTION unsigned short hf_to_half(float x) {
    asm("" : "+v"(x));
    return __builtin_bit_cast(unsigned short, (_Float16)x);
  }
)cpp";

constexpr std::string_view kShared = R"cpp(
  typedef signed char i8;
  typedef short i16;
  typedef int i32;
  typedef long long i64;
  typedef unsigned char u8;
  typedef unsigned short u16;
  typedef unsigned u32;
  typedef unsigned long long u64;
  template <class To, class From>
  HF_FUNCTION To hf_bits(From x) {
    union {
      From from;
      To to;
    } both = {x};
    return both.to;
  }
  template <class To, class From>
  HF_FUNCTION To hf_truncate(From x, From lowest, From past_highest) {
    return (To)(x < past_highest ? (x > lowest ? x : lowest) : lowest);
  }
  template <class T, int N>
  struct __attribute__((may_alias, aligned(sizeof(T) * N))) hf_memory {
    T at[N];
  };
)cpp";

}  // namespace

std::string prelude(const Target& target) {
  const std::string_view vendor = target.family == Family::Nvidia ? kNvidia : kAmd;
  return fmt::format("{}#define HF_WAVE {}{}{}{}  struct hf_slots {{ u64 at[{}]; }};\n",
                     kPreludeBegins, target.machine.wave, vendor, kPreludeEnds, kShared,
                     ir::kSlots);
}

std::string_view math_prefix(const Target& target) {
  return target.family == Family::Nvidia ? "" : "__builtin_";
}

}  // namespace hotfuse::codegen
