// Making and loading bundles through the API. There is no disk cache, so a hit is a bundle's.
#include <gmock/gmock.h>

#include <thread>

#include "frontend/bundle/planning.hpp"
#include "frontend/bundle/recorder.hpp"
#include "frontend/expect.hpp"
#include "ir/pipeline.hpp"
#include "runtime/code/bundled_code.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/kernel_store.hpp"
#include "support/change_options.hpp"
#include "support/harness.hpp"

namespace hotfuse {
namespace {

using harness::error_of;
using harness::write_text;
using testing::ElementsAre;
using testing::HasSubstr;
using Parts = std::map<std::string, std::string>;

std::string bytes_of(const std::string& path) { return read_file(path, 1 << 26).value(); }

Parts parts_of(const std::string& path) {
  const cache::BundleFile file(path);
  Parts parts;
  for (const auto& part : file.under("")) parts.emplace(part.name, file.read(part));
  return parts;
}

NamedArrays affine(const NamedArrays& in) {
  const Array y = (in.at("x") * in.at("scale")) + floats({10, 20, 30});
  return {{"y", y}, {"total", sum(y)}};
}

class Bundles : public testing::Test {
 protected:
  Bundles() {
    change_options([](Options& now) {
      now.cache_size = 0;
      now.compile = CompileMode::Wait;
    });
    precompiler.add_function("affine", affine, given);
  }
  ~Bundles() override { set_options(before); }

  /// Calls the function as a new process would, and returns how many kernels that compiled.
  [[nodiscard]] std::uint64_t compiles_to_call(const Bundle& bundle) const {
    runtime::release_unused_kernels();
    const std::uint64_t start = stats().compiles;
    const NamedArrays out = bundle.function("affine")(given);
    EXPECT_TRUE(is(out.at("y"), float32, {2, 3}, {10, 22, 34, 16, 28, 40}));
    EXPECT_TRUE(is(out.at("total"), float32, {}, {150}));
    return stats().compiles - start;
  }

  Options before = options();
  harness::TemporaryFolder folder;
  std::string path = folder / "app.hfb";
  NamedArrays given{{"x", counting({2, 3})}, {"scale", 2.0}};
  Precompiler precompiler;
};

TEST_F(Bundles, AFunctionRunsWithNoSourceAndNoCompile) {
  precompiler.write(path, {"host", "SM_90", "sm_90"});
  const Bundle bundle = Bundle::load(path);
  EXPECT_THAT(bundle.functions(), ElementsAre("affine"));
  EXPECT_THAT(bundle.targets(),
              testing::UnorderedElementsAre("sm_90", codegen::host_target().name));
  EXPECT_EQ(compiles_to_call(bundle), 0);
  const BundledFunction function = bundle.function("affine");
  EXPECT_EQ(function.inputs().at(1).name, "x");
  EXPECT_EQ(function.outputs().at(1).shape, Shape({2, 3}));
  given["scale"] = 3;
  EXPECT_TRUE(is(function(given).at("total"), float32, {}, {165}));
}

TEST_F(Bundles, BytesServeAtAnyAlignment) {
  precompiler.write(path, {"host"});
  const std::string bytes = " " + bytes_of(path);
  EXPECT_EQ(compiles_to_call(Bundle::from_bytes(std::as_bytes(std::span(bytes)).subspan(1))), 0);
}

TEST_F(Bundles, AFunctionRefusesWhatItWasNotMadeFor) {
  precompiler.add_function(
      "narrow", [](const NamedArrays& in) { return NamedArrays{{"y", in.at("x") + in.at("n")}}; },
      {{"x", zeros(2, int8)}, {"n", 1}});
  precompiler.write(path, {"host"});
  const Bundle bundle = Bundle::load(path);
  const BundledFunction function = bundle.function("affine");
  const Array x = given["x"];
  EXPECT_ERROR(function({{"x", x}}), Value, "affine: the input 'scale' was not given");
  EXPECT_ERROR(function({{"z", x}}), Value, "affine: there is no input named 'z'");
  EXPECT_ERROR(function({{"x", counting({4, 3})}, {"scale", 1}}), Value,
               "affine: 'x' must be float32(2, 3), but was given float32(4, 3)");
  EXPECT_ERROR(function({{"x", x}, {"scale", x}}), Type, "affine: 'scale' must be a number");
  EXPECT_ERROR(jit(function)(given), State, "affine: a bundle's function cannot be traced");
  EXPECT_ERROR(bundle.function("narrow")({{"x", zeros(2, int8)}, {"n", 300}}), Value, "call: ");
  EXPECT_THAT(error_of(ErrorKind::Value, [&] { static_cast<void>(bundle.function("other")); }),
              HasSubstr("app.hfb: no function is named 'other'; it has affine, narrow"));
  EXPECT_ERROR(precompiler.add_function("narrow", affine, given), Value,
               "precompile: two functions are named 'narrow'");
}

TEST_F(Bundles, RecordedCallsIncludeOtherThreadsAndEarlierPlans) {
  const auto work = [] { EXPECT_TRUE(is(counting(3) - 1.5, float32, 3, {-1.5, -0.5, 0.5})); };
  work();
  precompiler.add_calls([&] { std::thread(work).join(); });
  precompiler.write(path, {"host"});
  const Bundle bundle = Bundle::load(path);
  // The plans in memory hold their kernels, so this one differs from those in size.
  const std::uint64_t start = stats().compiles;
  EXPECT_EQ((counting(20000) - 0.5).to_vector<float>().back(), 19998.5);
  EXPECT_EQ(stats().compiles, start);
  EXPECT_EQ(cache::BundleFile(path).under(bundle::kCallParts).size(), 1);
}

TEST_F(Bundles, TheBestTargetThatFitsIsChosen) {
  std::vector<std::string> here;
  for (const codegen::Target& target : codegen::targets()) {
    if (codegen::runs_here(target)) here.emplace_back(target.name);
  }
  if (here.size() > 1) here.pop_back();
  precompiler.write(path, here);
  {
    const Bundle bundle = Bundle::load(path);
    EXPECT_EQ(runtime::cpu_target().name, here.back());
    EXPECT_EQ(compiles_to_call(bundle), 0);
    change_options([&](Options& now) { now.cpu_target = here.front(); });
    EXPECT_EQ(runtime::cpu_target().name, here.front());
    change_options([](Options& now) { now.cpu_target = "host"; });
  }
  EXPECT_EQ(&runtime::cpu_target(), &codegen::host_target());
}

TEST_F(Bundles, OtherArithmeticIsAMiss) {
  precompiler.write(path, {"host"});
  change_options([](Options& now) { now.fast_math = true; });
  EXPECT_GT(compiles_to_call(Bundle::load(path)), 0);
}

TEST_F(Bundles, DamagedCodeIsFoundWhenItIsUsedAndNeverRuns) {
  precompiler.write(path, {"host"});
  std::string bytes = bytes_of(path);
  for (const cache::BundleFile file(path); const auto& part : file.under("code/")) {
    bytes[part.offset + part.size - 40] ^= 1;
  }
  write_text(path, bytes);
  const harness::Outcome outcome =
      harness::in_child([&] { EXPECT_GT(compiles_to_call(Bundle::load(path)), 0); });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("app.hfb: it is damaged: the checksum of code/"));
  EXPECT_EQ(std::ranges::count(outcome.errors, '\n'), 1);
}

TEST_F(Bundles, NoCutAndNoChangedByteGoesUnnoticed) {
  precompiler.write(path, {"host"});
  const std::string whole = bytes_of(path);
  const auto read_all = [](const std::string& bytes) {
    return error_of(ErrorKind::Value, [&] {
      const runtime::CodeBundle file(bytes, "app.hfb");
      for (const auto& part : file.under("")) static_cast<void>(file.read(part));
    });
  };
  for (std::size_t at = 1; at < whole.size(); ++at) {
    ASSERT_THAT(read_all(whole.substr(0, at)), HasSubstr("bundle app.hfb: it is cut short"));
    std::string changed = whole;
    changed[at] ^= 0x10;
    ASSERT_THAT(read_all(changed), HasSubstr("bundle app.hfb: it ")) << at;
  }
}

TEST_F(Bundles, AnotherReleaseUsesNoneOfItsCodeButCanCompileItsGraphs) {
  precompiler.add_calls([] { static_cast<void>(exp(counting(3))); });
  precompiler.write(path, {"host"});
  Parts parts = parts_of(path);
  parts["dialect"] = "Hotfuse 0.0";
  const std::string old = folder / "old.hfb";
  write_text(old, cache::pack_bundle(parts));
  const harness::Outcome outcome =
      harness::in_child([&] { EXPECT_GT(compiles_to_call(Bundle::load(old)), 0); });
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("old.hfb: its code is for Hotfuse 0.0"));

  Precompiler again;
  again.add_bundle(old);
  again.write(old, {"host"});
  EXPECT_EQ(bytes_of(old), bytes_of(path));
}

TEST_F(Bundles, AFailureLeavesTheOldFile) {
  write_text(path, "old");
  EXPECT_ERROR(precompiler.write(path, {"host", "sm_1"}), Value, "target: 'sm_1' is not known");
  EXPECT_ERROR(precompiler.write(path, {}), Value, "precompile: no target");
  EXPECT_ERROR(Precompiler().write(path, {"host"}), Value, "precompile: there is no graph");
  const auto stop_at_the_end = [](std::string_view stage, std::size_t done, std::size_t total) {
    if (stage == "compiling" && done == total) throw Error(ErrorKind::Stopped, "enough");
  };
  EXPECT_ERROR(precompiler.write(path, {"host"}, stop_at_the_end), Stopped, "enough");
  EXPECT_EQ(bytes_of(path), "old");
}

// Graphs. These only plan, and compile nothing.

using Model = std::function<Array(const Array& x, const Array& w)>;

/// The call of a model and its gradient on `rows` rows of 8 features, packed.
std::string call_of(const Model& model, std::int64_t rows, bool is_transposed = false) {
  const std::array types{frontend::ArrayType{float32, {rows, 8}},
                         frontend::ArrayType{float32, {8, 8}}};
  const frontend::Traced traced = frontend::trace(types, [&](detail::Leaves in) {
    auto [loss, slope] = value_and_grad([&](const Array& w) { return model(in[0], w); })(in[1]);
    return detail::Arrays{loss, slope};
  });
  std::vector<ir::InputLayout> layouts(2);
  if (is_transposed) layouts[0].strides = {1, rows};
  bundle::Recorder recorder;
  bundle::record_call(traced.graph, layouts, std::array{zeros(1), zeros(1)}, traced.outputs);
  return *recorder.take().begin();
}

const std::map<std::string, Model> kModels{
    {"network", [](const Array& x, const Array& w) { return mean(tanh(matmul(x, w))); }},
    {"differences",
     [](const Array& x, const Array& w) {
       const Array y = x * matmul(w[0], w);
       return sum(square(y[Slice(1, {})] - y[Slice({}, -1)]));
     }},
    {"flattened",
     [](const Array& x, const Array& w) {
       return sum(exp(reshape(x + matmul(w[1], w), -1)[Slice(0, {}, 2)]));
     }},
    {"solve",
     [](const Array& x, const Array& w) {
       const auto field = [&](const Array& /*t*/, const Array& y) { return matmul(y, w); };
       return mean(ode::rk4(field, x, arange(2), 4).ys[-1]);
     }},
    {"series",
     [](const Array& x, const Array& w) {
       const auto step = [&](const Array& h, const Array& row) {
         return std::pair{tanh(matmul(h, w) + row), h};
       };
       return sum(scan(step, w[0], x).second * x);
     }},
    {"descent",
     [](const Array& x, const Array& w) {
       const auto step = [&](const Array& v) {
         return std::pair{v - matmul(tanh(matmul(x, v)), x), Nothing()};
       };
       return sum(scan(step, w[0], 3).first);
     }},
    {"chosen", [](const Array& x, const Array& w) { return sum(take(w, argmax(x, 1), 0) * x); }},
};

TEST(BundledGraphs, OneBatchSizeGivesTheKernelsOfEveryOther) {
  for (const auto& [name, model] : kModels) {
    for (const char* target_name : {"x86-64-v3", "sm_90"}) {
      const codegen::Target& target = codegen::find_target(target_name);
      const bool is_transposed = name == "differences";
      // As many rows as features, which must not be mistaken for each other.
      const bundle::Kernels all = bundle::kernels_for_all_sizes(
          bundle::unpack_call(call_of(model, 8, is_transposed)), target);
      for (const std::int64_t rows :
           {5, 16, 17, 100, 128, 1502, 2048, 2049, 16385, 20000, 1000000}) {
        const bundle::Call call = bundle::unpack_call(call_of(model, rows, is_transposed));
        for (const auto& [part, request] : bundle::kernels_for(call, target)) {
          EXPECT_TRUE(all.contains(part)) << name << ", " << rows << " rows: " << part;
        }
      }
    }
  }
}

TEST(BundledGraphs, ABatchThatIsGatheredInsideTheGraphIsResizedToo) {
  const auto call_for = [](std::int64_t batch) {
    const auto model = [batch](const Array& x, const Array& w) {
      const Array rows =
          random::permutation(random::key(0) + astype(x[0][0], uint64), 391, arange(batch));
      return mean(tanh(matmul(take(x, rows, 0), w)));
    };
    return bundle::unpack_call(call_of(model, 391));
  };
  const codegen::Target& target = codegen::find_target("x86-64-v3");
  const bundle::Kernels all = bundle::kernels_for_all_sizes(call_for(128), target);
  for (const auto& [part, request] : bundle::kernels_for(call_for(7), target)) {
    EXPECT_TRUE(all.contains(part)) << request.name;
  }
}

TEST(BundledGraphs, ChangedBytesAreRefusedOrAreASoundGraph) {
  std::size_t refused = 0;
  for (const char* name : {"series", "chosen"}) {
    const std::string whole = call_of(kModels.at(name), 5);
    EXPECT_EQ(bundle::pack(bundle::unpack_call(whole)), whole);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      EXPECT_THROW(bundle::unpack_call(whole.substr(0, at)), Error);
      for (const int change : {1, 2, 6, 0x80}) {
        std::string changed = whole;
        changed[at] = static_cast<char>(changed[at] ^ change);
        try {
          const bundle::Call call = bundle::unpack_call(changed);
          ir::make_plan(call.graph, call.layouts, {});
        } catch (const Error& error) {
          ASSERT_NE(error.kind(), ErrorKind::Internal)
              << name << ", " << at << ": " << error.what();
          ++refused;
        }
      }
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(BundledGraphs, ANewerOneSaysWhatIsNew) {
  std::string bytes = call_of(kModels.at("network"), 5);
  EXPECT_ERROR(bundle::unpack_call(bytes.replace(bytes.find("tanh"), 4, "sinc")), Value,
               "the operation 'sinc' is not known to this release");
  bytes[0] = 4;
  EXPECT_ERROR(bundle::unpack_call(bytes), Value, "it has the format version 2");
}

}  // namespace
}  // namespace hotfuse
