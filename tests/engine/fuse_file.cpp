#include "engine/fuse_file.hpp"

#include <fmt/core.h>

#include <sstream>

#include "../support/harness.hpp"
#include "frontend/elements.hpp"
#include "frontend/text/print.hpp"
#include "frontend/trace.hpp"
#include "hotfuse/npy.hpp"
#include "ir/simplify.hpp"

namespace hotfuse::testing {
namespace {

void save(const std::string& path, const ir::Node& node, const reference::Values& values) {
  const frontend::Blank blank = frontend::allocate("save", node.dtype, node.shape);
  for (std::size_t i = 0; i < values.size(); ++i) {
    frontend::store_element(blank.elements, node.dtype, i, values[i]);
  }
  save_npy(path, blank.array);
}

std::string commented(const std::string& notes) {
  std::istringstream lines(notes);
  std::string text;
  for (std::string line; std::getline(lines, line);) text += fmt::format("# {}\n", line);
  return text;
}

}  // namespace

std::string save_as_fuse(const reference::Case& test, const std::string& notes,
                         const std::string& folder) {
  const ir::Graph& graph = test.graph;
  // Only a simplified graph can be printed, and the simplifier may be at fault, or refuse it.
  harness::write_text(folder + "/unsimplified.txt", describe(test));
  std::string program = commented(notes);
  for (std::size_t i = 0; i < test.inputs.size(); ++i) {
    save(fmt::format("{}/x{}.npy", folder, i), graph[graph.inputs()[i]], test.inputs[i]);
    const std::string layout = reference::describe(test.layouts[i]);
    if (!layout.empty()) program += fmt::format("# x{}:{}\n", i, layout);
  }
  for (std::size_t i = 0; i < test.outputs.size(); ++i) {
    save(fmt::format("{}/y{}.npy", folder, i), graph[graph.outputs()[i]], test.outputs[i].values);
  }
  try {
    program += text::GraphPrinter(ir::simplify(graph), {}).program();
  } catch (const Error&) {
    return program + describe(test);
  }
  harness::write_text(folder + "/program.fuse", program);
  return program;
}

}  // namespace hotfuse::testing
