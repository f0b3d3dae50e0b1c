#include "frontend/profile/tape_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::profile::tape {
namespace {

constexpr std::size_t kGrowth = 256 << 10;

/// Past the limit, growing a file raises a signal.
bool may_grow_to(std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

}  // namespace

Memory::Memory(const std::string& folder) {
  FileDescriptor file;
  if (!folder.empty()) {
    path_ = fmt::format("{}/{}-XXXXXX", folder, getpid());
    file = FileDescriptor(mkostemp(path_.data(), O_CLOEXEC));
    if (!file || !reserve(sizeof(Header))) {
      fail(ErrorKind::Io, "profile: cannot record in {}: {}", folder, errno_text(errno));
    }
  }
  void* mapping =
      mmap(nullptr, kMaxBytes, PROT_READ | PROT_WRITE,
           file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, file.get(), 0);
  if (mapping == MAP_FAILED) {
    fail(ErrorKind::Memory, "profile: no memory to record in: {}", errno_text(errno));
  }
  data_ = static_cast<char*>(mapping);
  // Or the first touch of a file would read ahead, through megabytes of holes.
  madvise(data_, kMaxBytes, MADV_RANDOM);
  // The file is then closed when this process ends, whatever children it leaves.
  if (file) madvise(data_, kMaxBytes, MADV_DONTFORK);
  header() = {.format = kFormat, .bytes = sizeof(Header)};
}

Memory::~Memory() { munmap(data_, kMaxBytes); }

/// A file's blocks are taken before they are touched, since on a full disk that is a SIGBUS.
bool Memory::reserve(std::size_t bytes) {
  if (bytes > kMaxBytes) return false;
  if (path_.empty() || bytes <= reserved_) return true;
  const std::size_t wanted = (bytes + kGrowth - 1) / kGrowth * kGrowth;
  const FileDescriptor file(open(path_.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) return false;
  const int error = may_grow_to(wanted) ? posix_fallocate(file.get(), static_cast<off_t>(reserved_),
                                                          static_cast<off_t>(wanted - reserved_))
                                        : EFBIG;
  if (error == 0) reserved_ = wanted;
  errno = error;
  return error == 0;
}

void* Memory::append(std::size_t& budget, Kind kind, const void* record, std::size_t size,
                     std::initializer_list<std::string_view> texts) {
  std::size_t bytes = size;
  for (const std::string_view text : texts) bytes += text.size();
  const std::size_t whole = sizeof(Tag) + ((bytes + 7) / 8 * 8);
  if (whole > budget) return nullptr;
  const int host_errno = errno;
  const bool has_room = reserve(header().bytes + whole);
  errno = host_errno;
  budget = has_room ? budget - whole : 0;
  if (!has_room) return nullptr;

  const Tag tag{kind, static_cast<std::uint32_t>(bytes)};
  char* const place = data_ + header().bytes + sizeof tag;
  std::memcpy(place - sizeof tag, &tag, sizeof tag);
  std::memcpy(place, record, size);
  char* next = place + size;
  for (const std::string_view text : texts) next = std::ranges::copy(text, next).out;
  std::atomic_thread_fence(std::memory_order_release);
  header().bytes += whole;
  return place;
}

}  // namespace hotfuse::profile::tape
