// The little ELF that code objects need: reading a section, and adding one that no loader maps.
#pragma once

#include <string>
#include <string_view>

namespace hotfuse::codegen {

/// An AMD code object carries what it was made from, for tools that cannot read its machine code.
constexpr std::string_view kBitcodeSection = ".hotfuse.ir";
constexpr std::string_view kSourceSection = ".hotfuse.source";

/// The contents of a section of `elf`, a 64-bit file. Empty if it has none of that name.
std::string_view section_of(std::string_view elf, std::string_view name);

/// `elf`, a 64-bit file, with one more section. Nothing that was in it moves.
std::string with_section(std::string elf, std::string_view name, std::string_view contents);

}  // namespace hotfuse::codegen
