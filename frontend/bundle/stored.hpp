// The graphs that a bundle carries beside its code: recorded calls, and named functions.
#pragma once

#include <string>
#include <vector>

#include "cache/bundle_file.hpp"
#include "frontend/trace.hpp"

namespace hotfuse::bundle {

/// How the names of their parts begin.
constexpr std::string_view kCallParts = "call/";
constexpr std::string_view kFunctionParts = "function/";

/// Where an input would be if its call ran on a GPU.
enum class Place : std::uint8_t { Device, Host, Either };

/// The options that decide which kernels a graph needs.
struct Settings {
  static Settings current();

  bool fusion = true;
  bool fast_math = false;
  bool flush_subnormals = false;
};

/// All that the plan of a call depends on, apart from the target.
struct Call {
  /// How many of the first inputs receive the outputs.
  [[nodiscard]] std::size_t destinations() const;

  Settings settings;
  ir::Graph graph;  ///< Simplified.
  std::vector<ir::InputLayout> layouts;
  std::vector<Place> places;
  bool stays_on_cpu = false;  ///< It takes and gives only numbers.
};

struct Function {
  struct Port {
    std::string name;
    bool is_number = false;
  };

  Settings settings;
  ir::Graph graph;  ///< Simplified. Its inputs are `inputs` and then `constants`.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> constants;  ///< The elements of each, in row-major order.
  std::vector<frontend::Narrowing> narrowings;
};

std::string pack(const Call& call);
std::string pack(const Function& function);

/// These check all that they read.
Call unpack_call(std::string_view bytes);
Function unpack_function(std::string_view bytes);

/// As above, with errors that name the file and the part.
Call read_call(const cache::BundleFile& file, const cache::BundleFile::Part& part);
Function read_function(const cache::BundleFile& file, const cache::BundleFile::Part& part);

/// The name of the part that holds a packed call.
std::string call_part(std::string_view packed);

}  // namespace hotfuse::bundle
