// Child processes, temporary folders and temporary settings, for the tests of any layer.
#pragma once

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "hotfuse/error.hpp"
#include "hotfuse/options.hpp"
#include "support/file.hpp"

namespace hotfuse::harness {

struct Outcome {
  int status = 0;      ///< The exit status, or 128 plus the signal, as a shell gives it.
  std::string errors;  ///< What it wrote to standard error.

  bool operator==(const Outcome&) const = default;
  friend void PrintTo(const Outcome& outcome, std::ostream* out) {
    *out << "status " << outcome.status << ", standard error \"" << outcome.errors << '"';
  }
};

/// A forked process that runs `body`. A failed expectation there is status 1, and a hang SIGALRM.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : errors_(memfd_create("errors", MFD_CLOEXEC)) {
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    dup2(errors_.get(), STDERR_FILENO);
    alarm(120);
    avoid_inherited_stacks();
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ > 0) kill();
  }

  Outcome wait() {
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
            .errors = read_file("/proc/self/fd/" + std::to_string(errors_.get()), 1 << 24).value()};
  }

  Outcome kill() {
    ::kill(pid_, SIGKILL);
    return wait();
  }

  /// Returns once it has stopped.
  void stop() const {
    ::kill(pid_, SIGSTOP);
    siginfo_t change{};
    waitid(P_PID, static_cast<id_t>(pid_), &change, WSTOPPED | WEXITED | WNOWAIT);
  }

 private:
  /// ThreadSanitizer stops a child whose new thread reuses the stack, and so the id, of one of its
  /// parent's. The C library reuses only a stack that is large enough.
  static void avoid_inherited_stacks() {
    pthread_attr_t defaults;
    std::size_t bytes = 0;
    pthread_getattr_default_np(&defaults);
    pthread_attr_getstacksize(&defaults, &bytes);
    pthread_attr_setstacksize(&defaults, bytes + (1 << 20));
    pthread_setattr_default_np(&defaults);
    pthread_attr_destroy(&defaults);
  }

  FileDescriptor errors_;
  pid_t pid_ = 0;
};

inline Outcome in_child(const std::function<void()>& body) { return Child(body).wait(); }

/// Status 0, and nothing on standard error.
inline const Outcome kQuietSuccess{};

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(::testing::TempDir() + "hotfuse test é XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// Makes the folders above it too.
inline void write_text(const std::string& path, const std::string& content) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream(path, std::ios::binary) << content;
}

/// Sets `Options::threads` until the end of the scope.
class ScopedThreads {
 public:
  explicit ScopedThreads(int threads) {
    Options changed = before_;
    changed.threads = threads;
    set_options(changed);
  }
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads() { set_options(before_); }

 private:
  Options before_ = options();
};

/// The message of the Error that `body` throws, which must be of that kind.
inline std::string error_of(ErrorKind kind, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  return "no error";
}

}  // namespace hotfuse::harness
