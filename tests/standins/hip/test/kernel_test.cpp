// The executor: on kernels written by hand, and on Hotfuse's own, whole and with parts removed.

#include <algorithm>
#include <numeric>
#include <set>

#include "fixture.hpp"
#include "ir/expr.hpp"
#include "ir/pipeline.hpp"
#include "reference/random_graph.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "standins/common/plan_runner.hpp"
#include "support/full_run.hpp"

namespace hotfuse {
namespace {

using reference::Values;
using testing::Each;

class Waves : public Hip, public PlanRunner, public testing::WithParamInterface<const char*> {
 protected:
  using Hip::Arguments;

  Waves() { become(GetParam()); }

  /// Runs `kernel_ir(body)` on 256 zeros.
  std::vector<int> run(const std::string& body, int n = 0, Shape shape = {1, 256, 1024}) {
    char* block = upload(std::vector(256, 0));
    EXPECT_EQ(launch(load(assemble(kernel_ir(body), GetParam())), shape, Arguments{block, n}), 0)
        << control.last_violation();
    return download(block, 256);
  }

  /// Why `body` faults.
  std::string fault_of(const std::string& body) {
    become(GetParam());
    run(body);
    return status == 0 ? "no fault" : control.last_violation();
  }

  using Compile = std::function<std::string(const ir::Kernel&)>;

  Compile by_worker(const codegen::Toolchain& tools = {},
                    codegen::Output output = codegen::Output::Code) const {
    return [=, this](const ir::Kernel& kernel) {
      return runtime::compile(codegen::make_request(kernel, target, arithmetic, output, tools))
          .bytes;
    };
  }

  /// Replaces each line of the IR that holds `mark` by what `change` makes of it.
  Compile mutated(const char* mark, std::string (*change)(const std::string&)) const {
    return [=, this](const ir::Kernel& kernel) {
      std::istringstream lines(by_worker({}, codegen::Output::LlvmIr)(kernel));
      std::string text;
      for (std::string line; std::getline(lines, line);) {
        text += (line.find(mark) == std::string::npos ? line : change(line)) + '\n';
      }
      return assemble(text, GetParam());
    };
  }

  std::vector<Values> run(const reference::Case& test, const Compile& compile) {
    compile_ = compile;
    return run_plan(test.graph, test.inputs, test.layouts, target.machine);
  }

  void expect_as_the_reference(uint64_t seed, const Compile& compile);

  const codegen::Target& target = codegen::find_target(GetParam());
  ir::Arithmetic arithmetic = target.arithmetic;
  const int wave = target.machine.wave;

 private:
  uint64_t put(const std::string& bytes) override {
    return reinterpret_cast<uint64_t>(upload(std::vector(bytes.begin(), bytes.end())));
  }
  std::string get(uint64_t address, size_t size) override {
    const std::vector<char> bytes = download<char>(reinterpret_cast<void*>(address), size);
    return {bytes.begin(), bytes.end()};
  }
  void* load_kernel(const ir::Kernel& kernel) override {
    void* function = load(compile_(kernel), ir::kernel_name(kernel));
    EXPECT_EQ(status, 0) << control.last_violation();
    return function;
  }
  void launch_kernel(void* function, const ir::KernelLaunch& step,
                     const PlanRunner::Arguments& arguments) override {
    const Shape shape = {static_cast<unsigned>(step.groups), ir::kBlockThreads,
                         static_cast<unsigned>(step.scratch_bytes)};
    EXPECT_EQ(launch(function, shape, arguments), 0) << control.last_violation();
  }

  Compile compile_;
};

INSTANTIATE_TEST_SUITE_P(, Waves, testing::Values("gfx906", "gfx1100"),
                         [](const auto& info) { return info.param; });

TEST_P(Waves, LanesLeaveALoopApartWithTheirOwnValues) {
  const std::vector<int> steps = run(R"(
      %start = add i32 %t, 2
      br label %loop
    loop:
      %x = phi i32 [%start, %entry], [%next, %joined]
      %count = phi i32 [0, %entry], [%counted, %joined]
      %counted = add i32 %count, 1
      %is_odd = trunc i32 %x to i1
      br i1 %is_odd, label %odd, label %even
    odd:
      %thrice = mul i32 %x, 3
      %up = add i32 %thrice, 1
      br label %joined
    even:
      %down = lshr i32 %x, 1
      %ends = icmp eq i32 %down, 1
      br i1 %ends, label %done, label %joined
    joined:
      %next = phi i32 [%up, %odd], [%down, %even]
      br label %loop
    done:
      store i32 %counted, ptr addrspace(1) %own)");
  for (int t = 0; t < 256; ++t) {
    int count = 0;
    for (int x = t + 2; x != 1; x = x % 2 != 0 ? 3 * x + 1 : x / 2) ++count;
    ASSERT_EQ(steps[t], count) << "thread " << t;
  }
}

TEST_P(Waves, PhisSwapAtOnceAndBarriersOrderEachTurnOfALoop) {
  // Each turn, a thread takes the value of the thread 37 places on.
  const std::vector<int> values = run(R"(
      %far = add i32 %t, 37
      %peer = and i32 %far, 255
      %mine = getelementptr i32, ptr addrspace(3) @shared, i32 %t
      %theirs = getelementptr i32, ptr addrspace(3) @shared, i32 %peer
      br label %loop
    loop:
      %i = phi i32 [1, %entry], [%j, %loop]
      %x = phi i32 [%t, %entry], [%y, %loop]
      %a = phi i32 [1000, %entry], [%b, %loop]
      %b = phi i32 [2000, %entry], [%a, %loop]
      store i32 %x, ptr addrspace(3) %mine
      call void @llvm.amdgcn.s.barrier()
      %y = load i32, ptr addrspace(3) %theirs
      call void @llvm.amdgcn.s.barrier()
      %j = add i32 %i, 1
      %goes_on = icmp slt i32 %i, %n
      br i1 %goes_on, label %loop, label %done
    done:
      %sum = add i32 %y, %b
      store i32 %sum, ptr addrspace(1) %own)",
                                      6);
  for (int t = 0; t < 256; ++t) ASSERT_EQ(values[t], (t + 6 * 37) % 256 + 1000) << "thread " << t;
}

TEST_P(Waves, APermuteWrapsAtTheWaveSizeOfTheCodeObject) {
  const std::vector<int> values = run(R"(
      %next = add i32 %t, 1
      %byte = shl i32 %next, 2
      %x = call i32 @llvm.amdgcn.ds.bpermute(i32 %byte, i32 %t)
      store i32 %x, ptr addrspace(1) %own)");
  for (int t = 0; t < 256; ++t) ASSERT_EQ(values[t], t / wave * wave + (t + 1) % wave);
}

TEST_P(Waves, TheOrderOfBlocksWavesAndLanesVaries) {
  void* function = load(assemble(kernel_ir(R"(
      %block = call i32 @llvm.amdgcn.workgroup.id.x()
      %first = shl i32 %block, 8
      %number = add i32 %first, %t
      store i32 %number, ptr addrspace(1) %p)"),
                                 GetParam()));
  char* block = allocate(sizeof(int));
  std::set<int> blocks, waves, lanes;
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(launch(function, {.blocks = 3}, Arguments{block}), 0);
    const int last = download(block, 1)[0];
    blocks.insert(last / 256);
    waves.insert(last % 256 / wave);
    lanes.insert(last % wave);
  }
  EXPECT_EQ(blocks.size(), 3);
  EXPECT_EQ(waves.size(), 256 / wave);
  EXPECT_EQ(lanes.size(), 2);
}

TEST_P(Waves, CountsBytesAndUncoalescedAccesses) {
  // In each of three blocks: a strided load, a whole store, and a load by the first five threads.
  run(R"(%apart = shl i32 %t, 2
      %place = getelementptr i32, ptr addrspace(1) %p, i32 %apart
      %x = load i32, ptr addrspace(1) %place
      store i32 %x, ptr addrspace(1) %own
      %is_early = icmp ult i32 %t, 5
      br i1 %is_early, label %early, label %done
    early:
      %y = load i16, ptr addrspace(1) %own
      br label %done
    done:)",
      0, {.blocks = 3, .threads = 64});
  const standin::Stats stats = control.stats();
  EXPECT_EQ(stats.bytes_read, 3 * (256 + 10));
  EXPECT_EQ(stats.bytes_written, 3 * 256);
  EXPECT_EQ(stats.accesses, 3 * (2 * 64 / wave + 1));
  EXPECT_EQ(stats.uncoalesced, 3 * 64 / wave);
}

TEST_F(Hip, RefusesUnknownInstructions) {
  EXPECT_EQ(load(assemble(kernel_ir("%x = call i64 @llvm.amdgcn.s.memtime()"))), nullptr);
  EXPECT_THAT(control.last_violation(), HasSubstr("unknown instruction"));
}

TEST_P(Waves, FaultsSayWhatTheKernelDid) {
  EXPECT_THAT(fault_of(R"(%q = getelementptr i32, ptr addrspace(1) %own, i32 1
                          store i32 0, ptr addrspace(1) %q)"),
              HasSubstr("k: out of bounds: 4 bytes at offset 1024 of a block of 1024"));
  EXPECT_THAT(fault_of(R"(%back = sub i32 254, %t
                          %q = getelementptr i32, ptr addrspace(1) %p, i32 %back
                          store i32 0, ptr addrspace(1) %q)"),
              HasSubstr("out of bounds"));
  EXPECT_THAT(fault_of(R"(%q = getelementptr i64, ptr addrspace(3) @shared, i32 %t
                          store i64 0, ptr addrspace(3) %q)"),
              HasSubstr("of 1024 bytes of shared memory"));
  EXPECT_THAT(fault_of("%x = load <4 x i32>, ptr addrspace(1) %own, align 16"),
              HasSubstr("misaligned"));
  EXPECT_THAT(fault_of("%x = udiv i32 1, %t"), HasSubstr("by zero"));
  EXPECT_THAT(fault_of(R"(%is_first = icmp eq i32 %t, 0
                          br i1 %is_first, label %wait, label %done
                        wait:
                          call void @llvm.amdgcn.s.barrier()
                          br label %done
                        done:)"),
              HasSubstr("only part of a wave"));
}

TEST_P(Waves, SharedMemoryIsPoisonedForEachBlock) {
  EXPECT_THAT(run(R"(%cell = getelementptr i32, ptr addrspace(3) @shared, i32 %t
                     %x = load i32, ptr addrspace(3) %cell
                     store i32 5, ptr addrspace(3) %cell
                     store i32 %x, ptr addrspace(1) %own)",
                  0, {2, 256, 1024}),
              Each(-1));
}

// Hotfuse's kernels

void Waves::expect_as_the_reference(uint64_t seed, const Compile& compile) {
  become(GetParam());
  const reference::Case test = reference::random_case(seed);
  const std::vector<Values> outputs = run(test, compile);
  ASSERT_EQ(control.last_violation(), "") << "seed " << seed;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = test.graph[test.graph.outputs()[i]].dtype;
    EXPECT_EQ(reference::difference(dtype, outputs[i], test.outputs[i]), "")
        << "output " << i << " of seed " << seed << "\n"
        << reference::describe(test);
  }
}

using hotfuse::harness::case_count;

TEST_P(Waves, RandomGraphsFromLlvmAgreeWithTheReference) {
  for (uint64_t i = 0; i < case_count(10, 300); ++i) {
    expect_as_the_reference(2 * i + wave / 64, by_worker());
  }
}

TEST_P(Waves, RandomGraphsFromHiprtcAgreeWithTheReference) {
  const codegen::Toolchain tools{runtime::find_vendor_library(runtime::VendorTool::Hiprtc, target)};
  for (uint64_t i = 0; i < case_count(1, 40); ++i) {
    expect_as_the_reference(2 * i + wave / 64, by_worker(tools));
  }
}

/// `build` of one float32 input, whose elements are `value` of their numbers.
reference::Case case_of(int64_t size, ir::Expr (*build)(ir::Expr), double (*value)(int64_t)) {
  reference::Case test{.inputs = {{}}, .layouts = {{}}};
  test.graph.add_output(
      build({test.graph, test.graph.add_input(DType::Float32, ir::IntVector{size})}).id());
  for (int64_t i = 0; i < size; ++i) {
    test.inputs[0].push_back(bits_from_double(DType::Float32, value(i)));
  }
  return test;
}

double own_number(int64_t i) { return static_cast<double>(i); }
ir::Expr sum(ir::Expr x) { return x.apply(ir::Op::ReduceSum, ir::IntVector{0}); }
ir::Expr square(ir::Expr x) { return x * x; }
std::string unchanged(const std::string& line) { return line; }

TEST_P(Waves, CatchesARemovedBarrier) {
  const reference::Case test = case_of(4000, sum, own_number);
  const Values expected = {bits_from_double(DType::Float32, 3999 * 2000)};
  const char* barrier = "call void @llvm.amdgcn.s.barrier";
  EXPECT_EQ(run(test, mutated(barrier, unchanged))[0], expected);
  EXPECT_NE(run(test, mutated(barrier, [](const std::string&) { return std::string(); }))[0],
            expected);
}

TEST_P(Waves, CatchesARemovedBoundsCheck) {
  const reference::Case test = case_of(1001, square, own_number);
  const char* check = ", label %loop";  // A thread with no element does not enter the loop.
  EXPECT_EQ(run(test, mutated(check, unchanged)), reference::run(test.graph, test.inputs));
  EXPECT_EQ(status, 0);
  run(test, mutated(check, [](const std::string& line) {
        if (line.find("!llvm.loop") != std::string::npos) return line;
        return "br i1 true" + line.substr(line.find(','));
      }));
  EXPECT_EQ(status, 700);
  EXPECT_THAT(control.last_violation(), HasSubstr("out of bounds"));
}

TEST_P(Waves, SubnormalsFollowTheKernelDescriptor) {
  const reference::Case test = case_of(3, square, [](int64_t) { return 0x1p-70; });
  EXPECT_THAT(run(test, by_worker())[0], Each(1 << (149 - 140)));
  arithmetic.flush_subnormals = true;
  EXPECT_THAT(run(test, by_worker())[0], Each(0));
}

}  // namespace
}  // namespace hotfuse
