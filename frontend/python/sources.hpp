// The user's Python source lines, and their names for things, as the library needs them.
#pragma once

#include "hotfuse/jit.hpp"
#include "tree.hpp"

namespace hotfuse::python {

/// For `HostHooks::current_line`: the innermost frame that is in no hidden folder.
void current_line(void* context, void (*take)(void*, std::string_view, std::uint32_t));

/// A `str` as bytes. A file's name comes out as the system has it.
std::string bytes_of(nb::handle text);

/// Adds a static value to `note`. It runs no `__repr__` of the user's.
void note_value(detail::ArgumentNote& note, nb::handle value);

/// The way to a leaf of the tree whose nodes begin at `tree`, such as "['w'][0]".
std::string path_to_leaf(const Node* tree, std::size_t leaf);

void bind_sources(nb::module_& module);

}  // namespace hotfuse::python
