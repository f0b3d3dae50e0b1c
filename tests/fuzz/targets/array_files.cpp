// .npy and IDX files.
#include <fmt/core.h>
#include <sys/mman.h>

#include "frontend/elements.hpp"
#include "frontend/files/npy_header.hpp"
#include "fuzz/targets/target.hpp"
#include "hotfuse/npy.hpp"
#include "support/file.hpp"

namespace hotfuse::fuzz {
namespace {

template <Array (*kLoad)(const std::string&)>
void read(std::string_view input) {
  const FileDescriptor file(memfd_create("input", MFD_CLOEXEC));
  require(write_all(file.get(), input), "the input can be written");
  const Array array = kLoad(fmt::format("/proc/self/fd/{}", file.get()));
  const std::vector<std::byte> elements = surely([&] { return frontend::elements_of(array); });
  require(elements.size() < input.size(), "every element comes from the file");
}

Strings npy_seeds() {
  Strings all;
  for (const ir::IntVector& shape : {ir::IntVector{}, {5}, {2, 3}, {2, 0, 4}, {1, 2, 2, 2}}) {
    for (const DType dtype : {bool_, uint8, int16, float32, float64}) {
      std::string file = frontend::format_npy_header(dtype, shape) + std::string(64, '\2');
      all.push_back(file);
      file.replace(file.find("False"), 5, "True ");
      file[file.find_first_of("<|")] = '>';
      file[6] = 2;
      all.push_back(file.insert(10, 2, '\0'));
    }
  }
  return all;
}

Strings npy_words() { return {"()", "(0,)", "1L", "f2", "u8", "c8", "V2", "O", "True", "'shape'"}; }

Strings idx_seeds() {
  Strings all;
  for (const char dtype : {'\x08', '\x0b', '\x0e'}) {
    for (char rank = 0; rank < 4; ++rank) {
      std::string file{0, 0, dtype, rank};
      for (char axis = 0; axis < rank; ++axis) file += {0, 0, 0, 2};
      all.push_back(file.append(64, '\2'));
    }
  }
  return all;
}

}  // namespace

const Target kNpy{"npy", read<load_npy>, npy_seeds, npy_words};
const Target kIdx{"idx", read<load_idx>, idx_seeds};

}  // namespace hotfuse::fuzz
