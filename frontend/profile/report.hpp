// A profile, with what is looked up once the run is over. Every output is made from this alone, so
// a saved one reads the same on any machine.
#pragma once

#include <map>
#include <utility>

#include "frontend/profile/model.hpp"

namespace hotfuse::profile {

/// The run's graphs, compiled one kernel after another and with no cache, for some other target.
struct Trial {
  struct Compile {
    std::string name;
    double seconds = 0;
    std::uint64_t bytes = 0;  ///< Of the code.
    std::string error;        ///< Empty if it compiled.
  };

  std::string target;
  std::string compiler;  ///< "llvm", "nvrtc" or "hiprtc".
  double start_seconds = 0;
  std::vector<Compile> kernels;  ///< The slowest first.
};

struct Report : Profile {
  std::string release;  ///< Of the Hotfuse that made it.
  /// What `hotfuse precompile` must be given for the same run, quoted for a shell.
  std::string source;
  bool is_cold = false;
  std::map<std::pair<std::string, std::uint32_t>, std::string> lines;  ///< By file and number.
  std::map<std::string, std::string> code;                             ///< By the kernel's id.
  std::vector<Trial> trials;
};

/// Reads the source lines that it names. With no command, `source` is this process's own.
Report make_report(Profile profile);

/// Has the compiler print the code of the costliest kernels, which takes as long as compiling them.
/// One that cannot be compiled here goes without.
void add_code(Report& report);

}  // namespace hotfuse::profile
