// For tests of the compiler's client and of the kernel store: a folder of their own, scripts that
// watch or replace the worker, and small kernels whose results tell them apart.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>

#include "../support/harness.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_store.hpp"
#include "support/error.hpp"
#include "support/options.hpp"

namespace hotfuse::runtime {

/// Fills an int64 array with `number`, which is built into the code. `padding` adds that many
/// pairs of instructions that cancel out.
inline ir::Kernel filler(std::int64_t number, int padding = 0) {
  ir::ScalarBuilder body;
  ir::ValueId value = body.constant(DType::Int64, bits_from_int(DType::Int64, number));
  for (int i = 0; i < 2 * padding; ++i) value = body.apply(ir::Op::Not, {value});
  const ir::Affine output{.base = {.is_argument = true}, .strides = {{.value = 1}}};
  const ir::Stage stage{.axes = {ir::Axis{}},
                        .body = body.finish({&value, 1}),
                        .sinks = {{.dtype = DType::Int64, .access = {.address = output}}},
                        .argument_count = 1};
  return {.programs = {{.stages = {stage}}}};
}

/// What a `filler` writes.
inline std::int64_t run_filler(const LoadedKernel& kernel) {
  std::int64_t output = -1;
  std::array<std::int64_t, ir::kHeaderWords + 2> record{};
  record[ir::kTileCountWord] = record[ir::kGroupTilesWord] = record[ir::kTileSizeWord] = 1;
  record[ir::kHeaderWords] = 1;
  record[ir::kHeaderWords + 1] = reinterpret_cast<std::int64_t>(&output);
  kernel.entry()(record.data(), 0, 1, nullptr);
  return output;
}

/// Waits for something that another process or thread is about to do. False if it never does.
inline bool eventually(const std::function<bool()>& condition) {
  for (int attempt = 0; attempt < 20'000 && !condition(); ++attempt) usleep(1000);
  return condition();
}

/// Whether the process is gone altogether. A zombie is not.
inline bool is_reaped(pid_t pid) { return !std::filesystem::exists(fmt::format("/proc/{}", pid)); }

inline std::string compile_error(const std::function<void()>& body) {
  return harness::error_of(ErrorKind::Compile, body);
}

/// Starts with an empty cache, no kernel in memory and no worker. Each worker's start is recorded.
class CompilerFixture : public testing::Test {
 protected:
  CompilerFixture() {
    setenv("TEST_FOLDER", folder_.path().c_str(), 1);
    setenv("REAL_COMPILER", compiler_path().c_str(), 1);
    set_options({.cache_dir = folder_ / "cache", .threads = 4, .compile = CompileMode::Wait});
    use_real_compiler();
    release_unused_kernels();
  }

  ~CompilerFixture() override {
    stop_compilers();
    unsetenv("HOTFUSE_COMPILER");
    set_options(saved_);
  }

  /// Makes these shell commands the worker. They may use $REAL_COMPILER and $TEST_FOLDER.
  void use_script(std::string_view commands) {
    const std::string path = folder_ / fmt::format("compiler{}", ++scripts_);
    std::ofstream(path) << "#!/bin/sh\necho $$ >> \"$TEST_FOLDER/starts\"\n" << commands << "\n";
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    setenv("HOTFUSE_COMPILER", path.c_str(), 1);
  }

  void use_real_compiler() { use_script(R"(exec "$REAL_COMPILER")"); }

  /// Workers started from now on wait for `open_gate`, or for the end of the test.
  void use_gated_compiler() {
    use_script(R"(until [ -e "$TEST_FOLDER/gate" ] || [ ! -e "$0" ]; do sleep 0.01; done
                  exec "$REAL_COMPILER")");
  }
  void open_gate() const { std::ofstream(folder_ / "gate").put('\n'); }

  /// The workers started so far.
  [[nodiscard]] std::vector<pid_t> workers() const {
    std::ifstream starts(folder_ / "starts");
    return {std::istream_iterator<pid_t>(starts), {}};
  }

  harness::TemporaryFolder folder_;

 private:
  Options saved_ = options();
  int scripts_ = 0;
};

}  // namespace hotfuse::runtime
