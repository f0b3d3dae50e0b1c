#include "frontend/bundle/recorded_command.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "frontend/bundle/recorder.hpp"
#include "frontend/bundle/stored.hpp"
#include "runtime/bundled_code.hpp"
#include "support/error.hpp"
#include "support/long_work.hpp"

namespace hotfuse::bundle {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    const fs::path parent = fs::temp_directory_path(error);
    if (!error) path_ = fs::absolute(parent / "hotfuse-record-XXXXXX", error);
    if (error || mkdtemp(path_.data()) == nullptr) {
      fail(ErrorKind::Io, "precompile: cannot make a temporary folder: {}; set TMPDIR",
           error ? error.message() : errno_text(errno));
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

pid_t start(std::vector<std::string> command, const std::string& folder) {
  std::vector<char*> arguments;
  for (std::string& word : command) {
    if (word.find('\0') != std::string::npos) {
      fail(ErrorKind::Value, "precompile: the command holds a null character");
    }
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  const std::string prefix = fmt::format("{}=", kRecordVariable);
  std::string setting = prefix + folder;
  std::vector<char*> variables{setting.data()};
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
    if (!std::string_view(*each).starts_with(prefix)) variables.push_back(*each);
  }
  variables.push_back(nullptr);

  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), variables.data());
  if (error != 0)
    fail(ErrorKind::Io, "precompile: cannot run {}: {}", command[0], errno_text(error));
  return child;
}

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

std::set<std::string> record_command(const std::vector<std::string>& command) {
  if (command.empty()) fail(ErrorKind::Value, "precompile: the command is empty");
  const TemporaryFolder folder;
  await_success(start(command, folder.path()), command[0]);

  std::set<std::string> calls;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.path(), error)) {
    if (entry.path().extension() != ".hfb") continue;
    const runtime::CodeBundle record(entry.path());
    if (!record.mismatch().empty()) {
      fail(ErrorKind::Value,
           "precompile: {} uses {}, and this is {}; precompile with the release that it uses",
           command[0], record.dialect(), runtime::kernel_dialect());
    }
    for (const auto& part : record.under(kCallParts)) calls.insert(record.read(part));
  }
  if (error) fail(ErrorKind::Io, "precompile: cannot read {}: {}", folder.path(), error.message());
  if (calls.empty()) {
    fail(ErrorKind::Value,
         "precompile: {} ran no kernel; it must use Hotfuse, on this machine, with {} kept in its "
         "environment",
         command[0], kRecordVariable);
  }
  return calls;
}

}  // namespace hotfuse::bundle
