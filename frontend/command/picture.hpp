// Writing a graph in the DOT language to a file, as it is or as Graphviz draws it.
#pragma once

#include <string>

namespace hotfuse::command {

/// From the ending of a file's name: "dot", "svg", "png" or "pdf". Any other is wrong usage.
std::string picture_format(const std::string& path);

/// If it fails, an old file stays as it was.
void write_picture(const std::string& path, const std::string& dot);

}  // namespace hotfuse::command
