#include "frontend/command/picture.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "frontend/command/commands.hpp"
#include "frontend/files/atomic_file.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"

namespace hotfuse::command {
namespace {

/// Files in memory stand for pipes, so that neither process ever waits for the other to read.
FileDescriptor memory_file(std::string_view contents) {
  FileDescriptor file(memfd_create("hotfuse-picture", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), contents) || lseek(file.get(), 0, SEEK_SET) != 0) {
    fail(ErrorKind::Io, "--draw: cannot hold the drawing in memory: {}", errno_text(errno));
  }
  return file;
}

std::string render(const std::string& dot, const std::string& format) {
  const FileDescriptor input = memory_file(dot);
  const FileDescriptor output = memory_file({});
  std::string program = "dot";
  std::string flag = "-T" + format;
  const std::array<char*, 3> arguments{program.data(), flag.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorKind::Io, "--draw: cannot run dot: {}; install Graphviz, or draw to a .dot file",
         errno_text(error));
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    fail(ErrorKind::Io, "--draw: Graphviz's dot failed; draw to a .dot file to see its input");
  }
  std::string picture(static_cast<std::size_t>(lseek(output.get(), 0, SEEK_END)), '\0');
  if (lseek(output.get(), 0, SEEK_SET) != 0 || read_all(output.get(), picture) != picture.size()) {
    fail(ErrorKind::Io, "--draw: cannot read what dot drew: {}", errno_text(errno));
  }
  return picture;
}

}  // namespace

std::string picture_format(const std::string& path) {
  std::string ending = file_ending(path);
  if (ending == "gv") return "dot";
  if (ending == "dot" || ending == "svg" || ending == "png" || ending == "pdf") return ending;
  throw UsageError(fmt::format("--draw: {} must end in .svg, .png, .pdf or .dot", path));
}

void write_picture(const std::string& path, const std::string& dot) {
  const std::string format = picture_format(path);
  frontend::replace_file(path, {format == "dot" ? dot : render(dot, format)},
                         "cannot write " + path);
}

}  // namespace hotfuse::command
