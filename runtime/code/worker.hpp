// One compiler worker: a child process, and the socket that leads to it.
//
// The host is left undisturbed. The worker holds none of its files and gets none of its terminal's
// signals, is reaped as soon as it ends, and may be reaped by the host instead. A forked child
// finds every worker's socket closed, and must not use or destroy the Workers that it inherits.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace hotfuse::runtime {

struct WorkerCommand {
  std::string path;
  std::vector<std::string> environment;  ///< Each is NAME=VALUE.
};

/// For an errno value.
std::string describe_start_failure(const std::string& path, int error);

class Worker {
 public:
  /// Throws a Compile error, whose message is only the cause, if the program cannot be started.
  explicit Worker(const WorkerCommand& command);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Kills the process, and does not wait for it.
  ~Worker();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int socket() const { return socket_; }

  /// How a worker that has closed its socket ended, such as "aborted".
  [[nodiscard]] std::string fate() const;

 private:
  struct Process;

  std::string path_;
  int socket_ = -1;
  std::shared_ptr<Process> process_;
};

}  // namespace hotfuse::runtime
