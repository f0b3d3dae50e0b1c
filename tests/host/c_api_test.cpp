// The C API's values, functions and settings.
#include <gmock/gmock.h>
#include <malloc.h>

#include <cstring>
#include <thread>

#include "host/binding.hpp"
#include "host/stored_bundle.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/ops.hpp"
#include "runtime/code/kernel_store.hpp"
#include "support/harness.hpp"

namespace binding {
namespace {

namespace harness = hotfuse::harness;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(CValues, EachKindIsMadeAndTakenApart) {
  EXPECT_EQ(info(get(hotfuse_make_none)).kind, HOTFUSE_KIND_NONE);
  EXPECT_EQ(info(get(hotfuse_make_bool, 7)).kind, HOTFUSE_KIND_BOOL);
  EXPECT_EQ(info(integer(INT64_MIN)).integer, INT64_MIN);
  EXPECT_EQ(info(real(0.1)).real, 0.1);
  const Value word = string("é\n");
  EXPECT_STREQ(info(word).string, "é\n");
  EXPECT_EQ(info(builtin("exp")).kind, HOTFUSE_KIND_FUNCTION);

  const Longs sizes{4, 5};
  const std::vector keys{"z", "a"};
  const Value record =
      get(hotfuse_make_record, keys.data(),
          handles({array({1, 2}, {2, 1}), get(hotfuse_make_integers, sizes.data(), 2)}).data(), 2);
  EXPECT_EQ(text(record), "{z: [[1],\n [2]] float32(2, 1), a: [4, 5]}");
  const char* key = nullptr;
  check(hotfuse_get_key(record.get(), 1, &key));
  EXPECT_STREQ(key, "a");
  EXPECT_EQ(info(item(field(record, "a"), 1)).integer, 5);
  EXPECT_THAT(refusal(HOTFUSE_ERROR_INDEX, [&] { item(record, 2); }), HasSubstr("no item 2"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_INDEX, [&] { field(record, "b"); }), HasSubstr("no 'b'"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [&] { item(word, 0); }), HasSubstr("list or a record"));
}

TEST(CValues, StringsAndKeysGoWithTheirValues) {
  const std::string stem(1000, 's');
  const std::size_t heap = mallinfo2().uordblks;
  for (int i = 0; i < 2000; ++i) {
    const std::string word = stem + std::to_string(i);
    const char* key = word.c_str();
    const Value record = get(hotfuse_make_record, &key, handles({string(word)}).data(), 1);
    check(hotfuse_get_key(record.get(), 0, &key));
    ASSERT_EQ(key, word);
    ASSERT_EQ(info(item(record, 0)).string, word);
  }
  EXPECT_LE(mallinfo2().uordblks, heap + 100'000);
}

TEST(CValues, DtypesHaveTheirNumbers) {
  hotfuse_dtype code = 0;
  for (const char* name : {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
                           "uint64", "float16", "bfloat16", "float32", "float64"}) {
    EXPECT_EQ(text(get(hotfuse_make_dtype, ++code)), name);
    EXPECT_EQ(info(op("zeros", {integer(1), builtin(name)})).dtype, code);
  }
  for (const hotfuse_dtype bad : {0, 14, -1}) {
    EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [&] { get(hotfuse_make_dtype, bad); }),
                HasSubstr("is not a dtype"));
  }
}

TEST(CValues, NestingPastTheLimitIsRefused) {
  EXPECT_THAT(refusal(HOTFUSE_ERROR_LIMIT,
                      [] {
                        Value nested = integer(1);
                        for (int i = 0; i < 100; ++i) nested = list({nested});
                      }),
              HasSubstr("64 levels"));
}

TEST(CArrays, ACopyIsItsOwnAndALoanIsReadAtEachUse) {
  Floats memory{1, 2, 3, 4, 5, 6};
  const View view{&memory[2], {3, 2}, {-1, 3}};
  const hotfuse_buffer buffer = view.buffer();
  int releases = 0;
  const hotfuse_release_callback release = [](void* count) { ++*static_cast<int*>(count); };
  const Value copy = get(hotfuse_array_copy, &buffer);
  Value loan = get(hotfuse_array_borrow, &buffer, 0, release, &releases);
  memory[0] = 10;
  EXPECT_EQ(elements(copy), (Floats{3, 6, 2, 5, 1, 4}));
  EXPECT_EQ(elements(op("add", {loan, integer(1)})), (Floats{4, 7, 3, 6, 11, 5}));

  Value row = op("slice", {std::exchange(loan, nullptr), integer(-1)});
  hotfuse_buffer seen{sizeof seen};
  check(hotfuse_array_view(row.get(), &seen));
  EXPECT_EQ(seen.data, memory.data());
  EXPECT_EQ(std::tuple(seen.rank, seen.shape[0], seen.strides[0]), std::tuple(1, 2, 3));
  EXPECT_EQ(releases, 0);
  row.reset();
  EXPECT_EQ(releases, 1);

  hotfuse_buffer bad = buffer;
  bad.rank = -1;
  EXPECT_THAT(
      refusal(HOTFUSE_ERROR_VALUE, [&] { get(hotfuse_array_borrow, &bad, 0, release, &releases); }),
      HasSubstr("rank is -1"));
  EXPECT_EQ(releases, 1) << "a refused loan stays the caller's";
}

TEST(CArrays, AreSlicedAsInPython) {
  const Value x = array({0, 1, 2, 3, 4, 5}, {2, 3});
  const Value none = get(hotfuse_make_none);
  EXPECT_EQ(elements(op("slice", {x, string("..."), list({none, none, integer(-2)})})),
            (Floats{2, 0, 5, 3}));
  EXPECT_EQ(elements(op("slice_update", {x, real(9), list({}), integer(1)})),
            (Floats{0, 9, 2, 3, 9, 5}));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [&] { op("slice", {x, real(0.5)}); }),
              StartsWith("slice: an index is"));
}

TEST(CArrays, GoToFilesAndDevices) {
  const harness::TemporaryFolder folder;
  op("save_npy", {string(folder / "x.npy"), array({1.5, 2})});
  const Value tree = op("to_device", {list({op("load_npy", {string(folder / "x.npy")})}),
                                      item(op("devices", {}), 0)});
  EXPECT_EQ(text(op("block_until_ready", {tree})), "[[1.5, 2] float32(2,)]");
  EXPECT_THAT(refusal(HOTFUSE_ERROR_IO, [&] { op("load_npy", {string(folder / "y.npy")}); }),
              HasSubstr("y.npy"));
}

TEST(CFunctions, TransformsComposeOverCallbacks) {
  const Value cube = function([](const Values& x) { return op("pow", {x[0], integer(3)}); });
  const Value curvature = op("jit", {op("vmap", {op("grad", {op("grad", {cube})})})});
  EXPECT_EQ(elements(call(curvature, {array({1, 2, -3})})), (Floats{6, 12, -18}));

  const Value add = function([](const Values& in) { return list({op("add", in), in[0]}); });
  const Value sums = op("scan", {add, real(0), array({1, 2, 3}), get(hotfuse_make_bool, 1)},
                        {nullptr, "init", "xs", "reverse"});
  EXPECT_EQ(elements(item(sums, 1)), (Floats{5, 3, 0}));
}

TEST(CFunctions, JitTracesOnceForEachKindOfArgument) {
  int traces = 0;
  const Value body = function([&](const Values& in) {
    ++traces;
    EXPECT_EQ(info(in[0]).is_traced, 1);
    EXPECT_EQ(info(in[1]).is_weak, 1);
    return op("multiply", {op("roll", {in[0], in[2]}), in[1]});
  });
  const Value scaled = op("jit", {body, integer(2)}, {nullptr, "static_argnums"});
  EXPECT_EQ(elements(call(scaled, {array({1, 2, 3}), real(2), integer(1)})), (Floats{6, 2, 4}));
  EXPECT_EQ(elements(call(scaled, {array({1, 2, 4}), real(3), integer(1)})), (Floats{12, 3, 6}));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(elements(call(scaled, {array({1, 2, 3}), real(2), integer(2)})), (Floats{4, 6, 2}));
  EXPECT_EQ(traces, 2);
}

TEST(CFunctions, TraceCallsOnceAndRunsNothing) {
  const Values fields{builtin("float32"), list({integer(2)})};
  const Value type =
      get(hotfuse_make_record, std::array{"dtype", "shape"}.data(), handles(fields).data(), 2);
  const Value offsets = array({10, 20});
  int calls = 0;
  const Value f = function([&](const Values& in) {
    ++calls;
    return list({op("add", {op("square", in), offsets})});
  });
  const std::uint64_t before = counts().launches;
  const Value traced = op("trace", {f, type});
  EXPECT_EQ(counts().launches, before);

  EXPECT_EQ(elements(item(call(traced, {array({1, 2})}), 0)), (Floats{11, 24}));
  Floats x{3, 0, 4};
  run(op("jit", {traced}), {{x.data(), {2}, {2}}}, {{x.data(), {2}, {2}}});
  EXPECT_EQ(x, (Floats{19, 0, 36}));
  EXPECT_EQ(calls, 1);

  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [&] { call(traced, {array({1, 2, 3})}); }),
              HasSubstr("argument 0 must be an array of float32(2,)"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [&] { call(traced, {}); }), HasSubstr("takes 1 arrays"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [&] { op("trace", {f, offsets}); }),
              HasSubstr("a type is a record"));
  const auto differentiate = [&] { op("vjp", {traced, offsets}); };
  EXPECT_THAT(refusal(HOTFUSE_ERROR_STATE, differentiate), HasSubstr("cannot be differentiated"));
}

TEST(CFunctions, VariantsOfAFunctionKeepTheirOwnPlans) {
  const Value square = op("jit", {builtin("square")});
  const Value negative = op("jit", {builtin("negative"), square}, {nullptr, "variant_of"});
  Floats x{3};
  for (const Value& f : {square, negative, square, negative}) {
    run(f, {{x.data(), {1}}}, {{x.data(), {1}}});
  }
  EXPECT_EQ(x, Floats{-81});
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE,
                      [&] { op("jit", {square, builtin("square")}, {nullptr, "variant_of"}); }),
              HasSubstr("variant_of"));
}

TEST(CFunctions, AnEmptyArrayTakesTheOutputOfARun) {
  const Value place = op("empty", {list({integer(2)}), builtin("float32"), string("cpu")});
  hotfuse_buffer view{.struct_size = sizeof view};
  check(hotfuse_array_view(place.get(), &view));
  Floats x{3, 4};
  run(op("jit", {builtin("square")}), {{x.data(), {2}}}, {{static_cast<float*>(view.data), {2}}});
  EXPECT_EQ(elements(place), (Floats{9, 16}));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE,
                      [&] { op("empty", {integer(-1), builtin("float32"), string("cpu")}); }),
              HasSubstr("empty"));
}

TEST(CFunctions, JitTellsKeywordsStringsAndFunctionsApart) {
  const Value x = array({1, 4});
  const Value subtract = op("jit", {builtin("subtract")});
  EXPECT_EQ(elements(call(subtract, {x, real(1)}, {"x1", "x2"})), (Floats{0, 3}));
  EXPECT_EQ(elements(call(subtract, {x, real(1)}, {"x2", "x1"})), (Floats{0, -3}));

  const Value error = op("jit", {builtin("nn.mean_squared_error")});
  EXPECT_EQ(elements(call(error, {x, real(0), string("sum")})), Floats{17});
  EXPECT_EQ(elements(call(error, {x, real(0), string("mean")})), Floats{8.5});

  const Value apply = jit([](const Values& in) { return call(in[0], {in[1]}); });
  for (int i = 0; i < 5; ++i) {
    const Value add = function([i](const Values& in) { return op("add", {in[0], integer(i)}); });
    EXPECT_EQ(elements(call(apply, {add, x})), (Floats{1.F + i, 4.F + i}));
  }
}

TEST(CFunctions, ADonatedArrayOrAnEscapedTracerIsRefused) {
  Value escaped;
  const Value body =
      function([&](const Values& in) { return op("add", {escaped = in[0], in[1]}); });
  const Value step = op("jit", {body, integer(0)});
  const Value x = array({1, 2});
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [&] { call(step, {x, array({1, 2, 3})}); }),
              EndsWith("2 != 3"));
  EXPECT_EQ(elements(call(step, {x, integer(1)})), (Floats{2, 3}));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_STATE, [&] { elements(x); }), HasSubstr("donated"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_STATE, [&] { op("exp", {escaped}); }), HasSubstr("escaped"));
}

TEST(CFunctions, ACallbacksFailureReachesTheCallerThroughTransforms) {
  for (hotfuse_status status = 1; status <= HOTFUSE_ERROR_INTERNAL; ++status) {
    const Value bad = function([&](const Values&) -> Value { throw Failure(status, "100% {}"); });
    EXPECT_EQ(refusal(status, [&] { call(op("jit", {op("grad", {bad})}), {real(1)}); }), "100% {}");
  }
  const hotfuse_callback silent = [](void* status, hotfuse_value* const*, const char* const*,
                                     std::size_t, hotfuse_value**) {
    return *static_cast<hotfuse_status*>(status);
  };
  hotfuse_status status = -5;
  const Value callback = get(hotfuse_make_function, silent, nullptr, &status);
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [&] { call(callback, {}); }), HasSubstr("status -5"));
  status = HOTFUSE_OK;
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [&] { call(callback, {}); }), HasSubstr("no result"));
}

TEST(CFunctions, MistakesNameTheOperation) {
  EXPECT_EQ(
      refusal(HOTFUSE_ERROR_VALUE,
              [] { op("matmul", {array(Floats(1000), {500, 2}), array(Floats(100), {10, 10})}); }),
      "matmul: (500, 2) and (10, 10) do not match: 2 != 10");
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [] { builtin("matmull"); }), HasSubstr("'matmul'"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [] { op("exp", {}); }), HasSubstr("'x' is missing"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_TYPE, [] { call(real(1), {}); }), HasSubstr("be called"));
}

TEST(CFunctions, EachThreadKeepsItsOwnMessageUntilItsNextFailure) {
  hotfuse_fail(HOTFUSE_ERROR_IO, "mine");
  std::thread([] {
    EXPECT_STREQ(hotfuse_last_error(), "");
    hotfuse_fail(HOTFUSE_ERROR_IO, "another's");
  }).join();
  call(function([](const Values&) { return integer(1); }), {});
  EXPECT_STREQ(hotfuse_last_error(), "mine");
}

TEST(CPrograms, AreParsedDifferentiatedAndPrinted) {
  const Value program = parse("fuse 1\ninput x: float32[2]\noutput y = sum(x * x * x)\n");
  const Value slope = op(
      "grad", {function([&](const Values& in) { return field(call(program, in, {"x"}), "y"); })});
  const Value x = array({1, 2});
  EXPECT_EQ(elements(call(slope, {x})), (Floats{3, 12}));

  const char* printed = nullptr;
  check(hotfuse_to_fuse(slope.get(), handles({x}).data(), 1, &printed));
  EXPECT_EQ(elements(field(call(parse(printed), {array({3, -1})}, {"x0"}), "y0")), (Floats{27, 3}));

  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [] { parse("fuse 1\noutput y = (\n"); }),
              StartsWith("test.fuse:"));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_IO, [] { get(hotfuse_load_program, "missing.fuse", 0); }),
              HasSubstr("missing.fuse"));
}

TEST(CBundles, ServeTheirFunctionsAndRunsWithNoCompiler) {
  const auto negate_a_column = [] {
    Floats m{1, 2, 3, 4};
    const View column{&m[1], {2}, {2}};
    run(op("jit", {builtin("negative")}), {column}, {column});
    EXPECT_EQ(m, (Floats{1, -2, 3, -4}));
  };
  const harness::TemporaryFolder folder;
  const std::string path = folder / "app.hfb";
  const std::string bytes = write_bundle(path, negate_a_column);
  const auto host = [&](bool from_file) {
    check(hotfuse_set_option("compile", "forbid"));
    check(hotfuse_set_option("cache_size", "0"));
    hotfuse::runtime::release_unused_kernels();
    EXPECT_THAT(refusal(HOTFUSE_ERROR_COMPILE, negate_a_column), HasSubstr("forbid"));

    Value bundle = from_file ? get(hotfuse_load_bundle, path.c_str())
                             : get(hotfuse_bundle_from_bytes, bytes.data(), bytes.size(), nullptr);
    negate_a_column();
    EXPECT_EQ(text(field(bundle, "functions")), "[\"cube\"]");
    const Value cube = call(field(std::exchange(bundle, nullptr), "function"), {string("cube")});
    EXPECT_EQ(text(field(cube, "inputs")), "{x: {dtype: float32, shape: [2]}}");
    EXPECT_EQ(elements(field(call(cube, {array({2, 3})}, {"x"}), "y")), (Floats{8, 27}));
  };
  for (const bool from_file : {true, false}) {
    EXPECT_EQ(harness::in_child([&] { host(from_file); }), harness::kQuietSuccess);
  }
  hotfuse_value* none = nullptr;
  EXPECT_NE(hotfuse_bundle_from_bytes(bytes.data(), bytes.size() / 2, "half", &none), HOTFUSE_OK);
  EXPECT_THAT(hotfuse_last_error(), HasSubstr("half"));
}

std::string option(const char* name) {
  const char* value = nullptr;
  check(hotfuse_get_option(name, &value));
  return value;
}

TEST(CProcess, SettingsTakeTheWordsOfTheirVariables) {
  const hotfuse::Options before = hotfuse::options();
  check(hotfuse_set_option("cache_size", " 1.5k"));
  check(hotfuse_set_option("fusion", "OFF"));
  EXPECT_EQ(hotfuse::options().cache_size, 1536);
  EXPECT_EQ(option("cache_size"), "1536");
  EXPECT_EQ(option("fusion"), "0");
  check(hotfuse_set_option("fusion", ""));
  EXPECT_TRUE(hotfuse::options().fusion);
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [] { check(hotfuse_set_option("threads", "many")); }),
              StartsWith("set_option: threads is \"many\""));
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [] { option("thread"); }), HasSubstr("threads"));
  hotfuse::set_options(before);
}

TEST(CProcess, WarningsGoToTheCallbackWhichIsThenReleased) {
  EXPECT_EQ(harness::in_child([] {
              std::string log;
              check(hotfuse_set_log_callback(
                  [](void* to, const char* message) { *static_cast<std::string*>(to) += message; },
                  [](void* to) { *static_cast<std::string*>(to) += " (released)"; }, &log));
              check(hotfuse_set_option("cache_dir", HOTFUSE_SOURCE_DIR "/README.md/cache"));
              op("hypot", {array({3}), array({4})});
              check(hotfuse_wait_for_compiles());
              check(hotfuse_set_log_callback(nullptr, nullptr, nullptr));
              EXPECT_THAT(log, HasSubstr("README.md"));
              EXPECT_THAT(log, EndsWith(" (released)"));
            }),
            harness::kQuietSuccess);
}

}  // namespace
}  // namespace binding
