#include "standins/hip/source.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "standins/hip/codes.hpp"

namespace standin::amd {

std::string bitcode_of_source(const CodeObject& object, const KernelInfo& kernel) {
  std::string program = STANDIN_DIR "/hiprtc-bitcode";
  std::string processor = object.target_id.substr(0, object.target_id.find(':'));
  std::string subnormals =
      kernel.flushes_float32 ? "-fgpu-flush-denormals-to-zero" : "-fno-gpu-flush-denormals-to-zero";
  char* const arguments[] = {program.data(), processor.data(), subnormals.data(), nullptr};

  // The answer follows the source in one file.
  const int file = memfd_create("source", MFD_CLOEXEC);
  const auto size = static_cast<off_t>(object.source.size());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, file, STDOUT_FILENO);
  std::string answer;
  if (pid_t pid = 0;
      pwrite(file, object.source.data(), size, 0) == size &&
      posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments, environ) == 0) {
    while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
    answer.resize(lseek(file, 0, SEEK_END) - size);
    if (pread(file, answer.data(), answer.size(), size) < std::ssize(answer)) answer.clear();
  }
  posix_spawn_file_actions_destroy(&actions);
  close(file);
  if (!answer.starts_with("BC")) refuse(kInvalidImage, "{} gave no bitcode: {}", program, answer);
  return answer;
}

}  // namespace standin::amd
