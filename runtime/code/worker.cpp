#include "runtime/code/worker.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>
#include <system_error>
#include <vector>

#include "runtime/thread.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace hotfuse::runtime {
namespace {

/// Our end of each worker's socket. A forked child closes them all: otherwise a worker would
/// outlive its parent for as long as the child ran.
struct Sockets {
  ForkSafeMutex mutex;
  std::vector<int> open;
};

[[gnu::constructor]] void close_sockets_in_forked_children() {
  pthread_atfork(nullptr, nullptr, [] {
    std::vector<int>& open = process_wide<Sockets>().open;
    for (const int socket : open) close(socket);
    open.clear();
  });
}

void close_socket(int socket) {
  auto& sockets = process_wide<Sockets>();
  const std::lock_guard lock(sockets.mutex);
  std::erase(sockets.open, socket);
  close(socket);
}

[[noreturn]] void fail_to_start(const std::string& path, int error) {
  fail(ErrorKind::Compile, "{}", describe_start_failure(path, error));
}

/// In a host that has closed its standard streams, a print must not reach a socket.
FileDescriptor above_standard_streams(FileDescriptor file) {
  if (file.get() > STDERR_FILENO) return file;
  return FileDescriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

/// Returns an errno value, or 0.
int spawn(WorkerCommand command, int socket, pid_t& pid) {
  const std::array<char*, 2> arguments = {command.path.data(), nullptr};
  std::vector<char*> environment;
  for (std::string& variable : command.environment) environment.push_back(variable.data());
  environment.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  // Each can run out of memory, and the worker would then have the host's stream.
  int error = posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  if (error == 0) {
    error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  }
  if (error == 0) error = posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  // In a process group of its own, the worker does not see a Ctrl-C that the host means to survive.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_setsigmask(&attributes, &no_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  if (error == 0) {
    error =
        posix_spawn(&pid, arguments[0], &files, &attributes, arguments.data(), environment.data());
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

/// Returns our end of the socket. The lock keeps a fork from copying an end that is not listed.
int start(const WorkerCommand& command, pid_t& pid) {
  const std::string& path = command.path;
  auto& sockets = process_wide<Sockets>();
  const std::lock_guard lock(sockets.mutex);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_to_start(path, errno);
  }
  FileDescriptor ours = above_standard_streams(FileDescriptor(ends[0]));
  const FileDescriptor theirs = above_standard_streams(FileDescriptor(ends[1]));
  if (!ours || !theirs) fail_to_start(path, errno);
  sockets.open.reserve(sockets.open.size() + 1);
  if (const int error = spawn(command, theirs.get(), pid)) fail_to_start(path, error);
  sockets.open.push_back(ours.get());
  return ours.release();
}

std::string describe_signal(int signal) {
  switch (signal) {
    case SIGKILL:
      return "was killed, perhaps for lack of memory";
    case SIGABRT:
      return "aborted";
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
      return fmt::format("crashed with signal {}", signal);
    default:
      return fmt::format("was ended by signal {}", signal);
  }
}

}  // namespace

std::string describe_start_failure(const std::string& path, int error) {
  if (error == ENOENT) {
    return fmt::format(
        "the compiler {} is missing; install it there, or set HOTFUSE_COMPILER to its path", path);
  }
  return fmt::format("the compiler {} cannot be started: {}", path, errno_text(error));
}

/// Shared with the thread that waits for the process. Only a thread can reap a worker that idles
/// out without a SIGCHLD handler, which is the host's to set.
struct Worker::Process {
  pid_t pid = 0;
  std::mutex mutex;
  std::condition_variable changed;
  bool ended = false;
  std::optional<int> status;  ///< Unknown if the host reaped it, or ignores SIGCHLD.

  void reap() {
    // The pid stays taken until `ended` is set, so `kill` cannot reach a stranger that reuses it.
    siginfo_t unused{};
    while (waitid(P_PID, pid, &unused, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    const std::lock_guard lock(mutex);
    if (int result = 0; waitpid(pid, &result, WNOHANG) == pid) status = result;
    ended = true;
    changed.notify_all();
  }

  void kill() {
    const std::lock_guard lock(mutex);
    if (!ended) ::kill(pid, SIGKILL);
  }
};

Worker::Worker(const WorkerCommand& command)
    : path_(command.path), process_(std::make_shared<Process>()) {
  const std::function<void()> reap = [process = process_] { process->reap(); };
  socket_ = start(command, process_->pid);
  if (!start_thread("hotfuse-reaper", reap)) {
    process_->kill();
    process_->reap();
    close_socket(socket_);
    fail_to_start(path_, EAGAIN);
  }
}

Worker::~Worker() {
  process_->kill();
  close_socket(socket_);
}

std::string Worker::fate() const {
  // A process closes its files a moment before it can be reaped.
  std::unique_lock lock(process_->mutex);
  process_->changed.wait_for(lock, std::chrono::seconds(5), [this] { return process_->ended; });
  const std::optional<int> status = process_->status;
  if (!status) return "ended without an answer";
  if (WIFSIGNALED(*status)) return describe_signal(WTERMSIG(*status));
  return fmt::format("exited with status {}", WEXITSTATUS(*status));
}

}  // namespace hotfuse::runtime
