// The layout of the C API's structs, and what it does with bad arguments.
#include <gmock/gmock.h>

#include <cstddef>
#include <cstring>
#include <set>

#include "host/binding.hpp"
#include "host/stored_bundle.hpp"
#include "support/harness.hpp"

namespace binding {
namespace {

namespace harness = hotfuse::harness;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// What a program or a binding has built into it. A later release may only add to these.
static_assert(offsetof(hotfuse_info, kind) == 8 && offsetof(hotfuse_info, dtype) == 12 &&
              offsetof(hotfuse_info, integer) == 16 && offsetof(hotfuse_info, real) == 24 &&
              offsetof(hotfuse_info, string) == 32 && offsetof(hotfuse_info, count) == 40 &&
              offsetof(hotfuse_info, shape) == 48 && offsetof(hotfuse_info, is_traced) == 56 &&
              offsetof(hotfuse_info, is_weak) == 60);
static_assert(offsetof(hotfuse_buffer, data) == 8 && offsetof(hotfuse_buffer, dtype) == 16 &&
              offsetof(hotfuse_buffer, rank) == 20 && offsetof(hotfuse_buffer, shape) == 24 &&
              offsetof(hotfuse_buffer, strides) == 32 && offsetof(hotfuse_buffer, device) == 40 &&
              offsetof(hotfuse_buffer, name) == 48);
static_assert(offsetof(hotfuse_stats, traces) == 8 && offsetof(hotfuse_stats, compiles) == 16 &&
              offsetof(hotfuse_stats, cache_hits) == 24 &&
              offsetof(hotfuse_stats, cache_misses) == 32 &&
              offsetof(hotfuse_stats, launches) == 40 &&
              offsetof(hotfuse_stats, interpreted_launches) == 48 &&
              offsetof(hotfuse_stats, allocations) == 56);
static_assert(offsetof(hotfuse_run_options, stream) == 8 && offsetof(hotfuse_device, index) == 4);
static_assert(HOTFUSE_ERROR_VALUE == 1 && HOTFUSE_ERROR_INTERNAL == 11 &&
              HOTFUSE_KIND_FUNCTION == 9 && HOTFUSE_FLOAT64 == 13 && HOTFUSE_HIP == 2);

/// Calls functions with good arguments, and then with each pointer null in turn.
class NullSweep {
 public:
  /// `optional` lists the positions that may be null.
  template <class... Parameters>
  void operator()(const std::string& name, const std::set<std::size_t>& optional,
                  hotfuse_status (*function)(Parameters...),
                  std::type_identity_t<Parameters>... good) {
    swept.insert(name);
    for (std::size_t place = 0; place <= sizeof...(good); ++place) {
      std::size_t next = 0;
      bool is_bad = false;
      const auto choose = [&]<class T>(T argument) -> T {
        if (next++ != place || !std::is_pointer_v<T>) return argument;
        is_bad = !optional.contains(place);
        return T{};
      };
      const hotfuse_status status = std::apply(function, std::tuple{choose(good)...});
      EXPECT_EQ(status, is_bad ? HOTFUSE_ERROR_VALUE : HOTFUSE_OK)
          << name << ", argument " << place << ": " << hotfuse_last_error();
      if (is_bad) {
        EXPECT_THAT(hotfuse_last_error(), StartsWith(name + ": '"));
        EXPECT_EQ(result, nullptr);
      }
      hotfuse_release(std::exchange(result, nullptr));
    }
  }

  hotfuse_value* result = nullptr;
  std::set<std::string> swept;
};

TEST(CArguments, EveryNullPointerGivesAStatus) {
  float number = 1;
  const hotfuse_buffer buffer{sizeof buffer, &number, HOTFUSE_FLOAT32};
  const Value owned_array = get(hotfuse_array_copy, &buffer);
  const Value owned_function = op("jit", {builtin("negative")});
  const Value owned_record = builtin("nn");
  hotfuse_value* const x = owned_array.get();
  hotfuse_value* const f = owned_function.get();
  hotfuse_value* const record = owned_record.get();
  const char* const key = "x";
  const char* text = nullptr;
  const std::int64_t one = 1;
  void* stream = nullptr;
  hotfuse_info about{sizeof about};
  hotfuse_buffer view{sizeof view};
  hotfuse_stats stats{sizeof stats};
  const hotfuse_run_options options{sizeof options};
  const hotfuse_callback callback = [](void*, hotfuse_value* const*, const char* const*,
                                       std::size_t, hotfuse_value** result) {
    return hotfuse_make_none(result);
  };

  const harness::TemporaryFolder folder;
  const std::string path = folder / "app.hfb";
  const std::string bundle = write_bundle(path);

  NullSweep sweep;
  hotfuse_value** const out = &sweep.result;
#define SWEEP(function, optional, ...) sweep(#function, optional, function, __VA_ARGS__)
  using Optional = std::set<std::size_t>;
  const Optional kContext{1, 2};
  const Optional kLoanContext{2, 3};
  SWEEP(hotfuse_make_none, {}, out);
  SWEEP(hotfuse_make_bool, {}, 1, out);
  SWEEP(hotfuse_make_integer, {}, 1, out);
  SWEEP(hotfuse_make_real, {}, 1, out);
  SWEEP(hotfuse_make_string, {}, key, out);
  SWEEP(hotfuse_make_dtype, {}, HOTFUSE_INT8, out);
  SWEEP(hotfuse_make_list, {}, &x, 1, out);
  SWEEP(hotfuse_make_integers, {}, &one, 1, out);
  SWEEP(hotfuse_make_record, {}, &key, &x, 1, out);
  SWEEP(hotfuse_get_info, {}, x, &about);
  SWEEP(hotfuse_get_item, {}, record, 0, out);
  SWEEP(hotfuse_get_key, {}, record, 0, &text);
  SWEEP(hotfuse_get_field, {}, record, "relu", out);
  SWEEP(hotfuse_to_string, {}, x, &text);
  SWEEP(hotfuse_array_copy, {}, &buffer, out);
  SWEEP(hotfuse_array_borrow, kLoanContext, &buffer, 0, nullptr, nullptr, out);
  SWEEP(hotfuse_array_view, {}, x, &view);
  SWEEP(hotfuse_array_read, {}, x, &number, sizeof number);
  SWEEP(hotfuse_call, {2}, f, &x, &key, 1, out);
  SWEEP(hotfuse_builtin, {}, "exp", out);
  SWEEP(hotfuse_apply, {2}, "negative", &x, &key, 1, out);
  SWEEP(hotfuse_make_function, kContext, callback, nullptr, nullptr, out);
  SWEEP(hotfuse_parse_program, {2}, "fuse 1\noutput y = 1\n", 20, "name", 0, out);
  SWEEP(hotfuse_load_program, {}, HOTFUSE_SOURCE_DIR "/examples/mlp_adam.fuse", 0, out);
  SWEEP(hotfuse_to_fuse, {}, f, &x, 1, &text);
  SWEEP(hotfuse_set_location, {}, "host.jl", 1);
  SWEEP(hotfuse_load_bundle, {}, path.c_str(), out);
  SWEEP(hotfuse_bundle_from_bytes, {2}, bundle.data(), bundle.size(), "name", out);
  SWEEP(hotfuse_run, {5}, f, &buffer, 1, &buffer, 1, &options);
  SWEEP(hotfuse_compile, {}, f, &buffer, 1, &buffer, 1);
  SWEEP(hotfuse_own_stream, {}, {}, &stream);
  SWEEP(hotfuse_wait_for_stream, {1}, {}, nullptr);
  SWEEP(hotfuse_make_stream_wait, {1}, {}, nullptr);
  SWEEP(hotfuse_set_option, {}, "fusion", "1");
  SWEEP(hotfuse_get_option, {}, "fusion", &text);
  SWEEP(hotfuse_get_stats, {}, &stats);
  std::uint64_t range = 0;
  SWEEP(hotfuse_profile_range_begin, {}, "epoch", &range);
  SWEEP(hotfuse_set_log_callback, (Optional{0, 1, 2}), nullptr, nullptr, nullptr);
#undef SWEEP
  EXPECT_EQ(hotfuse_retain(nullptr), nullptr);
  EXPECT_EQ(hotfuse_fail(HOTFUSE_ERROR_IO, nullptr), HOTFUSE_ERROR_IO);
  sweep.swept.insert({"hotfuse_retain", "hotfuse_release", "hotfuse_fail", "hotfuse_last_error",
                      "hotfuse_profile_range_end", "hotfuse_version", "hotfuse_wait_for_compiles"});
  std::ifstream symbols(HOTFUSE_SOURCE_DIR "/frontend/c/symbols.txt");
  EXPECT_EQ(sweep.swept, std::set<std::string>(std::istream_iterator<std::string>(symbols), {}));

  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, [] { list({integer(1), nullptr}); }),
              EndsWith("item 1 of 'items' is a null pointer"));
  const char* const no_key = nullptr;
  EXPECT_EQ(hotfuse_make_record(&no_key, &x, 1, out), HOTFUSE_ERROR_VALUE);
}

TEST(CArguments, AWrongSizeGivesAStatus) {
  const Value x = array({1, 2});
  Floats room{7, 7, 7};
  for (const std::size_t bytes : {0, 4, 12}) {
    EXPECT_EQ(hotfuse_array_read(x.get(), room.data(), bytes), HOTFUSE_ERROR_VALUE);
  }
  EXPECT_EQ(room, (Floats{7, 7, 7}));
  EXPECT_THAT(
      refusal(HOTFUSE_ERROR_LIMIT, [&] { get(hotfuse_make_list, handles({x}).data(), SIZE_MAX); }),
      HasSubstr("past the limit"));

  const View view{room.data(), {3}};
  const std::int64_t negative = -1;
  const std::int64_t huge = INT64_MAX;
  const auto status_with = [&](const std::function<void(hotfuse_buffer&)>& spoil) {
    hotfuse_buffer buffer = view.buffer();
    spoil(buffer);
    hotfuse_value* result = nullptr;
    return hotfuse_array_copy(&buffer, &result);
  };
  using B = hotfuse_buffer;
  for (const std::size_t size : {std::size_t{0}, sizeof(B) - 8, sizeof(B) + 1, SIZE_MAX - 7}) {
    EXPECT_EQ(status_with([&](B& b) { b.struct_size = size; }), HOTFUSE_ERROR_VALUE);
    EXPECT_THAT(hotfuse_last_error(), HasSubstr("struct_size"));
  }
  EXPECT_EQ(status_with([](B& b) { b.data = nullptr; }), HOTFUSE_ERROR_VALUE);
  EXPECT_EQ(status_with([](B& b) { b.data = static_cast<char*>(b.data) + 1; }),
            HOTFUSE_ERROR_VALUE);
  EXPECT_EQ(status_with([](B& b) { b.dtype = 0; }), HOTFUSE_ERROR_TYPE);
  EXPECT_EQ(status_with([](B& b) { b.rank = 33; }), HOTFUSE_ERROR_LIMIT);
  EXPECT_EQ(status_with([](B& b) { b.shape = nullptr; }), HOTFUSE_ERROR_VALUE);
  EXPECT_EQ(status_with([&](B& b) { b.shape = &negative; }), HOTFUSE_ERROR_VALUE);
  EXPECT_EQ(status_with([&](B& b) { b.shape = &huge; }), HOTFUSE_ERROR_LIMIT);
  EXPECT_EQ(status_with([&](B& b) { b.strides = &huge; }), HOTFUSE_ERROR_LIMIT);
  EXPECT_EQ(status_with([](B& b) { b.device.kind = 3; }), HOTFUSE_ERROR_VALUE);
  EXPECT_EQ(status_with([](B& b) { b.device = {HOTFUSE_CUDA, -1}; }), HOTFUSE_ERROR_VALUE);
}

TEST(CArguments, StructsOfALaterReleaseServeUnlessTheyAskForMore) {
  struct Later {
    hotfuse_buffer known;
    std::int64_t added;
  };
  Floats x{1, 2, 0};
  std::array<Later, 3> all{};
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].known = {sizeof(Later), &x[i], HOTFUSE_FLOAT32};
  }
  const Value add = op("jit", {builtin("add")});
  const auto add_them = [&] {
    check(hotfuse_run(add.get(), &all[0].known, 2, &all[2].known, 1, nullptr));
  };
  add_them();
  EXPECT_EQ(x[2], 3);
  all[1].added = 1;
  EXPECT_THAT(refusal(HOTFUSE_ERROR_VALUE, add_them), HasSubstr("needs a later release"));

  const Value one = array({1});
  check(hotfuse_array_view(one.get(), &all[1].known));
  EXPECT_EQ(all[1].known.rank, 1);
  EXPECT_EQ(all[1].known.struct_size, sizeof(Later));
  EXPECT_EQ(all[1].added, 0);
}

}  // namespace
}  // namespace binding
