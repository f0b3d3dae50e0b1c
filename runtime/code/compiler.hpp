// The client of the compiler worker, a separate program that is started on first use. Whatever
// happens to a worker is a Compile error that names the kernel. Nothing here is cached.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "codegen/request.hpp"
#include "hotfuse/error.hpp"
#include "runtime/code/worker.hpp"

namespace hotfuse::runtime {

using CompileResult = std::variant<codegen::Code, Error>;

/// How long a worker may take over one request. The largest kernels take a few seconds.
constexpr int kCompileTimeoutMilliseconds = 120'000;

/// Compiles on up to `thread_count()` workers at once. One request's failure spares the others.
/// The host may stop the wait.
std::vector<CompileResult> compile_all(std::span<const codegen::Request> requests,
                                       int timeout_milliseconds = kCompileTimeoutMilliseconds);

/// For one of the library's own threads: it neither reads the environment nor calls the host.
std::vector<CompileResult> compile_all(std::span<const codegen::Request> requests,
                                       const WorkerCommand& command);

/// Throws if the request fails.
codegen::Code compile(const codegen::Request& request);

/// Where the worker is expected: HOTFUSE_COMPILER, or else ../libexec/hotfuse/hotfuse-compiler from
/// the folder of the library, or of the program that it is linked into.
std::string compiler_path();

/// That path, with the environment as it is now.
WorkerCommand compiler_command();

/// Why nothing can be compiled for a CPU, if that can be seen without trying.
std::optional<std::string> missing_compiler();

/// Starts a worker and returns its build id, which names its LLVM. Throws if it is unusable.
std::string compiler_version();

/// Ends the workers that are idle. The next request starts a new one.
void stop_compilers();

}  // namespace hotfuse::runtime
