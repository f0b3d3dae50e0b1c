#include "standins/hip/code_object.hpp"

#include <elf.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>

#include <cstring>

#include "standins/hip/codes.hpp"

namespace standin::amd {
namespace {

using Node = llvm::msgpack::DocNode;
using Type = llvm::msgpack::Type;

constexpr int kHsaAbi = 64;
constexpr unsigned kMetadataNote = 32;
constexpr std::string_view kTriple = "amdgcn-amd-amdhsa--";
/// In a kernel descriptor: COMPUTE_PGM_RSRC1, and its two fields that say what subnormals become.
constexpr uint64_t kResourcesOffset = 48;
constexpr int kFloat32ModeShift = 16;
constexpr int kOtherModeShift = 18;

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    refuse(kInvalidImage, "the code object is cut short");
  }
  return bytes.substr(offset, size);
}

template <class T>
T read(std::string_view bytes, uint64_t offset) {
  T value;
  std::memcpy(&value, part(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

class Elf {
 public:
  explicit Elf(const char* image) {
    if (std::strncmp(image, ELFMAG, SELFMAG) != 0) refuse(kInvalidImage, "the image is not ELF");
    std::memcpy(&header, image, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_AMDGPU ||
        header.e_ident[EI_OSABI] != kHsaAbi || header.e_type != ET_DYN) {
      refuse(kInvalidImage, "the image is not a linked code object for AMD's HSA");
    }
    bytes_ = {image, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)};
  }

  /// Empty if there is none.
  std::string_view section(std::string_view name) const {
    for (unsigned i = 0; i < header.e_shnum; ++i) {
      if (text(contents(header.e_shstrndx), entry(i).sh_name) == name) return contents(i);
    }
    return {};
  }

  /// The bytes from an exported symbol on. Also refuses any symbol that is undefined.
  std::string_view symbol(std::string_view name) const {
    const std::string_view table = section(".dynsym"), names = section(".dynstr");
    std::string_view found;
    for (size_t at = sizeof(Elf64_Sym); at < table.size(); at += sizeof(Elf64_Sym)) {
      const auto each = read<Elf64_Sym>(table, at);
      const std::string_view own = text(names, each.st_name);
      if (each.st_shndx == SHN_UNDEF) refuse(kSymbolNotFound, "{} is undefined", own);
      if (own != name) continue;
      found =
          part(contents(each.st_shndx), each.st_value - entry(each.st_shndx).sh_addr, each.st_size);
    }
    if (found.empty()) refuse(kInvalidImage, "the code object does not export {}", name);
    return found;
  }

  std::string_view note(unsigned type) const {
    const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
    const std::string_view notes = section(".note");
    for (uint64_t at = 0; at < notes.size();) {
      const auto each = read<Elf64_Nhdr>(notes, at);
      at += sizeof each + padded(each.n_namesz);
      if (each.n_type == type) return part(notes, at, each.n_descsz);
      at += padded(each.n_descsz);
    }
    refuse(kInvalidImage, "the code object has no metadata");
  }

  Elf64_Ehdr header{};

 private:
  Elf64_Shdr entry(unsigned i) const {
    return read<Elf64_Shdr>(bytes_, header.e_shoff + i * sizeof(Elf64_Shdr));
  }
  std::string_view contents(unsigned i) const {
    return part(bytes_, entry(i).sh_offset, entry(i).sh_size);
  }
  static std::string_view text(std::string_view table, uint64_t at) {
    return part(table, at, table.find('\0', at) - at);
  }

  std::string_view bytes_;
};

Node& field(Node& map, const char* key, Type type) {
  if (!map.isMap() || map.getMap()[key].isEmpty() || map.getMap()[key].getKind() != type) {
    refuse(kInvalidImage, "the metadata lacks {}", key);
  }
  return map.getMap()[key];
}

uint64_t number(Node& map, const char* key) { return field(map, key, Type::UInt).getUInt(); }
std::string text(Node& map, const char* key) {
  return field(map, key, Type::String).getString().str();
}

KernelInfo read_kernel(const Elf& elf, Node& entry) {
  const auto modes = read<uint32_t>(elf.symbol(text(entry, ".symbol")), kResourcesOffset);
  KernelInfo kernel{.name = text(entry, ".name"),
                    .static_shared_bytes = number(entry, ".group_segment_fixed_size"),
                    .most_threads = number(entry, ".max_flat_workgroup_size"),
                    .wave = static_cast<unsigned>(number(entry, ".wavefront_size")),
                    .flushes_float32 = (modes >> kFloat32ModeShift & 3) == 0,
                    .flushes_other_floats = (modes >> kOtherModeShift & 3) == 0};
  if (kernel.wave != 32 && kernel.wave != 64) refuse(kInvalidImage, "a wave is 32 or 64 lanes");
  if (entry.getMap()[".args"].isEmpty()) return kernel;
  for (Node& argument : field(entry, ".args", Type::Array).getArray()) {
    if (text(argument, ".value_kind").starts_with("hidden_")) continue;
    kernel.arguments.push_back({number(argument, ".offset"), number(argument, ".size")});
  }
  return kernel;
}

}  // namespace

bool CodeObject::runs_on(std::string_view device_id) const {
  llvm::SmallVector<llvm::StringRef> wanted, present;
  llvm::StringRef(target_id).split(wanted, ':');
  llvm::StringRef(device_id).split(present, ':');
  return llvm::all_of(wanted, [&](auto each) { return llvm::is_contained(present, each); });
}

CodeObject read_code_object(const void* image) {
  const Elf elf(static_cast<const char*>(image));
  llvm::msgpack::Document metadata;
  if (!metadata.readFromBlob(elf.note(kMetadataNote), /*Multi=*/false)) {
    refuse(kInvalidImage, "the metadata is malformed");
  }
  const std::string target = text(metadata.getRoot(), "amdhsa.target");
  if (!target.starts_with(kTriple)) refuse(kInvalidImage, "the target is {}", target);
  CodeObject object{.version = elf.header.e_ident[EI_ABIVERSION] + 2,
                    .target_id = target.substr(kTriple.size()),
                    .bitcode = std::string(elf.section(".hotfuse.ir")),
                    .source = std::string(elf.section(".hotfuse.source"))};
  for (Node& entry : field(metadata.getRoot(), "amdhsa.kernels", Type::Array).getArray()) {
    object.kernels.push_back(read_kernel(elf, entry));
  }
  if (object.bitcode.empty() == object.source.empty()) {
    refuse(kInvalidImage, "the code object must carry either .hotfuse.ir or .hotfuse.source");
  }
  return object;
}

}  // namespace standin::amd
