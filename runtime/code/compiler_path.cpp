// Where the compiler worker is: beside whatever file holds this code, so that an installed tree
// can be moved.

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "codegen/gpu_target.hpp"
#include "runtime/code/compiler.hpp"
#include "support/spelling.hpp"

namespace hotfuse::runtime {
namespace {

/// The shared library that holds this code, with links resolved. Empty if the program holds it.
constinit std::array<char, PATH_MAX> library_file{};

// The loader may know the library by a relative path, which holds only until the host changes its
// folder. So this runs as the library is loaded.
[[gnu::constructor]] void find_library_file() {
  Dl_info symbol{};
  link_map* module = nullptr;
  if (dladdr1(&library_file, &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) {
    return;
  }
  const bool is_program = module->l_name[0] == '\0';
  if (is_program || realpath(module->l_name, library_file.data()) == nullptr) library_file[0] = 0;
}

std::string own_file() {
  if (library_file[0] != 0) return library_file.data();
  std::array<char, PATH_MAX> program{};
  const ssize_t size = readlink("/proc/self/exe", program.data(), program.size());
  return size > 0 ? std::string(program.data(), size) : "";
}

std::string parent(const std::string& path) { return path.substr(0, path.rfind('/')); }

}  // namespace

std::string compiler_path() {
  if (const auto chosen = setting_variable("HOTFUSE_COMPILER"); !chosen.empty()) {
    return std::string(chosen);
  }
  return parent(parent(own_file())) + "/libexec/hotfuse/hotfuse-compiler";
}

WorkerCommand compiler_command() {
  WorkerCommand command{.path = compiler_path()};
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    command.environment.emplace_back(*variable);
  }
  return command;
}

std::optional<std::string> missing_compiler() {
  if (codegen::llvm_major() == 0) return "this Hotfuse was built without LLVM";
  const std::string path = compiler_path();
  if (access(path.c_str(), X_OK) == 0) return {};
  return describe_start_failure(path, errno);
}

}  // namespace hotfuse::runtime
