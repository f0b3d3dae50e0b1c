#include "frontend/bundle/recorded_command.hpp"

#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <thread>

#include "frontend/bundle/recorder.hpp"
#include "frontend/bundle/stored.hpp"
#include "frontend/child.hpp"
#include "runtime/code/bundled_code.hpp"
#include "support/error.hpp"
#include "support/long_work.hpp"

namespace hotfuse::bundle {
namespace {

namespace fs = std::filesystem;

void await_success(pid_t child, const std::string& name) {
  LongWork work;
  int status = 0;
  for (pid_t ended = 0; ended != child; ended = waitpid(child, &status, WNOHANG)) {
    if (ended < 0) {
      fail(ErrorKind::Io, "precompile: cannot learn how {} ended: {}", name, errno_text(errno));
    }
    if (work.should_stop()) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      fail(ErrorKind::Stopped, "precompile: stopped while {} ran", name);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  if (WIFSIGNALED(status)) {
    fail(ErrorKind::Value, "precompile: {} was ended by signal {}", name, WTERMSIG(status));
  }
  if (WEXITSTATUS(status) != 0) {
    fail(ErrorKind::Value, "precompile: {} failed, with the status {}", name, WEXITSTATUS(status));
  }
}

}  // namespace

std::set<std::string> recorded_calls(std::string_view who, const std::string& folder,
                                     const std::string& program) {
  std::set<std::string> calls;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() != ".hfb") continue;
    const runtime::CodeBundle record(entry.path());
    if (!record.mismatch().empty()) {
      fail(ErrorKind::Value,
           "{0}: {1} uses {2}, and this is {3}; {0} with the release that it uses", who, program,
           record.dialect(), runtime::kernel_dialect());
    }
    for (const auto& part : record.under(kCallParts)) calls.insert(record.read(part));
  }
  if (error) fail(ErrorKind::Io, "{}: cannot read {}: {}", who, folder, error.message());
  return calls;
}

std::set<std::string> record_command(const std::vector<std::string>& command) {
  constexpr std::string_view kWho = "precompile";
  const frontend::TemporaryFolder folder(kWho);
  const pid_t child = frontend::start_child(kWho, command, {{kRecordVariable, folder.path()}});
  await_success(child, command[0]);
  std::set<std::string> calls = recorded_calls(kWho, folder.path(), command[0]);
  if (calls.empty()) {
    fail(ErrorKind::Value,
         "precompile: {} ran no kernel; it must use Hotfuse, on this machine, with {} kept in its "
         "environment",
         command[0], kRecordVariable);
  }
  return calls;
}

}  // namespace hotfuse::bundle
