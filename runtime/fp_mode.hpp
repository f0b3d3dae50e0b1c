// The floating-point mode that kernels run in, whatever mode the host has chosen.
#pragma once

#include <cstdint>

namespace hotfuse::runtime {

/// A thread's rounding, trapping and flushing bits. The sticky exception flags are no part of it:
/// kernels raise them as any other arithmetic does.
class FpControl {
 public:
  /// Round to nearest, no traps, and subnormal operands and results as zero if `flush_subnormals`.
  static constexpr FpControl standard(bool flush_subnormals) {
    return FpControl(kStandard | (flush_subnormals ? kFlush : 0));
  }

  static FpControl current() { return FpControl(read() & ~kFlags); }

  /// Makes this the thread's mode.
  void apply() const { write((read() & kFlags) | bits_); }

  bool operator==(const FpControl&) const = default;

 private:
  using Bits = std::uint32_t;

#if defined(__x86_64__)
  // MXCSR. Kernels never use the x87 unit.
  static constexpr Bits kFlags = 0x003f;
  static constexpr Bits kStandard = 0x1f80;
  static constexpr Bits kFlush = 0x8040;  // FTZ and DAZ.

  static Bits read() {
    Bits bits = 0;
    asm volatile("stmxcsr %0" : "=m"(bits));
    return bits;
  }
  static void write(Bits bits) { asm volatile("ldmxcsr %0" : : "m"(bits) : "memory"); }
#elif defined(__aarch64__)
  // FPCR. Its upper half is reserved, and the flags are in another register.
  static constexpr Bits kFlags = 0;
  static constexpr Bits kStandard = 0;
  static constexpr Bits kFlush = Bits{1} << 24;  // FZ.

  static Bits read() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return static_cast<Bits>(bits);
  }
  static void write(Bits bits) {
    asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{bits}) : "memory");
  }
#else
#error "Hotfuse runs on x86-64 and AArch64"
#endif

  explicit constexpr FpControl(Bits bits) : bits_(bits) {}

  Bits bits_;
};

/// Puts this thread in a mode until the end of the scope. If it is in that mode already, as it
/// usually is, the whole cost is one read of the register.
class FpMode {
 public:
  explicit FpMode(bool flush_subnormals) : FpMode(FpControl::standard(flush_subnormals)) {}
  explicit FpMode(FpControl wanted) : host_(FpControl::current()), changed_(host_ != wanted) {
    if (changed_) wanted.apply();
  }
  FpMode(const FpMode&) = delete;
  FpMode& operator=(const FpMode&) = delete;
  ~FpMode() {
    if (changed_) host_.apply();
  }

 private:
  FpControl host_;
  bool changed_;
};

}  // namespace hotfuse::runtime
