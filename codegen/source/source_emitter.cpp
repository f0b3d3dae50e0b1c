#include "codegen/source/source_emitter.hpp"

#include <algorithm>
#include <vector>

#include "codegen/source/expressions.hpp"
#include "codegen/source/prelude.hpp"
#include "ir/kernel.hpp"
#include "support/error.hpp"

namespace hotfuse::codegen {
namespace {

/// For a pointer, the prelude's function that turns its number into an address.
constexpr std::string_view kGlobal = "hf_global";
constexpr std::string_view kShared = "hf_shared";

/// Each value is a named constant, so the compiler has nothing to reassociate.
class SourceEmitter final : public Emitter {
 public:
  explicit SourceEmitter(const Target& target) : target_(target), text_(prelude(target)) {}

  Entry begin(std::string_view name) override {
    text_ += '\n';
    open(fmt::format("HF_KERNEL({}) {}(const i64* table, i64 record_count, const hf_slots slots)",
                     ir::kBlockThreads, name));
    return {.records = define({.text = "(i64)table", .memory = kGlobal}),
            .scratch = define({.text = "hf_scratch()", .memory = kShared}),
            .first = define({.text = "hf_block()"}),
            .bound = add({.text = "record_count"}),
            .thread = define({.text = "hf_thread()"})};
  }

  std::string finish() && {
    ensure(depth_ == 1, "a kernel begins, and ends all it opens");
    close();
    return std::move(text_);
  }

  void set_lanes(unsigned lanes) override {
    ensure(lanes <= ir::kBlockThreads, "a GPU's lanes are threads of one block");
    lane_ = fmt::format("(hf_thread() % {})", lanes);
  }

  [[nodiscard]] DType dtype(Value value) const override { return item(value).dtype; }
  [[nodiscard]] bool is_varying(Value value) const override { return item(value).varying; }

  Value constant(DType dtype, Bits bits) override {
    return add({constant_expression(dtype, bits), dtype});
  }

  Value lane_index() override { return add({"i32" + lane_, DType::Int32, true}); }

  Value spread(Value value) override { return add({text(value), dtype(value), true}); }

  Value apply(ir::Op op, DType result, std::span<const Value> operands) override {
    ensure(!operands.empty() && std::ssize(operands) == ir::info(op).arity,
           "an op has as many operands as its arity");
    std::vector<std::string> texts;
    for (const Value operand : operands) texts.push_back(text(operand));
    return define({expression(target_, op, dtype(operands.back()), result, texts), result,
                   std::ranges::any_of(operands, [&](Value x) { return is_varying(x); })});
  }

  Value exchange(Value value, unsigned distance) override {
    if (!is_varying(value)) return value;
    ensure(static_cast<int>(distance) < target_.machine.wave, "an exchange stays within a wave");
    const DType type = dtype(value);
    const auto word = [&](std::string_view shift) {
      return text(define({fmt::format("hf_exchange(hf_bits<{}>({}){}, {})", bits_type_name(type),
                                      text(value), shift, distance),
                          DType::UInt32, true}));
    };
    std::string bits = word("");
    if (itemsize(type) == 8) bits += fmt::format(" | (u64){} << 32", word(" >> 32"));
    return define({fmt::format("hf_bits<{}>({}({}))", type_name(type), bits_type_name(type), bits),
                   type, true});
  }

  Value shuffle(Value /*a*/, Value /*b*/, std::span<const int> /*sources*/) override {
    fail_internal("only a CPU kernel has shuffles");
  }

  Value first_lane(Value value) override { return add({text(value), dtype(value)}); }
  Value any(Value condition) override { return first_lane(condition); }

  Value to_pointer(Value address) override {
    return add({.text = text(address), .memory = kGlobal});
  }

  Value to_address(Value pointer) override { return add({.text = text(pointer)}); }

  Value slot(Value number) override {
    return define({.text = fmt::format("slots.at[{}]", text(number))});
  }

  Value advance(Value pointer, Value elements, DType dtype) override {
    return define(
        {.text = moved(text(pointer), text(elements), dtype), .memory = item(pointer).memory});
  }

  Value load(Value pointer, DType dtype, const Lanes& lanes) override {
    std::string loaded = element(pointer, dtype, lanes);
    if (lanes.mask) loaded = fmt::format("{} ? {} : 0", text(*lanes.mask), loaded);
    return define({loaded, dtype, lanes.kind != Lanes::Kind::Uniform});
  }

  void store(Value pointer, Value value, const Lanes& lanes) override {
    line("{}{} = {};", lanes.mask ? fmt::format("if ({}) ", text(*lanes.mask)) : "",
         element(pointer, dtype(value), lanes), text(value));
  }

  std::vector<Value> load_run(Value pointer, DType dtype, unsigned count) override {
    const std::string name = fmt::format("r{}", values_.size());
    line("const auto {} = {};", name, run(pointer, dtype, count));
    std::vector<Value> values;
    values.reserve(count);
    for (unsigned i = 0; i < count; ++i) {
      values.push_back(define({fmt::format("{}.at[{}]", name, i), dtype, true}));
    }
    return values;
  }

  void store_run(Value pointer, std::span<const Value> values) override {
    std::string list;
    for (const Value value : values) list.append(list.empty() ? "" : ", ").append(text(value));
    line("{} = {{{{{}}}}};", run(pointer, dtype(values[0]), values.size()), list);
  }

  /// Other waves hide the latency.
  void prefetch(Value /*pointer*/) override {}

  void barrier() override { line("hf_barrier();"); }

  Variable declare(Value initial) override {
    Item variable = item(initial);
    variable.text = fmt::format("x{}", variables_.size());
    line("{} {} = {};", type_name(variable.dtype), variable.text, text(initial));
    variables_.push_back(std::move(variable));
    return static_cast<Variable>(variables_.size() - 1);
  }

  Value get(Variable variable) override { return define(item(variable)); }

  void set(Variable variable, Value value) override {
    ensure(item(variable).dtype == dtype(value) && item(variable).memory == item(value).memory,
           "a variable keeps its type");
    line("{} = {};", item(variable).text, text(value));
  }

  Value begin_loop(Value from, Value to, Value step) override {
    const Value index = add({.text = fmt::format("n{}", values_.size())});
    // The lowering has unrolled what gains by it, and more would cost registers.
    line("#pragma unroll 1");
    open(fmt::format("for (i64 {0} = {1}; {0} < {2}; {0} += {3})", text(index), text(from),
                     text(to), text(step)));
    return index;
  }

  void leave_loop_if(Value condition) override { line("if ({}) break;", text(condition)); }

  void end_loop() override { close(); }

  void begin_if(Value condition, bool unlikely) override {
    open(unlikely ? fmt::format("if (__builtin_expect({}, 0))", text(condition))
                  : fmt::format("if ({})", text(condition)));
  }

  void begin_else() override {
    close();
    open("else");
  }

  void end_if() override { close(); }

 private:
  /// A value or a variable. A pointer is an int64, with the memory that it is in.
  struct Item {
    std::string text;
    DType dtype = DType::Int64;
    bool varying = false;
    std::string_view memory;
  };

  Value add(Item value) {
    values_.push_back(std::move(value));
    return static_cast<Value>(values_.size() - 1);
  }

  /// Evaluates `value`'s text here, and gives it a name.
  Value define(Item value) {
    std::string name = fmt::format("v{}", values_.size());
    line("const {} {} = {};", type_name(value.dtype), name, value.text);
    value.text = std::move(name);
    return add(std::move(value));
  }

  [[nodiscard]] const Item& item(Value value) const {
    return values_.at(static_cast<std::size_t>(value));
  }
  [[nodiscard]] const Item& item(Variable variable) const {
    return variables_.at(static_cast<std::size_t>(variable));
  }
  [[nodiscard]] std::string text(Value value) const { return item(value).text; }

  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    text_.append(2 * depth_, ' ').append(fmt::vformat(format, fmt::make_format_args(args...)));
    text_ += '\n';
  }

  void open(std::string_view head) {
    line("{} {{", head);
    ++depth_;
  }

  void close() {
    ensure(depth_ > 0, "only what is open is ended");
    --depth_;
    line("}}");
  }

  static std::string moved(std::string_view address, std::string_view elements, DType dtype) {
    return fmt::format("{} + (u64){} * {}", address, elements, itemsize(dtype));
  }

  /// `count` elements at `address`, as something to read or to assign to in one access.
  [[nodiscard]] std::string memory(Value pointer, std::string_view address, DType dtype,
                                   std::size_t count) const {
    ensure(!item(pointer).memory.empty(), "memory is reached through a pointer");
    return fmt::format("(*(hf_memory<{}, {}>*){}({}))",
                       dtype == DType::Bool ? "u8" : type_name(dtype), count, item(pointer).memory,
                       address);
  }

  [[nodiscard]] std::string element(Value pointer, DType dtype, const Lanes& lanes) const {
    std::string address = text(pointer);
    if (lanes.kind == Lanes::Kind::Contiguous) address = moved(address, lane_, dtype);
    if (lanes.kind == Lanes::Kind::Strided) {
      address = moved(address, fmt::format("{} * {}", lane_, text(lanes.stride)), dtype);
    }
    if (lanes.kind == Lanes::Kind::Indexed) address = moved(address, text(lanes.stride), dtype);
    return memory(pointer, address, dtype, 1) + ".at[0]";
  }

  [[nodiscard]] std::string run(Value pointer, DType dtype, std::size_t count) const {
    return memory(pointer, moved(text(pointer), fmt::format("{} * {}", lane_, count), dtype), dtype,
                  count);
  }

  const Target& target_;
  std::string text_;
  std::size_t depth_ = 0;
  std::string lane_;  ///< This thread's lane, in brackets.
  std::vector<Item> values_;
  std::vector<Item> variables_;
};

}  // namespace

std::string emit_source(const Target& target, const std::function<void(Emitter&)>& emit) {
  if (!target.machine.is_gpu()) {
    fail(ErrorKind::Compile, "there is C++ source only for GPUs, and {} is a CPU", target.name);
  }
  SourceEmitter emitter(target);
  emit(emitter);
  return std::move(emitter).finish();
}

}  // namespace hotfuse::codegen
