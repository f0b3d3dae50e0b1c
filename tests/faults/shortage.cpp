// malloc is replaced for the whole process, the C library's own calls included. A sanitizer owns
// it, so under one only the program's `new` fails. The linker wraps the rest.
#include "faults/shortage.hpp"

#include <spawn.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <new>

#include "runtime/sanitizers.hpp"

namespace hotfuse::harness {
namespace {

constinit std::atomic<bool> is_on{false};
constinit std::atomic<bool> is_lasting{false};
constinit std::atomic<std::int64_t> first_refused{0};
constinit std::atomic<std::int64_t> seen{0};

bool refuses() {
  if (!is_on) return false;
  const std::int64_t number = seen++;
  if (is_lasting ? number < first_refused : number != first_refused) return false;
  errno = ENOMEM;
  return true;
}

}  // namespace

Shortage::Shortage(std::int64_t first, bool lasts) {
  first_refused = first;
  is_lasting = lasts;
  seen = 0;
  is_on = true;
}

Shortage::~Shortage() { is_on = false; }

std::int64_t Shortage::requests() { return seen; }

}  // namespace hotfuse::harness

using hotfuse::harness::refuses;

extern "C" {

#if !HOTFUSE_SANITIZED
void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* old, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

[[gnu::visibility("default")]] void* malloc(std::size_t bytes) noexcept {
  return refuses() ? nullptr : __libc_malloc(bytes);
}
[[gnu::visibility("default")]] void* calloc(std::size_t count, std::size_t bytes) noexcept {
  return refuses() ? nullptr : __libc_calloc(count, bytes);
}
[[gnu::visibility("default")]] void* realloc(void* old, std::size_t bytes) noexcept {
  return refuses() ? nullptr : __libc_realloc(old, bytes);
}
[[gnu::visibility("default")]] void* aligned_alloc(std::size_t alignment,
                                                   std::size_t bytes) noexcept {
  return refuses() ? nullptr : __libc_memalign(alignment, bytes);
}
#endif

void* __real__Znwm(std::size_t bytes);
void* __wrap__Znwm(std::size_t bytes) {
#if HOTFUSE_SANITIZED
  if (refuses()) throw std::bad_alloc();
#endif
  return __real__Znwm(bytes);
}

decltype(mmap) __real_mmap;
void* __wrap_mmap(void* place, std::size_t bytes, int access, int flags, int file, off_t offset) {
  return refuses() ? MAP_FAILED : __real_mmap(place, bytes, access, flags, file, offset);
}

decltype(mprotect) __real_mprotect;
int __wrap_mprotect(void* place, std::size_t bytes, int access) {
  return refuses() ? -1 : __real_mprotect(place, bytes, access);
}

int __real_socketpair(int domain, int type, int protocol, int* ends);
int __wrap_socketpair(int domain, int type, int protocol, int* ends) {
  return refuses() ? -1 : __real_socketpair(domain, type, protocol, ends);
}

decltype(posix_spawn) __real_posix_spawn;
int __wrap_posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* files,
                       const posix_spawnattr_t* attributes, char* const* arguments,
                       char* const* variables) {
  return refuses() ? ENOMEM
                   : __real_posix_spawn(child, path, files, attributes, arguments, variables);
}

}  // extern "C"
