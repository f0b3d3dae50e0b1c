#include "frontend/child.hpp"

#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::frontend {
namespace {

namespace fs = std::filesystem;

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

TemporaryFolder::TemporaryFolder(std::string_view who) {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (!error) path_ = fs::absolute(parent / "hotfuse-record-XXXXXX", error);
  if (error || mkdtemp(path_.data()) == nullptr) {
    fail(ErrorKind::Io, "{}: cannot make a temporary folder: {}; set TMPDIR", who,
         error ? error.message() : errno_text(errno));
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

pid_t start_child(std::string_view who, std::vector<std::string> command,
                  const Variables& changes) {
  if (command.empty()) fail(ErrorKind::Value, "{}: the command is empty", who);
  for (const std::string& word : command) {
    if (word.find('\0') != std::string::npos) {
      fail(ErrorKind::Value, "{}: the command holds a null character", who);
    }
  }
  std::vector<std::string> variables;
  for (const auto& [name, value] : changes) variables.push_back(name + "=" + value);
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
    const std::string variable = *each;
    if (!changes.contains(variable.substr(0, variable.find('=')))) variables.push_back(variable);
  }

  pid_t child = 0;
  const int error =
      posix_spawnp(&child, command[0].c_str(), nullptr, nullptr, null_terminated(command).data(),
                   null_terminated(variables).data());
  if (error != 0) fail(ErrorKind::Io, "{}: cannot run {}: {}", who, command[0], errno_text(error));
  return child;
}

}  // namespace hotfuse::frontend
