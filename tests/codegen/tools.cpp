#include "tools.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>
#include <vector>

#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::codegen {
namespace {

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view bytes = {}) {
    const FileDescriptor file(mkostemp(path_.data(), O_CLOEXEC));
    if (!file || !write_all(file.get(), bytes)) throw std::runtime_error("cannot write " + path_);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string contents() const { return read_file(path_, 1 << 30).value(); }

 private:
  std::string path_ = testing::TempDir() + "hotfuse-codegen-XXXXXX";
};

struct Outcome {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error.
};

Outcome run(std::vector<std::string> command, const std::string& input = "/dev/null") {
  const TemporaryFile output;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, input.c_str(), O_RDWR, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.path().c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw std::runtime_error(
        fmt::format("cannot run {}: {}; ./dev test installs it", command[0], errno_text(error)));
  }
  int status = -1;
  waitpid(pid, &status, 0);
  return {.succeeded = status == 0, .output = output.contents()};
}

std::string output_of(const std::vector<std::string>& command,
                      const std::string& input = "/dev/null") {
  const Outcome outcome = run(command, input);
  if (!outcome.succeeded) throw std::runtime_error(command[0] + " failed: " + outcome.output);
  return outcome.output;
}

std::string llvm_tool(std::string_view name) {
  return fmt::format("{}/{}", HOTFUSE_LLVM_TOOLS, name);
}

std::string ptx_faults(const Target& target, std::string_view ptx) {
  // A recent ptxas assembles the PTX of older chips, but only for a newer one.
  constexpr int kOldestChip = 75;
  const int chip = std::stoi(std::string(target.name.substr(3)));
  const TemporaryFile file(ptx);
  const TemporaryFile cubin;
  const Outcome outcome = run({HOTFUSE_PTXAS, "--opt-level=0", "--warning-as-error",
                               fmt::format("--gpu-name=sm_{}", std::max(chip, kOldestChip)), "-o",
                               cubin.path(), file.path()});
  return outcome.succeeded ? "" : "ptxas failed: " + outcome.output;
}

std::string code_object_faults(std::string_view object, int oldest_version) {
  const TemporaryFile file(object);
  const Outcome listing =
      run({llvm_tool("llvm-objdump"), "--disassemble", "--dynamic-syms", "--syms", file.path()});
  const auto has = [&](std::string_view text) {
    return listing.output.find(text) != std::string::npos;
  };
  constexpr std::size_t kAbiVersionByte = 8;
  if (!listing.succeeded || !has("s_endpgm")) return "no kernel: " + listing.output;
  if (has(".long") || has("<unknown>")) return "an invalid instruction: " + listing.output;
  if (has("*UND*")) return "an undefined symbol: " + listing.output;
  if (!has(".kd")) return "no kernel descriptor: " + listing.output;
  const int version = object[kAbiVersionByte] + 2;
  return version >= oldest_version && version <= 5 ? "" : fmt::format("of version {}", version);
}

struct AArch64Runner {
  TemporaryFile program;

  AArch64Runner() {
    const TemporaryFile object;
    output_of({llvm_tool("llvm-mc"), "--triple=aarch64-linux-gnu", "--filetype=obj", "-o",
               object.path(), HOTFUSE_AARCH64_RUNNER});
    output_of({llvm_tool("ld.lld"), "-o", program.path(), object.path()});
  }
};

}  // namespace

std::string gpu_code_faults(const Target& target, std::string_view code, int oldest_version) {
  return target.family == Family::Nvidia ? ptx_faults(target, code)
                                         : code_object_faults(code, oldest_version);
}

std::string run_on_aarch64(std::string_view image) {
  static const AArch64Runner runner;
  const TemporaryFile file(image);
  // The oldest common core, so that an instruction past ARMv8.0 faults.
  output_of({HOTFUSE_QEMU_AARCH64, "-cpu", "cortex-a53", runner.program.path()}, file.path());
  return file.contents();
}

}  // namespace hotfuse::codegen
