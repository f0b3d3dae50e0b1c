#include "codegen/llvm/linker.hpp"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/Twine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/raw_ostream.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <vector>

#include "support/error.hpp"
#include "support/file.hpp"

LLD_HAS_DRIVER(elf)

namespace hotfuse::codegen {
namespace {

/// The code comes first, so the entry is the image's first byte. Kernels have no writable data.
constexpr std::string_view kImageLayout = R"(
SECTIONS {
  .image 0 : { *(.text .text.*) *(.rodata .rodata.*) }
  .writable : { *(.data .data.* .bss .bss.* .got) }
  /DISCARD/ : { *(.eh_frame .comment .note.*) }
}
ASSERT(SIZEOF(.writable) == 0, "the kernel has writable data")
)";

[[noreturn]] void fail_system(std::string_view what) {
  fail(ErrorKind::Compile, "linking: {}: {}", what, errno_text(errno));
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = {}) : file_(memfd_create("hotfuse", MFD_CLOEXEC)) {
    if (!file_ || !write_all(file_.get(), bytes)) fail_system("cannot make a file in memory");
  }

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  [[nodiscard]] std::string contents() const {
    std::string bytes(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0), '\0');
    if (lseek(file_.get(), 0, SEEK_SET) != 0 || read_all(file_.get(), bytes) != bytes.size()) {
      fail_system("cannot read the output");
    }
    return bytes;
  }

 private:
  FileDescriptor file_;
};

/// Sends standard output to a file for a while. It is the one place that lld writes to without
/// making a temporary file beside it.
class Redirection {
 public:
  explicit Redirection(const MemoryFile& file) : saved_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
    std::fflush(stdout);
    if (!saved_ || dup2(file.descriptor(), STDOUT_FILENO) < 0)
      fail_system("cannot redirect the output");
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    llvm::outs().flush();
    dup2(saved_.get(), STDOUT_FILENO);
  }

 private:
  FileDescriptor saved_;
};

std::string link(std::string_view object, std::initializer_list<const char*> options) {
  const MemoryFile input(object);
  const MemoryFile output;
  const std::string path = input.path();
  std::vector<const char*> arguments = {
      "ld.lld", "--threads=1", "--no-undefined", "--fatal-warnings", path.c_str(), "-o", "-"};
  arguments.insert(arguments.end(), options);

  std::string messages;
  llvm::raw_string_ostream errors(messages);
  lld::Result result{};
  {
    const Redirection redirection(output);
    result = lld::lldMain(arguments, llvm::outs(), errors, {{lld::Gnu, &lld::elf::link}});
  }
  if (!result.canRunAgain) llvm::report_fatal_error(llvm::Twine(messages), false);
  if (result.retCode != 0) {
    fail(ErrorKind::Compile, "{}", std::string_view(llvm::StringRef(messages).split('\n').first));
  }
  return output.contents();
}

}  // namespace

Code link_image(std::string_view object) {
  const MemoryFile script(kImageLayout);
  const std::string path = script.path();
  return {.bytes = link(object, {"--oformat=binary", "--entry=0", "-T", path.c_str()}), .entry = 0};
}

Code link_code_object(std::string_view object) { return {.bytes = link(object, {"-shared"})}; }

}  // namespace hotfuse::codegen
