#include "frontend/files/npy_header.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <set>

#include "support/characters.hpp"
#include "support/dtype.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace hotfuse::frontend {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = std::size_t{1} << 20;
/// NumPy pads the header so that the elements start at a multiple of this.
constexpr std::int64_t kDataAlignment = 64;

/// NumPy's code without the byte order, such as "f4".
std::string type_code(DType dtype) {
  if (dtype == DType::Bool) return "b1";
  if (is_float(dtype)) return fmt::format("f{}", itemsize(dtype));
  return fmt::format("{}{}", is_signed(dtype) ? 'i' : 'u', itemsize(dtype));
}

std::string_view describe_unsupported(std::string_view code) {
  if (code == "V2") return "raw 2-byte values, perhaps bfloat16; save them as float32";
  switch (code.empty() ? '?' : code.front()) {
    case 'c':
      return "complex numbers";
    case 'O':
      return "Python objects";
    case 'S':
    case 'U':
      return "strings";
    case 'M':
    case 'm':
      return "dates or times";
    case 'V':
      return "raw bytes";
    case 'f':
      return "floats of another width than 16, 32 or 64 bits";
    default:
      return "values of an unknown kind";
  }
}

class DictionaryReader {
 public:
  DictionaryReader(std::string_view text, std::string_view what) : rest_(text), what_(what) {}

  NpyHeader read() {
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      keys.insert(key);
      expect(":");
      if (key == "descr") {
        dtype();
      } else if (key == "shape") {
        shape();
      } else if (key == "fortran_order") {
        header_.fortran_order = accept("True");
        if (!header_.fortran_order) expect("False");
      } else {
        damaged(fmt::format("it has the unknown key '{}'", printable(key.substr(0, 40))));
      }
      if (!accept(",") && !rest_.starts_with('}')) damaged("expected ',' or '}'");
    }
    if (keys.size() != 3) damaged("it lacks one of 'descr', 'fortran_order' and 'shape'");
    return header_;
  }

 private:
  [[noreturn]] void damaged(std::string_view cause) const {
    fail(ErrorKind::Value, "{}: the header is damaged: {}", what_, cause);
  }

  bool accept(std::string_view text) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) damaged(fmt::format("expected {}", text));
  }

  std::string_view quoted() {
    const bool is_double = accept("\"");
    if (!is_double && !accept("'")) damaged("expected a quoted string");
    const std::size_t end = rest_.find(is_double ? '"' : '\'');
    if (end == std::string_view::npos) damaged("a string has no end");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void dtype() {
    if (accept("[") || accept("(")) {
      fail(ErrorKind::Type, "{}: a structured dtype is not supported; save each field by itself",
           what_);
    }
    const std::string_view descr = quoted();
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    header_.big_endian = descr.starts_with('>');
    for (int i = 0; i < kDTypeCount; ++i) {
      header_.dtype = static_cast<DType>(i);
      if (header_.dtype != DType::BFloat16 && code == type_code(header_.dtype)) return;
    }
    fail(ErrorKind::Type, "{}: the dtype '{}' is not supported: it holds {}", what_,
         printable(descr.substr(0, 40)), describe_unsupported(code));
  }

  void shape() {
    header_.shape.clear();
    expect("(");
    while (!accept(")")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc()) damaged("the shape is not a tuple of 64-bit integers");
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      header_.shape.push_back(extent);
      accept("L");  // Python 2 wrote long integers so.
      if (!accept(",") && !rest_.starts_with(')')) damaged("expected ',' or ')'");
    }
    ir::check_shape(what_, header_.shape);
  }

  std::string_view rest_;
  std::string_view what_;
  NpyHeader header_;
};

std::string read_some(int fd, std::size_t bytes, std::string_view what) {
  std::string text(bytes, '\0');
  const auto got = read_all(fd, text);
  if (!got) fail(ErrorKind::Io, "{}: {}", what, errno_text(errno));
  text.resize(*got);
  return text;
}

std::string read_exactly(int fd, std::size_t bytes, std::string_view what) {
  std::string text = read_some(fd, bytes, what);
  if (text.size() < bytes) fail(ErrorKind::Value, "{}: the file is cut short in its header", what);
  return text;
}

void check_magic(std::string_view start, std::string_view what) {
  if (start.empty()) fail(ErrorKind::Value, "{}: the file is empty, or was cut short", what);
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) {
    fail(ErrorKind::Value,
         "{}: a .npz or other zip archive is not supported; unzip it, or use numpy.save", what);
  }
  if (start == "versio") {
    fail(ErrorKind::Value,
         "{}: this is not a .npy file; if it is a Git LFS pointer, run git lfs pull", what);
  }
  if (!kMagic.starts_with(start)) {
    fail(ErrorKind::Value, "{}: this is not a .npy file; write one with numpy.save", what);
  }
}

}  // namespace

NpyHeader read_npy_header(int fd, std::string_view what) {
  check_magic(read_some(fd, kMagic.size(), what), what);
  const std::string version = read_exactly(fd, 2, what);
  const auto major = static_cast<unsigned char>(version[0]);
  const auto minor = static_cast<unsigned char>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail(ErrorKind::Value, "{}: version {}.{} of .npy is not supported; 1.0 to 3.0 are", what,
         major, minor);
  }
  const std::string digits = read_exactly(fd, major == 1 ? 2 : 4, what);
  std::size_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    length |= std::size_t{static_cast<unsigned char>(digits[i])} << (8 * i);
  }
  if (length > kMaxHeaderBytes) {
    fail(ErrorKind::Limit, "{}: the header has {} bytes, past the limit of {}", what, length,
         kMaxHeaderBytes);
  }
  const std::string dictionary = read_exactly(fd, length, what);
  // The line feed that ends the header would be taken for the first byte of the elements.
  if (dictionary.ends_with('\r')) {
    fail(ErrorKind::Value, "{}: its line ends were converted; copy it again, as a binary file",
         what);
  }
  return DictionaryReader(dictionary, what).read();
}

std::string format_npy_header(DType dtype, ir::Ints shape) {
  ensure(dtype != DType::BFloat16, "bfloat16 is widened before it is saved");
  std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                  itemsize(dtype) == 1 ? '|' : '<', type_code(dtype), ir::format_shape(shape));
  const std::int64_t before = std::ssize(kMagic) + 4;
  const auto length = static_cast<std::size_t>(
      ir::round_up(before + std::ssize(dictionary) + 1, kDataAlignment) - before);
  dictionary.resize(length, ' ');
  dictionary.back() = '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(length & 0xff) +
         static_cast<char>(length >> 8) + dictionary;
}

}  // namespace hotfuse::frontend
