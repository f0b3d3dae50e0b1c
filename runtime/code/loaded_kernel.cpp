// Executable memory. A kernel's pages are writable and then executable, never both.

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "runtime/code/kernel_store.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/timeline/timeline.hpp"

namespace hotfuse::runtime {

LoadedKernel::LoadedKernel(const codegen::Code& code) : size_(code.bytes.size()) {
  const timeline::Span span(timeline::Phase::ModuleLoad);
  ensure(code.entry < size_, "a kernel's entry is inside its image");
  mapping_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapping_ == MAP_FAILED) {
    fail(ErrorKind::Memory, "load: no memory for a kernel of {} bytes: {}", size_,
         errno_text(errno));
  }
  char* image = static_cast<char*>(mapping_);
  std::memcpy(image, code.bytes.data(), size_);
  // AArch64's instruction cache does not follow stores.
  __builtin___clear_cache(image, image + size_);
  if (mprotect(mapping_, size_, PROT_READ | PROT_EXEC) != 0) {
    const int error = errno;
    munmap(mapping_, size_);
    fail(error == ENOMEM ? ErrorKind::Memory : ErrorKind::Compile,
         "load: the system refuses to make a kernel executable: {}", errno_text(error));
  }
  entry_ = reinterpret_cast<Entry>(image + code.entry);
}

LoadedKernel::~LoadedKernel() { munmap(mapping_, size_); }

}  // namespace hotfuse::runtime
