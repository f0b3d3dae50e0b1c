#include "support/stack.hpp"

#ifdef HOTFUSE_BACKTRACE_HEADER
#include HOTFUSE_BACKTRACE_HEADER
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <unwind.h>

#include <mutex>

#include "support/process.hpp"

namespace hotfuse {
namespace {

/// The segment that holds the library's code.
struct OwnCode {
  OwnCode() { dl_iterate_phdr(look_in, this); }

  static int look_in(dl_phdr_info* binary, std::size_t /*size*/, void* data) {
    auto& own = *static_cast<OwnCode*>(data);
    for (const auto& segment : std::span(binary->dlpi_phdr, binary->dlpi_phnum)) {
      own.begin = binary->dlpi_addr + segment.p_vaddr;
      own.bytes = segment.p_memsz;
      if (own.holds(reinterpret_cast<std::uintptr_t>(&look_in))) return 1;
    }
    return 0;
  }

  [[nodiscard]] bool holds(std::uintptr_t address) const { return address - begin < bytes; }

  std::uintptr_t begin = 0;
  std::size_t bytes = 0;
};

bool is_ours(std::uintptr_t address) { return process_wide<OwnCode>().holds(address); }

struct Walk {
  Stack stack{};
  std::size_t found = 0;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* data) {
  Walk& walk = *static_cast<Walk*>(data);
  const std::uintptr_t next = _Unwind_GetIP(context);
  if (next == 0) return _URC_END_OF_STACK;
  if (is_ours(next)) return _URC_NO_REASON;
  walk.stack.at(walk.found++) = next - 1;
  return walk.found < walk.stack.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

bool is_library_header(std::string_view file) {
  return file.find("include/hotfuse/") != std::string_view::npos ||
         file.find("include/c++/") != std::string_view::npos;
}

std::uint64_t binaries_ever_loaded() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* data) {
        *static_cast<std::uint64_t*>(data) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

/// A state knows the binaries that were loaded when it was made, and cannot be freed.
struct DebugInformation {
  std::mutex mutex;
  backtrace_state* state = nullptr;
  std::uint64_t binaries = 0;
  int renewals_left = 8;
};

void ignore_error(void* /*data*/, const char* /*message*/, int /*number*/) {}

struct Answer {
  const char* file = nullptr;  ///< Null without debug information.
  int line = 0;
};

/// Is called for an address, and then for each call that it was inlined into.
int take_line(void* data, std::uintptr_t /*address*/, const char* file, int line,
              const char* /*function*/) {
  *static_cast<Answer*>(data) = {file, line};
  return file != nullptr && is_library_header(file) ? 0 : 1;
}

}  // namespace

Stack outside_stack() {
  Walk walk;
  if (!is_ours(getauxval(AT_ENTRY))) _Unwind_Backtrace(visit_frame, &walk);
  return walk.stack;
}

SourceLine users_line(const Stack& stack) {
  auto& debug = per_process<DebugInformation>();
  const std::lock_guard lock(debug.mutex);
  const auto look_up = [&](std::uintptr_t address) {
    Answer answer;
    if (debug.state != nullptr) {
      backtrace_pcinfo(debug.state, address, take_line, ignore_error, &answer);
    }
    return answer;
  };
  for (const std::uintptr_t address : stack) {
    if (address == 0) break;
    Answer answer = look_up(address);
    if (answer.file == nullptr && debug.binaries != binaries_ever_loaded() &&
        debug.renewals_left > 0) {
      --debug.renewals_left;
      debug.binaries = binaries_ever_loaded();
      debug.state = backtrace_create_state(nullptr, 0, ignore_error, nullptr);
      answer = look_up(address);
    }
    if (answer.file == nullptr) break;
    if (!is_library_header(answer.file)) {
      return {answer.file, static_cast<std::uint32_t>(answer.line)};
    }
  }
  return {};
}

}  // namespace hotfuse

/// libbacktrace reads the debug information of every binary at once, and unpacking that of the
/// system's libraries takes a tenth of a second. The linker puts this in place of its `open`.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming,cert-dcl*)
extern "C" int __wrap_backtrace_open(const char* path, backtrace_error_callback /*report*/,
                                     void* /*data*/, int* does_not_exist) {
  const bool is_the_systems = std::string_view(path).starts_with("/usr/lib/debug/");
  const int file = is_the_systems ? -1 : open(path, O_RDONLY | O_CLOEXEC);
  if (does_not_exist != nullptr) *does_not_exist = file < 0 ? 1 : 0;
  return file;
}
#else
hotfuse::Stack hotfuse::outside_stack() { return {}; }

hotfuse::SourceLine hotfuse::users_line(const Stack& /*stack*/) { return {}; }
#endif
