// From the user's files to the arrays that a program declares, and the folders that results go to.
#pragma once

#include <string>
#include <vector>

#include "hotfuse/array.hpp"

namespace hotfuse::command {

/// An IDX file if its name has "idx" in it and does not end in .npy, and else a .npy file.
Array load_input(const std::string& path);

/// `array` with that dtype and rank, where its values allow: floats are rounded to another float
/// dtype, and a last axis of 1 is added or dropped. Each change adds a line to `notes`.
Array adapt_input(const std::string& name, const Array& array, DType dtype, std::int64_t rank,
                  std::vector<std::string>& notes);

/// The NAME of each NAME.npy in the folder.
std::vector<std::string> list_arrays(const std::string& folder);

/// Makes the folder and its parents. Throws unless files can then be written in it.
void prepare_folder(const std::string& folder);

/// Throws unless the file could be written, for before long work. The error begins with `who`.
void check_writable(std::string_view who, const std::string& path);

}  // namespace hotfuse::command
