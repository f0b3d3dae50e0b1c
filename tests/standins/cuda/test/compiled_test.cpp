// The interpreter on compiled kernels: CUDA C++ beside the same C++ on the host, and Hotfuse's own
// PTX, whole and with parts removed.

#include <cmath>
#include <filesystem>
#include <random>

#include "codegen/catalogue.hpp"
#include "fixture.hpp"
#include "ir/expr.hpp"
#include "reference/random_graph.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "standins/common/plan_runner.hpp"
#include "support/full_run.hpp"

namespace hotfuse {
namespace {

using reference::Values;

/// A kernel k with that parameter list and body, as PTX.
std::string by_nvrtc(const std::string& kernel, const std::string& before = "") {
  static const std::filesystem::path path =
      runtime::find_vendor_library(runtime::VendorTool::Nvrtc, codegen::find_target("sm_90")).path;
  static void* const library = dlopen(path.c_str(), RTLD_NOW);
  const auto call = [](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...);
  };
  const std::string source = before + "extern \"C\" __global__ void k" + kernel;
  void* program = nullptr;
  call("nvrtcCreateProgram", &program, source.c_str(), "k.cu", 0, nullptr, nullptr);
  int major = 0, minor = 0;
  call("nvrtcVersion", &major, &minor);
  // The NVRTC of NVIDIA's wheels does not look for this beside itself.
  const std::string builtins =
      std::string("libnvrtc-builtins.so.") + std::to_string(major) + "." + std::to_string(minor);
  dlopen((path.parent_path() / builtins).c_str(), RTLD_NOW);
  // NVRTC's cache, new in 12.9, needs a private interface of the driver and crashes without it.
  const char* options[] = {"-arch=compute_90", "--fmad=false", "--no-cache"};
  const int count = 10 * major + minor >= 129 ? 3 : 2;
  const bool failed = call("nvrtcCompileProgram", program, count, &options[0]) != 0;
  size_t size = 0;
  call(failed ? "nvrtcGetProgramLogSize" : "nvrtcGetPTXSize", program, &size);
  std::string text(size, '\0');
  call(failed ? "nvrtcGetProgramLog" : "nvrtcGetPTX", program, text.data());
  call("nvrtcDestroyProgram", &program);
  if (failed) throw std::runtime_error(text);
  return text;
}

template <class T>
struct Formula {
  const char* text;
  T (*on_host)(T a, T b);
};

#define FORMULA(expression)                                                                 \
  Formula<T> {                                                                              \
    #expression, []([[maybe_unused]] T a, [[maybe_unused]] T b) -> T { return expression; } \
  }

class Compiled : public Cuda {
 protected:
  /// Runs each formula on each element and the next.
  template <class T>
  void check(const char* type, const std::vector<T>& x, const std::vector<Formula<T>>& formulas,
             double tolerance = 0) {
    const size_t count = x.size() - 1;
    std::string body;
    for (size_t f = 0; f < formulas.size(); ++f)
      body += fmt::format("y[{} + i] = {};", f * count, formulas[f].text);
    CUfunction function = load(
        by_nvrtc("(const T* x, T* y) { int i = threadIdx.x; T a = x[i], b = x[i + 1];" + body + "}",
                 fmt::format("using T = {}; using U = unsigned long long;", type)));
    ASSERT_EQ(status, 0) << control.last_violation();
    const CUdeviceptr block = allocate(formulas.size() * count * sizeof(T));
    ASSERT_EQ(launch(function, {1, static_cast<unsigned>(count)}, upload(x), block), 0);
    const std::vector<T> y = download<T>(block, formulas.size() * count);
    for (size_t at = 0; at < y.size(); ++at) {
      const T a = x[at % count], b = x[at % count + 1], wanted = formulas[at / count].on_host(a, b);
      const bool is_near =
          tolerance > 0 && std::abs(1.0 * y[at] - wanted) <= tolerance * std::abs(1.0 * wanted);
      ASSERT_TRUE(y[at] == wanted || is_near || (y[at] != y[at] && wanted != wanted))
          << fmt::format("{} of {} {} and {} is {}, not {}", formulas[at / count].text, type, a, b,
                         y[at], wanted);
    }
  }

  template <class T>
  void check_integers(const char* type) {
    using U = unsigned long long;
    std::vector<T> x(1001);
    for (T& value : x) value = static_cast<T>(static_cast<int64_t>(random()) >> random() % 64);
    check<T>(type, x,
             {FORMULA(U(a) * U(b) - U(a)), FORMULA(b > 0 ? a / b : a / 7),
              FORMULA(b > 0 ? a % b : a % 10), FORMULA(a >> (b & 7) ^ U(b) << (a & 31)),
              FORMULA(a < b ? a : ~b), FORMULA((a >> 3 & 15) | (b & 0x70)),
              FORMULA(float(a) < double(b))});
  }

  std::mt19937_64 random{1};
};

TEST_F(Compiled, IntegersOfEveryWidthAgreeWithTheHost) {
  check_integers<int8_t>("signed char");
  check_integers<uint8_t>("unsigned char");
  check_integers<int16_t>("short");
  check_integers<uint16_t>("unsigned short");
  check_integers<int32_t>("int");
  check_integers<uint32_t>("unsigned");
  check_integers<int64_t>("long long");
  check_integers<uint64_t>("unsigned long long");
}

TEST_F(Compiled, FloatsAgreeWithTheHost) {
  using T = float;
  std::vector<T> x = {0, -0.0F, INFINITY, NAN, 1e-40F, 3e-39F, 2.5F, -1};
  std::normal_distribution<T> normal;
  while (x.size() < 1001) x.push_back(normal(random) * std::exp(4 * normal(random)));
  check<T>("float", x,
           {FORMULA(a * b + a), FORMULA(fmaf(a, b, -a)), FORMULA(a / b), FORMULA(sqrtf(a)),
            FORMULA(rintf(a) - floorf(b)), FORMULA(fmaxf(a, b)), FORMULA(!(a < b)),
            FORMULA(fmodf(a, b)), FORMULA(sqrt(fabs(double(a))) / b - a)});
  // NVIDIA's own expansions use directed rounding, tables, local memory and long multiplication.
  check<T>(
      "float", x,
      {FORMULA(expf(a) + 1), FORMULA(logf(a)), FORMULA(sinf(a * 1e6F)), FORMULA(tanhf(a)),
       FORMULA(erff(a)), FORMULA(atan2f(a, b)), FORMULA(log(double(a)) + exp(-fabs(double(b))))},
      1e-6);
}

TEST_F(Compiled, BarriersOrderEachTurnOfALoop) {
  CUfunction scan = load(by_nvrtc(R"((int* x, int n) {
    extern __shared__ int sums[];
    __shared__ short doubled[100];
    const int t = threadIdx.x;
    x += blockIdx.x * n;
    sums[t] = x[t];
    doubled[t] = 2 * t;
    for (int step = 1; step < n; step *= 2) {
      __syncthreads();
      const int earlier = t >= step ? sums[t - step] : 0;
      __syncthreads();
      sums[t] += earlier;
    }
    x[t] = sums[t] + doubled[n - 1 - t];
  })"));
  const CUdeviceptr block = upload(std::vector(300, 1000));
  ASSERT_EQ(launch(scan, {3, 100, 400}, block, 100), 0);
  const std::vector<int> sums = download(block, 300);
  for (int i = 0; i < 300; ++i) ASSERT_EQ(sums[i], 1000 * (i % 100 + 1) + 2 * (99 - i % 100));
}

TEST_F(Compiled, ShufflesAndVotesKeepToTheirSegments) {
  CUfunction function = load(by_nvrtc(R"((int4* x) {
    const int t = threadIdx.x;
    x[t] = {__shfl_up_sync(~0u, t, 3, 8), __shfl_down_sync(~0u, t, 3, 16),
            __shfl_sync(~0u, t, 5, 4) + 100 * __shfl_xor_sync(~0u, t, 9),
            __popc(__ballot_sync(~0u, t < 37)) + 100 * __all_sync(~0u, t < 37) + 1000 * __any_sync(~0u, t == 40)};
  })"));
  const CUdeviceptr block = allocate(1024);
  ASSERT_EQ(launch(function, {}, block), 0);
  const auto values = download<std::array<int, 4>>(block, 64);
  for (int t = 0; t < 64; ++t) {
    EXPECT_EQ(values[t], (std::array{t % 8 < 3 ? t : t - 3, t % 16 > 12 ? t : t + 3,
                                     t / 4 * 4 + 1 + 100 * (t ^ 9), t < 32 ? 132 : 1005}));
  }
}

TEST_F(Compiled, ParametersAndLocalArraysMayBeIndexed) {
  CUfunction function = load(by_nvrtc(R"((char shift, const Table table, int* x) {
    int counts[8] = {};
    for (int i = 0; i <= threadIdx.x; ++i) counts[table.at[i] % 8] += shift;
    x[threadIdx.x] = counts[threadIdx.x % 8];
  })",
                                      "struct Table { long long at[64]; };"));
  std::array<int64_t, 64> table;
  for (int64_t& value : table) value = static_cast<int64_t>(random() % 1000);
  const CUdeviceptr block = allocate(256);
  ASSERT_EQ(launch(function, {}, char{3}, table, block), 0);
  const std::vector<int> counts = download(block, 64);
  for (int t = 0; t < 64; ++t) {
    EXPECT_EQ(counts[t], 3 * std::count_if(&table[0], &table[t] + 1,
                                           [&](int64_t v) { return v % 8 == t % 8; }));
  }
}

class Generated : public Cuda, public PlanRunner {
 protected:
  std::vector<Values> run(const reference::Case& test) {
    become(chip);
    return run_plan(test.graph, test.inputs, test.layouts, codegen::find_target(chip).machine);
  }

  void expect_as_the_reference(uint64_t seed) {
    const reference::Case test = reference::random_case(seed);
    const std::vector<Values> outputs = run(test);
    ASSERT_EQ(control.last_violation(), "") << "seed " << seed << " on " << chip;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = test.graph[test.graph.outputs()[i]].dtype;
      EXPECT_EQ(reference::difference(dtype, outputs[i], test.outputs[i]), "")
          << "output " << i << " of seed " << seed << " on " << chip << "\n"
          << reference::describe(test);
    }
  }

  void use_nvrtc() {
    tools.compiler =
        runtime::find_vendor_library(runtime::VendorTool::Nvrtc, codegen::find_target(chip));
  }

  /// Checks `build` of the numbers from 0, and returns the fault once `change` has edited its PTX.
  std::string fault_after(void (*change)(std::string& ptx), int64_t size,
                          ir::Expr (*build)(ir::Expr)) {
    reference::Case test{.inputs = {{}}, .layouts = {{}}};
    test.graph.add_output(
        build({test.graph, test.graph.add_input(DType::Float32, ir::IntVector{size})}).id());
    for (int i = 0; i < size; ++i) test.inputs[0].push_back(bits_from_double(DType::Float32, i));
    edit = nullptr;
    EXPECT_EQ(run(test), reference::run(test.graph, test.inputs));
    EXPECT_EQ(control.last_violation(), "");
    edit = change;
    run(test);
    return control.last_violation();
  }

  std::string chip = "sm_90";
  codegen::Toolchain tools;
  void (*edit)(std::string& ptx) = nullptr;

 private:
  uint64_t put(const std::string& bytes) override { return upload(bytes); }
  std::string get(uint64_t address, size_t size) override {
    const std::vector<char> bytes = download<char>(address, size);
    return {bytes.begin(), bytes.end()};
  }
  void* load_kernel(const ir::Kernel& kernel) override {
    const codegen::Target& target = codegen::find_target(chip);
    std::string text = runtime::compile(codegen::make_request(kernel, target, target.arithmetic,
                                                              codegen::Output::Code, tools))
                           .bytes;
    if (edit != nullptr) edit(text);
    CUfunction function = load(text, ir::kernel_name(kernel));
    if (function == nullptr) throw std::runtime_error(control.last_violation());
    return function;
  }
  void launch_kernel(void* function, const ir::KernelLaunch& step,
                     const Arguments& arguments) override {
    launch(static_cast<CUfunction>(function),
           {static_cast<unsigned>(step.groups), ir::kBlockThreads,
            static_cast<unsigned>(step.scratch_bytes)},
           arguments[0], arguments[1], std::array<uint64_t, ir::kSlots>{});
  }
};

using hotfuse::harness::is_full_run;

/// A short run gives NVRTC every fourth example.
TEST_F(Generated, EveryKindOfKernelAndEveryOpAgreeWithTheReference) {
  const auto check = [&](size_t step) {
    for (size_t i = 0; i < codegen::catalogue().size(); i += step) {
      const codegen::Example& example = codegen::catalogue()[i];
      const std::vector<Values> inputs = inputs_for(example);
      const std::vector<ir::InputLayout> dense(inputs.size());
      const ir::Machine& machine = codegen::find_target(chip).machine;
      EXPECT_EQ(differences(example, run_plan(example.graph, inputs, dense, machine)), "")
          << example.name;
      ASSERT_EQ(control.last_violation(), "") << example.name;
    }
  };
  check(1);
  use_nvrtc();
  check(is_full_run() ? 1 : 4);
}

TEST_F(Generated, RandomGraphsFromLlvmStayInBoundsAndAgreeWithTheReference) {
  constexpr std::array kChips = {"sm_90", "sm_37", "sm_61", "sm_75", "sm_86"};
  for (uint64_t seed = 0; seed < (is_full_run() ? 1000 : 20); ++seed) {
    chip = kChips[seed % kChips.size()];
    EXPECT_NO_THROW(expect_as_the_reference(seed)) << "seed " << seed;
  }
}

TEST_F(Generated, RandomGraphsFromNvrtcStayInBoundsAndAgreeWithTheReference) {
  constexpr std::array kChips = {"sm_90", "sm_75", "sm_120"};
  use_nvrtc();
  for (uint64_t seed = 0; seed < (is_full_run() ? 300 : 6); ++seed) {
    chip = kChips[seed % kChips.size()];
    EXPECT_NO_THROW(expect_as_the_reference(1000 + seed)) << "seed " << 1000 + seed;
  }
}

void remove_barriers(std::string& ptx) {
  for (size_t at = 0; (at = ptx.find("bar.sync", at)) != std::string::npos;)
    ptx.replace(at, 2, "//");
}

/// Removes the condition before each store of a single element, as in the tail of an array.
void remove_bounds_checks(std::string& ptx) {
  for (size_t at = 0; (at = ptx.find("st.global.", at + 1)) != std::string::npos;) {
    if (!ptx.substr(at).starts_with("st.global.v")) ptx.replace(ptx.rfind('@', at), 2, "//");
  }
}

TEST_F(Generated, CatchesARemovedBarrier) {
  const auto sum = [](ir::Expr x) { return x.apply(ir::Op::ReduceSum, ir::IntVector{0}); };
  EXPECT_THAT(fault_after(remove_barriers, 4000, sum), HasSubstr("a race"));
  use_nvrtc();
  EXPECT_THAT(fault_after(remove_barriers, 4000, sum), HasSubstr("a race"));
}

TEST_F(Generated, CatchesARemovedBoundsCheck) {
  const auto square = [](ir::Expr x) { return x * x; };
  EXPECT_THAT(fault_after(remove_bounds_checks, 101, square), HasSubstr("of a block of 404"));
  use_nvrtc();
  EXPECT_THAT(fault_after(remove_bounds_checks, 101, square), HasSubstr("of a block of 404"));
}

}  // namespace
}  // namespace hotfuse
