// The table of targets, and what each back end makes of one function that uses all of the Emitter.

#include <gmock/gmock.h>

#include "codegen/protocol.hpp"
#include "emitted.hpp"
#include "support/error.hpp"
#include "tools.hpp"

namespace hotfuse::codegen {
namespace {

using ir::Op;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

TEST(Targets, AreFoundByNameInAnyCase) {
  for (const Target& target : targets()) EXPECT_EQ(&find_target(target.name), &target);
  EXPECT_EQ(find_target("SM_90").name, "sm_90");
  EXPECT_EQ(&find_target("Host"), &host_target());
}

TEST(Targets, AnUnknownNameIsAnErrorThatListsTheKnown) {
  EXPECT_THAT([] { find_target("gfx000"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("'gfx000'"), HasSubstr("gfx803, gfx906"))));
}

TEST(Targets, TheHostIsWhatTheCompilersRuntimeDetects) {
#ifdef __x86_64__
  const std::string_view expected = __builtin_cpu_supports("x86-64-v4")   ? "x86-64-v4"
                                    : __builtin_cpu_supports("x86-64-v3") ? "x86-64-v3"
                                    : __builtin_cpu_supports("x86-64-v2") ? "x86-64-v2"
                                                                          : "x86-64";
#else
  const std::string_view expected = "aarch64";
#endif
  EXPECT_EQ(host_target().name, expected);
  EXPECT_FALSE(runs_here(find_target("gfx906")));
}

TEST(Protocol, DecodesWhatItEncodesAndNothingShorterOrLonger) {
  const Request request{.name = "name",
                        .kernel = std::string("a\0b", 3),
                        .target = "sm_90",
                        .arithmetic = {.has_rounding = false, .flush_subnormals = true},
                        .output = Output::Assembly};
  const std::string bytes = encode(request);
  EXPECT_EQ(decode_request(bytes), request);
  EXPECT_FALSE(decode_request(bytes + '\0'));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(decode_request(bytes.substr(0, size)));
  }
  EXPECT_EQ(decode_code(encode(Code{"code", 3})), (Code{"code", 3}));
  EXPECT_FALSE(decode_code(encode(Code{"code", 4})));
}

unsigned lanes_of(const Target& target) {
  return target.machine.is_gpu() ? target.machine.wave : target.machine.vector_bytes / 4;
}

/// Uses every method of the Emitter, on values of every width.
Body everything(const Target& target) {
  return [&target](const Writer& w) {
    w->set_lanes(lanes_of(target));
    const Value i = w->begin_loop(w.entry.first, w.entry.bound, w.number(1));
    const Value inside =
        w.apply(Op::Less, DType::Bool, {w->lane_index(), w.number(3, DType::Int32)});
    for (const DType dtype :
         {DType::Bool, DType::Int8, DType::UInt16, DType::Float32, DType::Int64, DType::Float64}) {
      const Value pointer = w->advance(w.pointer(0), i, dtype);
      w->prefetch(pointer);
      const Lanes strided{.kind = Lanes::Kind::Strided, .stride = w.word(1), .mask = inside};
      const Variable value = w->declare(w->load(pointer, dtype, strided));
      w->begin_if(w->any(w.apply(Op::Equal, DType::Bool, {w->get(value), w.number(1, dtype)})),
                  /*unlikely=*/true);
      w->set(value, w->exchange(w->get(value), 2));
      w->begin_else();
      const Value offsets = w.apply(Op::Cast, DType::Int64, {w->lane_index()});
      w->set(value, w->load(pointer, dtype, {Lanes::Kind::Indexed, offsets, inside}));
      w->end_if();
      w->leave_loop_if(w.apply(Op::Equal, DType::Bool, {i, w.word(4)}));
      w->store(w.entry.scratch, w->get(value), {.kind = Lanes::Kind::Contiguous, .mask = inside});
      w->barrier();
      w->store(pointer, w->load(w.entry.scratch, dtype, {}), strided);
      w->store(w.pointer(2), w->first_lane(w->get(value)), {});
      w->store(w->to_pointer(w->to_address(pointer)), w.entry.thread, {});
      if (!is_gpu(target)) continue;
      const Value slotted = w->to_pointer(w->slot(w.word(3)));
      for (unsigned count = 2; count * itemsize(dtype) <= 16; count *= 2) {
        w->store_run(slotted, w->load_run(pointer, dtype, count));
        w->store_run(w.entry.scratch, w->load_run(slotted, dtype, count));
      }
    }
    w->end_loop();
  };
}

/// sqrt(a * b + c) / a.
Body arithmetic(const Target& target, DType dtype) {
  return [&target, dtype](const Writer& w) {
    w->set_lanes(lanes_of(target));
    const auto input = [&](int word) { return w->load(w.pointer(word), dtype, kContiguous); };
    const Value a = input(0);
    const Value sum = w.apply(Op::Add, dtype, {w.apply(Op::Mul, dtype, {a, input(1)}), input(2)});
    w->store(w.pointer(0), w.apply(Op::Div, dtype, {w.apply(Op::Sqrt, dtype, {sum}), a}),
             kContiguous);
  };
}

std::string assembly(std::string_view name, DType dtype, bool flush_subnormals = false) {
  const Target& target = find_target(name);
  return compile_body(target, arithmetic(target, dtype), Output::Assembly,
                      ir::Arithmetic{.flush_subnormals = flush_subnormals})
      .bytes;
}

struct EveryTarget : TargetTest {};
struct EveryGpu : TargetTest {};

INSTANTIATE_TEST_SUITE_P(, EveryTarget, testing::ValuesIn(compilable_targets()), TargetTest::label);
INSTANTIATE_TEST_SUITE_P(, EveryGpu, testing::ValuesIn(compilable_targets(is_gpu)),
                         TargetTest::label);

TEST_P(EveryTarget, GivesTheSameBytesWhateverWasCompiledBefore) {
  const Code first = compile_body(target, everything(target));
  EXPECT_NE(compile_body(target, arithmetic(target, DType::Float64)), first);
  EXPECT_EQ(compile_body(target, everything(target)), first);
}

TEST_P(EveryGpu, GetsCodeThatItsToolsAccept) {
  EXPECT_EQ(gpu_code_faults(target, compile_body(target, everything(target)).bytes), "");
}

TEST(GpuTools, RefuseDamagedCode) {
  for (const char* name : {"sm_90", "gfx906"}) {
    const Target& target = find_target(name);
    const std::string code = compile_body(target, everything(target)).bytes;
    EXPECT_NE(gpu_code_faults(target, code.substr(0, code.size() / 2)), "");
  }
}

TEST(Ptx, RoundsEachOperationAndKeepsSubnormalsUnlessTold) {
  // ptxas may fuse a multiply and an add that do not name their rounding.
  for (const auto& [dtype, type] : {std::pair{DType::Float32, "f32"}, {DType::Float64, "f64"}}) {
    const std::string ptx = assembly("sm_90", dtype);
    for (const char* op : {"mul", "add", "sqrt", "div"}) {
      EXPECT_THAT(ptx, HasSubstr(fmt::format("{}.rn.{}", op, type)));
    }
  }
  EXPECT_THAT(assembly("sm_90", DType::Float32, true), HasSubstr("mul.rn.ftz.f32"));
}

TEST(Amdgcn, RoundsEachOperationAndKeepsSubnormalsUnlessTold) {
  for (const char* name : {"gfx803", "gfx942", "gfx1100"}) {
    EXPECT_THAT(assembly(name, DType::Float32),
                AllOf(ContainsRegex("v_(dual_)?add_f32"), HasSubstr("v_div_fixup_f32"),
                      HasSubstr(".amdhsa_float_denorm_mode_32 3"), Not(HasSubstr("hidden_"))));
    EXPECT_THAT(assembly(name, DType::Float32, true), HasSubstr(".amdhsa_float_denorm_mode_32 0"));
  }
}

std::string assembly_of_a_run(std::string_view name) {
  const Body copy = [](const Writer& w) {
    w->set_lanes(ir::kBlockThreads);
    const Value from = w->to_pointer(w->slot(w.word(0)));
    std::vector<Value> run = w->load_run(from, DType::Float32, 4);
    std::ranges::reverse(run);
    w->barrier();
    w->store_run(w.pointer(1), run);
  };
  return compile_body(find_target(name), copy, Output::Assembly).bytes;
}

TEST(Gpus, MoveARunWithOneWideAccessAndReadSlotsWithoutCopyingThem) {
  EXPECT_THAT(assembly_of_a_run("sm_90"),
              AllOf(ContainsRegex("ld\\.(global\\.)?(v4\\..32|v2\\..64)"),
                    ContainsRegex("st\\.(global\\.)?v4\\..32"), HasSubstr("bar.sync"),
                    Not(HasSubstr(".local"))));
  EXPECT_THAT(assembly_of_a_run("gfx906"),
              AllOf(HasSubstr("global_load_dwordx4"), HasSubstr("global_store_dwordx4"),
                    HasSubstr("s_barrier"), HasSubstr(".private_segment_fixed_size: 0")));
}

TEST(Cpus, HaveNeitherSlotsNorRuns) {
  EXPECT_THAT([] { assembly_of_a_run("x86-64"); }, ThrowsMessage<Error>(HasSubstr("only a GPU")));
}

TEST(X86, UsesItsWidestRegistersAndClearsThemOnExit) {
  EXPECT_THAT(
      assembly("x86-64-v4", DType::Float32),
      AllOf(ContainsRegex("vsqrtps.%zmm"), HasSubstr("vzeroupper"), Not(HasSubstr(".cfi"))));
  EXPECT_THAT(assembly("x86-64-v3", DType::Float32),
              AllOf(ContainsRegex("vsqrtps.%ymm"), HasSubstr("vzeroupper")));
  EXPECT_THAT(assembly("x86-64-v2", DType::Float32), ContainsRegex("\tsqrtps.%xmm"));
}

TEST(X86, FencesTheStoresThatItStreams) {
  const auto copy = [](bool streams) {
    const Body body = [=](const Writer& w) {
      w->set_lanes(8);
      const Lanes lanes{.kind = Lanes::Kind::Contiguous, .streams = streams};
      w->store(w.pointer(1), w->load(w.pointer(0), DType::Float32, lanes), lanes);
    };
    return compile_body(find_target("x86-64-v3"), body, Output::Assembly).bytes;
  };
  EXPECT_THAT(copy(true), ContainsRegex("vmovnt.*sfence"));
  EXPECT_THAT(copy(false), Not(ContainsRegex("vmovnt|sfence")));
}

TEST(Linker, RefusesCodeThatWouldCallALibrary) {
  const Body fma_without_the_instruction = [](const Writer& w) {
    const Value x = w->load(w.pointer(0), DType::Float32, {});
    w->store(w.pointer(0), w.apply(Op::Fma, DType::Float32, {x, x, x}), {});
  };
  EXPECT_THAT([&] { compile_body(find_target("x86-64"), fma_without_the_instruction); },
              ThrowsMessage<Error>(HasSubstr("undefined symbol: fmaf")));
}

TEST(Backend, RefusesAProcessorThatLlvmDoesNotKnow) {
  Target future = find_target("sm_90");
  future.name = future.processor = "sm_9000";
  EXPECT_THAT([&] { compile_body(future, everything(future)); },
              ThrowsMessage<Error>(HasSubstr("does not know sm_9000")));
}

TEST(Backend, RefusesAValueUsedOutsideItsLoop) {
  const Body escaping = [](const Writer& w) {
    const Value i = w->begin_loop(w.entry.first, w.entry.bound, w.number(1));
    w->end_loop();
    w->store(w.pointer(0), i, {});
  };
  EXPECT_THAT([&] { compile_body(host_target(), escaping); },
              ThrowsMessage<Error>(HasSubstr("malformed")));
}

}  // namespace
}  // namespace hotfuse::codegen
