#include "codegen/elf.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

std::string_view part(std::string_view elf, std::size_t offset, std::size_t size) {
  if (offset > elf.size() || size > elf.size() - offset) {
    fail(ErrorKind::Compile, "the code object is cut short");
  }
  return elf.substr(offset, size);
}

/// Returns where the bytes went.
std::size_t append(std::string& elf, std::string_view bytes) {
  const std::size_t offset = (elf.size() + 7) / 8 * 8;
  elf.resize(offset);
  elf.append(bytes);
  return offset;
}

struct Headers {
  Elf64_Ehdr file;
  std::vector<Elf64_Shdr> sections;
};

Headers headers_of(std::string_view elf) {
  Elf64_Ehdr header{};
  std::memcpy(&header, part(elf, 0, sizeof header).data(), sizeof header);
  if (!elf.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_shentsize != sizeof(Elf64_Shdr) || header.e_shstrndx >= header.e_shnum) {
    fail(ErrorKind::Compile, "the code object is not a 64-bit ELF file");
  }
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  const std::string_view table = part(elf, header.e_shoff, sections.size() * sizeof(Elf64_Shdr));
  std::memcpy(sections.data(), table.data(), table.size());
  return {header, std::move(sections)};
}

}  // namespace

std::string_view section_of(std::string_view elf, std::string_view name) {
  const auto [header, sections] = headers_of(elf);
  const Elf64_Shdr& name_table = sections[header.e_shstrndx];
  const std::string_view names = part(elf, name_table.sh_offset, name_table.sh_size);
  for (const Elf64_Shdr& section : sections) {
    const std::string_view own = names.substr(std::min<std::size_t>(section.sh_name, names.size()));
    if (own.substr(0, own.find('\0')) == name) return part(elf, section.sh_offset, section.sh_size);
  }
  return {};
}

std::string with_section(std::string elf, std::string_view name, std::string_view contents) {
  auto [header, sections] = headers_of(elf);
  Elf64_Shdr& name_table = sections[header.e_shstrndx];
  std::string names(part(elf, name_table.sh_offset, name_table.sh_size));
  const auto name_offset = static_cast<Elf64_Word>(names.size());
  names.append(name).push_back('\0');
  name_table.sh_offset = append(elf, names);
  name_table.sh_size = names.size();
  sections.push_back({.sh_name = name_offset,
                      .sh_type = SHT_PROGBITS,
                      .sh_offset = append(elf, contents),
                      .sh_size = contents.size(),
                      .sh_addralign = 8});

  // HIP is given no size, and takes the end of the section table for the end of the file.
  header.e_shnum = static_cast<Elf64_Half>(sections.size());
  header.e_shoff = append(
      elf, {reinterpret_cast<const char*>(sections.data()), sections.size() * sizeof(Elf64_Shdr)});
  std::memcpy(elf.data(), &header, sizeof header);
  return elf;
}

}  // namespace hotfuse::codegen
