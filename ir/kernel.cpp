// The bytes of a kernel. One list of each struct's fields serves writing and reading.
#include "ir/kernel.hpp"

#include <algorithm>
#include <type_traits>

#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

template <class T, class Struct>
concept Is = std::is_same_v<std::remove_const_t<T>, Struct>;

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

void fields(auto& io, Is<Word> auto& x) { io(x.is_argument, x.value); }
void fields(auto& io, Is<Affine> auto& x) { io(x.base, x.strides, x.rounds); }
void fields(auto& io, Is<Choice> auto& x) { io(x.stride, x.count); }
void fields(auto& io, Is<Guard> auto& x) { io(x.index, x.extent); }
void fields(auto& io, Is<Access> auto& x) {
  io(x.space, x.address, x.choice, x.is_padded, x.ahead);
}
void fields(auto& io, Is<Port> auto& x) { io(x.kind, x.dtype, x.access, x.guards); }
void fields(auto& io, Is<Axis> auto& x) { io(x.extent, x.reduced); }
void fields(auto& io, Is<ScalarProgram> auto& x) { io(x.instructions, x.results); }
void fields(auto& io, Is<TileProgram> auto& x) { io(x.parallel_axes, x.stages, x.step_words); }
void fields(auto& io, Is<Kernel> auto& x) { io(x.programs); }
void fields(auto& io, Is<Instruction> auto& x) {
  io(x.op, x.dtype, x.operands[0], x.operands[1], x.operands[2], x.immediate);
}
void fields(auto& io, Is<Sink> auto& x) {
  io(x.kind, x.combiner, x.dtype, x.access, x.group_stride);
}
void fields(auto& io, Is<Stage> auto& x) {
  io(x.axes, x.guards, x.ports, x.body, x.sinks, x.argument_count, x.lane_axis, x.lanes, x.unroll,
     x.jam_axis, x.jam, x.jam_fits, x.overruns, x.chains, x.team_axis, x.blocks);
  io(x.kind, x.depth, x.is_reversed, x.is_replicated);
}

// A number takes seven bits a byte, low bits first; the top bit says that more follow.
constexpr unsigned kMore = 0x80;

class Writer {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  std::string bytes;

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      auto rest = static_cast<std::uint64_t>(value);
      for (; rest >= kMore; rest /= kMore) bytes.push_back(static_cast<char>(rest | kMore));
      bytes.push_back(static_cast<char>(rest));
    } else {
      fields(*this, value);
    }
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  void operator()(auto&... values) { (get(values), ...); }
  [[nodiscard]] bool is_done() const { return rest_.empty(); }

 private:
  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      ensure(!rest_.empty() && shift < 64, "a kernel's bytes are whole");
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::uint64_t{byte % kMore} << shift;
      if (byte < kMore) return value;
    }
  }
  template <class T>
  void get(T& value) {
    if constexpr (Number<T>) {
      value = static_cast<T>(number());
    } else {
      fields(*this, value);
    }
  }
  template <class T>
  void get(std::vector<T>& items) {
    const std::uint64_t count = number();
    ensure(count <= rest_.size(), "a kernel's bytes are whole");
    items.resize(count);
    for (T& item : items) get(item);
  }
  template <class T>
  void get(std::optional<T>& item) {
    if (number() != 0) get(item.emplace());
  }

  std::string_view rest_;
};

template <class T>
std::string bytes_of(const T& value) {
  Writer writer;
  writer(value);
  return std::move(writer.bytes);
}

}  // namespace

std::size_t TileProgram::record_words() const {
  std::size_t words = kHeaderWords + parallel_axes;
  if (step_words > 0) return words + step_words;
  for (const Stage& stage : stages) words += stage.argument_count;
  return words;
}

std::size_t Kernel::record_words() const {
  std::size_t words = 0;
  for (const TileProgram& program : programs) words = std::max(words, program.record_words());
  return words;
}

std::string serialize(const Kernel& kernel) { return bytes_of(kernel); }
std::string serialize(const TileProgram& program) { return bytes_of(program); }

std::string serialize(const Stage& stage) { return bytes_of(stage); }

Kernel deserialize_kernel(std::string_view bytes) {
  Kernel kernel;
  Reader reader(bytes);
  reader(kernel);
  ensure(reader.is_done(), "nothing follows a kernel's bytes");
  return kernel;
}

}  // namespace hotfuse::ir
