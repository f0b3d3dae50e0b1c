// The interpreter on handwritten PTX. The expected values follow from the PTX ISA's definitions.

#include <set>

#include "fixture.hpp"

namespace hotfuse {
namespace {

/// The operands a, b and c, and the result d, have a register for each width.
struct Example {
  const char* code;
  uint64_t result, a = 0, b = 0, c = 0;
};

constexpr uint64_t kOnes = ~uint64_t{0}, kTop = uint64_t{1} << 63;
constexpr uint64_t kOne = 0x3f800000, kNan = 0x7fffffff, kSign = 0x80000000, kHalfUlp = 0x33800000;

constexpr Example kExamples[] = {
    {"add.s16 d16, a16, b16;", 1, 0xffff, 2},
    {"add.s16 d16, a16, b16; shr.u16 d16, d16, 1;", 1, 0xffff, 3},
    {"shr.s16 d16, a16, 99;", 0xffff, 0x8000},
    {"shr.u32 d32, a32, 32;", 0, kSign},
    {"shl.b64 d64, a64, 64;", 0, 1},
    {"div.s16 d16, a16, b16;", 0xfffd, 0xfff9, 2},
    {"div.s64 d64, a64, -1;", kTop, kTop},
    {"rem.s32 d32, a32, 4;", 0xfffffffd, 0xfffffff9},
    {"abs.s16 d16, a16;", 5, 0xfffb},
    {"min.s16x2 d32, a32, b32;", 0xffff0002, 0xffff0003, 0x00010002},
    {"add.s16x2 d32, a32, b32;", 0x00030000, 0x0001ffff, 0x00020001},
    {"mul.hi.s16 d16, a16, b16;", 0xffff, 0xffff, 2},
    {"mul.hi.u32 d32, a32, b32;", 0xfffffffe, kOnes, kOnes},
    {"mul.hi.s64 d64, a64, b64;", kOnes - 1, kTop, 4},
    {"mul.wide.u16 d32, a16, b16;", 0xfffe0001, 0xffff, 0xffff},
    {"mad.wide.s32 d64, a32, b32, c64;", kOnes - 5, 0xfffffffe, 8, 10},
    {"sad.s32 d32, a32, b32, c32;", 107, 0xfffffffe, 5, 100},
    {"dp4a.s32.u32 d32, a32, b32, c32;", 1000 - 255 + 6, 0xff000002, 0xff000003, 1000},
    {"dp2a.hi.u32.u32 d32, a32, b32, c32;", 0x100 * 2 + 5 * 3, 0x01000005, 0x02030909},
    {"bfe.u32 d32, a32, 4, 8;", 0xbc, 0xabcd},
    {"bfe.s32 d32, a32, 4, 8;", 0xffffffbc, 0xabcd},
    {"bfe.s64 d64, a64, 60, 8;", kOnes - 7, kTop},
    {"bfi.b32 d32, a32, b32, 8, 4;", 0x1f11, 0xff, 0x1111},
    {"bfind.s32 d32, a32;", 3, 0xfffffff0},
    {"bfind.shiftamt.u64 d32, a64;", 61, 5},
    {"bmsk.clamp.b32 d32, 28, 8;", 0xf0000000},
    {"szext.wrap.s32 d32, a32, 4;", 0xfffffffa, 0x1a},
    {"brev.b32 d32, a32;", 0x60000000, 6},
    {"clz.b64 d32, a64;", 64, 0},
    {"popc.b64 d32, a64;", 3, kTop + 3},
    {"prmt.b32 d32, a32, b32, 0x7f10U;", 0x87ff1100, 0x33221100, 0x87665544},
    {"lop3.b32 d32, a32, b32, c32, 0x1e;", 0x1e, 0xf0, 0xcc, 0xaa},
    {"shf.l.wrap.b32 d32, a32, b32, 36;", 0x1f, 0xf0000000, 1},
    {"shf.r.clamp.b32 d32, a32, b32, 36;", 1, 0xf0000000, 1},
    {"mov.b64 d64, {a16, b16, c16, a16};", 0x0001000300020001, 1, 2, 3},
    {"{ .reg .b16 x; mov.b32 {x, d16}, a32; } mov.b64 {_, d32}, b64;", 0x52, 0x20001, 0x5000000001},
    {"cvt.s32.s8 d32, a16;", 0xffffff80, 0x180},
    {"cvt.s8.s32 d16, a32;", 0xff80, 0x180},
    {"cvt.u64.s16 d64, a16;", kOnes, 0xffff},
    {"cvt.s64.u32 d64, a64;", 0xffffffff, kOnes},
    {"st.global.b8 [p], a32; ld.global.s8 d64, [p];", kOnes, 0x1ff},
    {"setp.lt.s16 p0, a16, b16;", 1, 0xffff, 0},
    {"setp.lo.u64 p0, a64, b64;", 0, kOnes, 0},
    {"setp.gt.u32 p1|p0, a32, b32;", 1, 1, 1},
    {"setp.ne.f32 p0, a32, b32;", 0, kNan, kOne},
    {"setp.ltu.f32 p0, a32, b32;", 1, kNan, kOne},
    {"setp.eq.ftz.f32 p0, a32, b32;", 1, 1, 0},
    {"setp.nan.f16 p0, a16, b16;", 1, 0x7c01, 0},
    {"set.le.f32.s32 d32, a32, b32;", kOne, 2, 2},
    {"mov.pred p1, -1; xor.pred p0, p1, p0; @!p0 mov.b32 d32, 8; @p0 mov.b32 d32, 4;", 5},
    {"add.rn.f32 d32, a32, b32;", kOne, kOne, kHalfUlp},
    {"add.rp.f32 d32, a32, b32; add.f32 d32, d32, c32;", kOne + 1, kOne, kHalfUlp, 1},
    {"fma.rm.f32 d32, a32, a32, b32;", kOne - 1, kOne, kSign + 1},
    {"fma.rn.f32 d32, a32, a32, b32;", 0x28800000, kOne + 1, kSign + kOne + 2},
    {"mul.f32 d32, a32, 0f3F000000;", 0x00400000, 0x00800000},
    {"mul.ftz.f32 d32, a32, 0f3F000000;", kSign, 0x80800000},
    {"add.f32 d32, a32, b32;", kNan, 0xffc00001, kOne},
    {"add.sat.f32 d32, a32, a32;", kOne, kOne},
    {"div.rn.f32 d32, a32, 0f40400000;", 0x3eaaaaab, kOne},
    {"sqrt.rn.f64 d64, 0d4000000000000000;", 0x3ff6a09e667f3bcd},
    {"min.f32 d32, a32, b32;", kSign, 0, kSign},
    {"max.f32 d32, a32, b32;", kOne, kNan, kOne},
    {"max.NaN.f32 d32, a32, b32;", kNan, kOne, kNan},
    {"copysign.f32 d32, a32, b32;", kSign + kOne, kSign, kOne},
    {"fma.rn.f16x2 d32, a32, a32, b32;", 0x45004000, 0x40003c00, 0x3c003c00},
    {"cvt.rn.f16.f32 d16, a32;", 0x7c00, 0x477ff000},
    {"cvt.rn.f16.f32 d16, a32;", 2, 0x33c00000},
    {"cvt.rn.f16.f64 d16, a64;", 0x3c01, 0x3ff0020000000001},
    {"cvt.rn.f16x2.f32 d32, a32, b32;", 0x3c000000, kOne, 0},
    {"cvt.f32.f16 d32, a16;", kHalfUlp, 1},
    {"cvt.rn.bf16.f32 d16, a32;", 0x3f82, 0x3f818000},
    {"cvt.rn.f32.u64 d32, a64;", 0x5f000001, kTop + (uint64_t{1} << 39) + 1},
    {"cvt.rz.f32.s32 d32, a32;", 0x4effffff, 0x7fffffff},
    {"cvt.rni.f32.f32 d32, 0f40200000;", 0x40000000},
    {"cvt.rzi.s32.f32 d32, 0f4F000000;", 0x7fffffff},
    {"cvt.rzi.s8.f32 d16, 0fC3800000;", 0xff80},
    {"cvt.rmi.u32.f32 d32, 0fBF000000;", 0},
    {"cvt.rzi.s32.f32 d32, a32;", 0, kNan},
    {"cvt.rzi.s64.f32 d64, a32;", kTop, kNan},
    {"T: .branchtargets A, B; brx.idx a32, T; A: mov.b32 d32, 8; B: add.s32 d32, d32, 1;", 1, 1},
};

class Ptx : public Cuda {
 protected:
  /// Runs `kernel_ptx(body)` on a word for each thread, and 256 bytes of shared memory.
  std::vector<int> run(const std::string& body, unsigned blocks = 1) {
    control.heal();
    const CUdeviceptr block = upload(std::vector(64, 0));
    CUfunction function = load(kernel_ptx(body));
    EXPECT_EQ(status, 0) << control.last_violation();
    control.clear();
    EXPECT_EQ(launch(function, {blocks, 64, 256}, block, 0), 0);
    return download(block, 64);
  }

  std::string fault_of(const std::string& body) {
    run(body);
    return status == 0 ? "none" : fmt::format("{} {}", status, control.last_violation());
  }

  /// Sets r0 to the address of the thread's word of shared memory.
  const std::string own_cell = "mov.u32 r0, shared; mad.lo.s32 r0, t, 4, r0;";
};

TEST_F(Ptx, InstructionsMeanWhatTheIsaSays) {
  for (const auto& [code, result, a, b, c] : kExamples) {
    std::string body =
        ".reg .b64 a64, b64, c64, d64; .reg .b32 a32, b32, c32, d32;"
        ".reg .b16 a16, b16, c16, d16; mov.pred p0, 0;";
    for (const auto& [name, value] : {std::pair{'a', a}, {'b', b}, {'c', c}, {'d', 0}}) {
      body += fmt::format("mov.b64 {0}64, {1}; mov.b32 {0}32, {2}; mov.b16 {0}16, {3};", name,
                          value, value & 0xffffffff, value & 0xffff);
    }
    body += fmt::format(
        "{} cvt.u64.u32 w0, d32; cvt.u64.u16 w1, d16; selp.b64 w2, 1, 0, p0;"
        "or.b64 w0, w0, w1; or.b64 w0, w0, w2; or.b64 w0, w0, d64; st.global.b64 [p], w0;",
        code);
    const std::vector<int> words = run(body);
    EXPECT_EQ(static_cast<uint32_t>(words[0]) | static_cast<uint64_t>(words[1]) << 32, result)
        << code;
  }
}

TEST_F(Ptx, WhatItCannotExecuteIsRefusedByLine) {
  for (const char* code : {"frob.b32 r0, r1;", "add.cc.u32 r0, r1, r2;", "add.s32 r0, r1;",
                           "add.s64 w0, w1, r2;", "add.s32 r0, r1, r8;", "div.f32 r0, r1, r2;",
                           "cvt.s32.f32 r0, r1;", "ld.global.v2.b32 r0, [p];", "bar.sync 1;"}) {
    load(kernel_ptx(code));
    EXPECT_EQ(status, CUDA_ERROR_INVALID_PTX) << code;
    EXPECT_THAT(control.last_violation(), HasSubstr(fmt::format("line 9 of the PTX, `{}`", code)));
  }
}

TEST_F(Ptx, StrayAndMisalignedAccessesFault) {
  EXPECT_THAT(fault_of("st.global.u32 [own+4], t;"),
              HasSubstr("700 device fault: out of bounds: 4 bytes at offset 256 of a block of 256, "
                        "in k at line 9"));
  EXPECT_THAT(fault_of("ld.u32 r0, [own+-4];"), HasSubstr("out of bounds"));
  EXPECT_THAT(fault_of("ld.global.v2.u32 {r0, r1}, [p+4];"), HasSubstr("716"));
  EXPECT_THAT(fault_of(own_cell + "st.shared.u32 [r0+4], t;"),
              HasSubstr("offset 256 of 256 bytes of shared"));
  EXPECT_THAT(fault_of("ld.shared.u32 r0, [shared+2];"), HasSubstr("716"));
  EXPECT_THAT(fault_of(".local .b32 x[2]; ld.local.u32 r0, [x+8];"), HasSubstr("of local memory"));
  EXPECT_THAT(fault_of("ld.param.u32 r0, [number+4];"), HasSubstr("of parameter memory"));
  EXPECT_THAT(fault_of("cvta.shared.u64 w0, shared; ld.global.u32 r0, [w0];"), HasSubstr("700"));
}

TEST_F(Ptx, RacesInSharedMemoryFaultEvenWithinAWarp) {
  const auto swap = [&](const char* between, const char* after, int distance) {
    return fault_of(own_cell + fmt::format("st.shared.u32 [r0], t; {} xor.b32 r1, r0, {}; "
                                           "ld.shared.u32 r2, [r1]; {} st.shared.u32 [r0], r2;",
                                           between, 4 * distance, after));
  };
  const char *of_block = "bar.sync 0;", *of_warp = "bar.warp.sync -1;";
  EXPECT_EQ(swap(of_block, of_block, 32), "none");
  EXPECT_EQ(swap(of_warp, of_warp, 1), "none");
  EXPECT_THAT(swap("", of_block, 1), HasSubstr("a race"));
  EXPECT_THAT(swap(of_block, "", 1), HasSubstr("a race"));
  EXPECT_THAT(swap(of_warp, of_warp, 32), HasSubstr("a race"));
  EXPECT_THAT(fault_of("st.shared.u32 [shared], t;"), HasSubstr("a race"));
  EXPECT_EQ(fault_of("st.shared.u32 [shared], 5; ld.shared.u32 r0, [shared];"), "none");
}

TEST_F(Ptx, LanesMustMeetAtTheSameInstruction) {
  const std::string split = "setp.lt.u32 p0, t, 5;";
  EXPECT_THAT(fault_of(split + "@p0 bar.sync 0; @!p0 bar.sync 0;"), HasSubstr("different places"));
  EXPECT_THAT(fault_of(split + "@p0 shfl.sync.idx.b32 r0, t, 0, 31, -1; bar.sync 0;"),
              HasSubstr("different places"));
  EXPECT_EQ(fault_of(split + "@p0 exit; bar.sync 0;"), "none");
}

TEST_F(Ptx, SharedMemoryIsPoisonedForEachBlock) {
  EXPECT_THAT(run(own_cell + "ld.shared.u32 r1, [r0]; st.shared.u32 [r0], 5; st.u32 [own], r1;", 2),
              Each(-1));
}

TEST_F(Ptx, TheOrderOfBlocksWarpsAndLanesVaries) {
  std::set<int> blocks, warps, lanes;
  for (int i = 0; i < 50; ++i) {
    const int last = run("mad.lo.s32 r0, %ctaid.x, 64, t; st.global.u32 [p], r0;", 3)[0];
    blocks.insert(last / 64);
    warps.insert(last / 32 % 2);
    lanes.insert(last % 32);
  }
  EXPECT_EQ(blocks.size(), 3);
  EXPECT_EQ(warps.size(), 2);
  EXPECT_GT(lanes.size(), 10);
}

TEST_F(Ptx, CountsBytesAndUncoalescedAccesses) {
  run("and.b32 r0, t, 3; mad.wide.u32 w0, r0, 64, p; ld.global.u32 r0, [w0];"
      "ld.global.u32 r1, [p]; st.global.u32 [own], r0;");
  const standin::Stats stats = control.stats();
  EXPECT_EQ(stats.bytes_read, 2 * (16 + 4));
  EXPECT_EQ(stats.bytes_written, 256);
  EXPECT_EQ(stats.accesses, 6);
  EXPECT_EQ(stats.uncoalesced, 2);
  EXPECT_EQ(stats.bytes_moved, 4 * 32 + 256);
}

TEST_F(Ptx, CountsEachInstructionOnceForAWarpHoweverManyLanesTakeIt) {
  run("shfl.sync.bfly.b32 r0, t, 1, 31, -1; setp.eq.u32 p0, t, 0; @p0 add.s32 r0, r0, 1;"
      "@!p0 bra JOIN; add.s32 r0, r0, 1; JOIN: st.global.u32 [own], r0;");
  // Five are around the body, and only the first warp has the second addition.
  EXPECT_EQ(control.stats().instructions, 2 * (5 + 5) + 1);
}

TEST_F(Ptx, LanesRejoinAfterALoopWhoseExitComesFirstInTheText) {
  const std::vector<int> sums = run(R"(mov.b32 r0, 0; mov.b32 r1, 0; bra LOOP;
      DONE: st.global.u32 [own], r0; ret;
      LOOP: setp.lt.u32 p0, r1, t; @p0 bra BODY; bra DONE;
      BODY: add.s32 r1, r1, 1; add.s32 r0, r0, r1; bra LOOP;)");
  for (int t = 0; t < 64; ++t) EXPECT_EQ(sums[t], t * (t + 1) / 2);
  EXPECT_EQ(control.stats().accesses, 2);
}

}  // namespace
}  // namespace hotfuse
