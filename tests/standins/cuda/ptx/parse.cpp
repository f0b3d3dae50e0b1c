// The syntax of a PTX module: its header, its declarations and the statements of its kernels.

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "standins/cuda/ptx/builder.hpp"

namespace standin::ptx {
namespace {

constexpr uint32_t kMostStaticShared = 48 << 10;

/// The first ISA version of each target, times ten.
int first_version(int target) {
  static const std::map<int, int> versions = {
      {30, 30}, {35, 31}, {37, 41},  {50, 40},  {52, 41},  {53, 42},  {60, 50},  {61, 50},
      {62, 50}, {70, 60}, {72, 61},  {75, 63},  {80, 70},  {86, 71},  {87, 74},  {88, 90},
      {89, 78}, {90, 78}, {100, 86}, {101, 86}, {103, 88}, {110, 90}, {120, 87}, {121, 88}};
  const auto found = versions.find(target);
  if (found == versions.end()) refuse(kInvalidPtx, "there is no target sm_{}", target);
  return found->second;
}

/// CUDA x.y brought ISA (x - 4).y, except that 12.6 brought none and the rest of 12 lags by one.
int last_version(int driver_version) {
  const int major = driver_version / 1000, minor = driver_version % 1000 / 10;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool in_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  std::vector<Kernel> module(int chip, int driver_version) {
    next();
    header(chip, driver_version);
    std::vector<Kernel> kernels;
    while (!token_.empty()) {
      line_of_statement_ = line_;
      const bool is_extern = accept(".extern");
      if (!accept(".visible")) accept(".weak");
      if (accept(".entry")) {
        kernels.push_back(entry());
      } else if (!variable(common_, scope_, is_extern)) {
        unexpected();
      }
    }
    return kernels;
  }

  /// The line that is being read, for an error.
  std::string place() const {
    std::string_view rest = text_;
    for (uint32_t line = 1; line < line_of_statement_; ++line) {
      rest.remove_prefix(rest.find('\n') + 1);
    }
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t")));
    return fmt::format("line {} of the PTX, `{}`", line_of_statement_,
                       rest.substr(0, std::min<size_t>(rest.find('\n'), 100)));
  }

 private:
  void skip_to(size_t position) {
    for (; at_ < std::min(position, text_.size()); ++at_) line_ += text_[at_] == '\n' ? 1 : 0;
  }

  /// Returns the current token, and reads another.
  std::string_view next() {
    for (;;) {
      skip_to(text_.find_first_not_of(" \t\r\n", at_));
      if (text_.substr(at_).starts_with("//")) {
        skip_to(text_.find('\n', at_));
      } else if (text_.substr(at_).starts_with("/*")) {
        skip_to(text_.find("*/", at_ + 2));
        skip_to(at_ + 2);
      } else {
        break;
      }
    }
    const size_t start = at_;
    while (at_ < text_.size() && (in_word(text_[at_]) || text_.substr(at_).starts_with("::"))) {
      at_ += text_[at_] == ':' ? 2 : 1;
    }
    if (at_ == start) {
      if (text_.substr(at_).starts_with('"')) skip_to(text_.find('"', at_ + 1));
      skip_to(at_ + 1);
    }
    return std::exchange(token_, text_.substr(start, at_ - start));
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }
  [[noreturn]] void unexpected() const {
    if (token_.empty()) refuse(kInvalidPtx, "the text ends early");
    refuse(kInvalidPtx, "unexpected `{}`", token_);
  }
  void expect(std::string_view token) {
    if (!accept(token)) unexpected();
  }
  std::string_view word() {
    if (token_.empty() || !in_word(token_[0])) unexpected();
    return next();
  }
  uint64_t number(Type type = {Type::kBits, 64}) {
    const bool negative = accept("-");
    return literal(word(), negative, type);
  }
  Type type() {
    const auto found = token_.starts_with('.') ? find_type(token_.substr(1)) : std::nullopt;
    if (!found) unexpected();
    next();
    return *found;
  }

  void header(int chip, int driver_version) {
    line_of_statement_ = line_;
    expect(".version");
    if (token_.size() != 3 || !is_digit(token_[0]) || !is_digit(token_[2])) unexpected();
    const std::string_view digits = next();
    version_ = (digits[0] - '0') * 10 + (digits[2] - '0');
    if (version_ > last_version(driver_version)) {
      refuse(kUnsupportedVersion, "the ISA is newer than driver {}", driver_version);
    }
    line_of_statement_ = line_;
    expect(".target");
    if (!token_.starts_with("sm_")) unexpected();
    const std::string_view name = next();
    std::from_chars(name.data() + 3, name.data() + name.size(), target_);
    if (version_ < first_version(target_)) refuse(kInvalidPtx, "the ISA is older than the target");
    if (target_ > chip || (name.ends_with('a') && target_ != chip) ||
        (name.ends_with('f') && target_ / 10 != chip / 10)) {
      refuse(kInvalidPtx, "sm_{} cannot run this target", chip);
    }
    expect(".address_size");
    expect("64");
  }

  struct Declaration {
    std::string_view name;
    Type type;
    uint32_t size = 0, alignment = 0;

    /// Appends it to a space of `used` bytes, and returns its offset.
    uint32_t place(uint32_t& used) const {
      used = (used + alignment - 1) / alignment * alignment + size;
      return used - size;
    }
  };

  Declaration declaration() {
    Declaration result;
    if (accept(".align")) result.alignment = number();
    result.type = type();
    if (accept(".ptr")) {
      if (!accept(".global")) accept(".const");
      if (accept(".align")) number();
    }
    result.name = word();
    result.size = std::max(result.type.bits / 8, 1U);
    result.alignment = std::max(result.alignment, result.size);
    if (accept("[")) {
      result.size *= token_ == "]" ? 0 : number();
      expect("]");
    }
    return result;
  }

  bool variable(Kernel& kernel, Scope& scope, bool is_extern) {
    const Space space = token_ == ".shared"   ? Space::kShared
                        : token_ == ".local"  ? Space::kLocal
                        : token_ == ".const"  ? Space::kConst
                        : token_ == ".global" ? Space::kGlobal
                                              : Space::kGeneric;
    if (space == Space::kGeneric) return false;
    next();
    const Declaration declared = declaration();
    Symbol symbol{.space = space, .address = kOrigin, .is_dynamic = is_extern};
    if (is_extern) {
      if (space != Space::kShared) refuse(kInvalidPtx, "{} is not defined", declared.name);
    } else if (space == Space::kShared) {
      symbol.address += declared.place(kernel.shared_bytes);
    } else if (space == Space::kLocal) {
      symbol.address += declared.place(kernel.local_bytes);
    } else {
      auto used = static_cast<uint32_t>(kernel.variables.size());
      const uint32_t offset = declared.place(used);
      symbol.address += offset + (space == Space::kGlobal ? window(Space::kConst) : 0);
      kernel.variables.resize(offset);
      if (accept("=")) initial_values(declared.type, kernel.variables);
      if (kernel.variables.size() > used) refuse(kInvalidPtx, "too many initial values");
      kernel.variables.resize(used);
    }
    expect(";");
    scope[{declared.name, false}] = symbol;
    return true;
  }

  void initial_values(Type type, std::string& bytes) {
    const bool is_list = accept("{");
    do {
      const uint64_t value = number(type);
      bytes.append(reinterpret_cast<const char*>(&value), type.bits / 8);
    } while (is_list && accept(","));
    if (is_list) expect("}");
  }

  Dimensions dimensions() {
    Dimensions sizes{1, 1, 1};
    for (uint32_t& size : sizes) {
      size = number();
      if (!accept(",")) break;
    }
    return sizes;
  }

  Kernel entry() {
    Builder builder(common_, scope_, target_);
    Kernel& kernel = builder.kernel;
    kernel.name = word();
    expect("(");
    while (!accept(")")) {
      if (!kernel.parameters.empty()) expect(",");
      expect(".param");
      const Declaration declared = declaration();
      const uint32_t offset = declared.place(kernel.parameter_bytes);
      kernel.parameters.push_back({offset, declared.size});
      builder.scopes.back()[{declared.name, false}] = {.space = Space::kParam,
                                                       .address = kOrigin + offset};
    }
    if (kernel.parameter_bytes > (version_ >= 81 && target_ >= 70 ? 32764U : 4096U)) {
      refuse(kInvalidPtx, "{} bytes of parameters are too many", kernel.parameter_bytes);
    }
    while (token_ != "{") {
      if (accept(".maxntid")) {
        const Dimensions most = dimensions();
        kernel.most_threads = std::min(kernel.most_threads, most[0] * most[1] * most[2]);
      } else if (accept(".reqntid")) {
        kernel.required_block = dimensions();
      } else {
        if (!accept(".minnctapersm")) expect(".maxnreg");
        number();
      }
    }
    block(builder);
    if (kernel.shared_bytes > kMostStaticShared) {
      refuse(kInvalidPtx, "{} bytes of static shared memory are too many", kernel.shared_bytes);
    }
    return builder.finish();
  }

  void block(Builder& builder) {
    expect("{");
    builder.scopes.emplace_back();
    while (!accept("}")) {
      builder.line = line_of_statement_ = line_;
      if (token_ == "{") {
        block(builder);
      } else if (accept(".reg")) {
        registers(builder);
      } else if (accept(".pragma")) {
        next();
        expect(";");
      } else if (!variable(builder.kernel, builder.scopes.back(), false)) {
        statement(builder);
      }
    }
    builder.scopes.pop_back();
  }

  void registers(Builder& builder) {
    const Type declared = type();
    do {
      const std::string_view name = word();
      uint32_t count = 0;
      if (accept("<")) {
        count = number();
        expect(">");
      }
      builder.declare_registers(name, declared, count);
    } while (accept(","));
    expect(";");
  }

  void label(Builder& builder, std::string_view name) {
    if (!accept(".branchtargets")) return builder.label(name);
    std::vector<std::string_view> labels{word()};
    while (accept(",")) labels.push_back(word());
    expect(";");
    builder.branch_targets(name, std::move(labels));
  }

  void statement(Builder& builder) {
    std::optional<Operand> guard;
    if (accept("@")) guard = operand();
    std::string_view name = word();
    if (!guard && accept(":")) return label(builder, name);
    Statement parsed{.opcode = name.substr(0, name.find('.'))};
    while (name.find('.') != std::string_view::npos) {
      name.remove_prefix(name.find('.') + 1);
      parsed.modifiers.push_back(name.substr(0, name.find('.')));
    }
    while (!accept(";")) {
      if (!parsed.operands.empty()) expect(",");
      parsed.operands.push_back(operand());
    }
    builder.add(parsed, guard);
  }

  Operand operand() {
    Operand result;
    if (accept("{")) {
      do result.elements.push_back(operand());
      while (accept(","));
      expect("}");
      return result;
    }
    result.is_address = accept("[");
    result.negated = accept("-") || accept("!");
    result.name = word();
    if (accept("+")) result.offset = static_cast<int64_t>(number());
    if (accept("|")) result.second = word();
    if (result.is_address) expect("]");
    return result;
  }

  std::string_view text_, token_;
  size_t at_ = 0;
  uint32_t line_ = 1, line_of_statement_ = 1;
  int version_ = 0, target_ = 0;
  Kernel common_;
  Scope scope_;
};

}  // namespace

std::optional<Type> find_type(std::string_view name) {
  if (name == "pred") return kPredicate;
  Type type{.packed = name.ends_with("x2")};
  if (type.packed) name.remove_suffix(2);
  if (name == "bf16") {
    type.kind = Type::kBFloat;
    name.remove_prefix(1);
  } else if (const size_t kind = std::string_view("busf").find(name.substr(0, 1));
             !name.empty() && kind != std::string_view::npos) {
    type.kind = static_cast<Type::Kind>(kind);
  } else {
    return std::nullopt;
  }
  name.remove_prefix(1);
  type.bits = name == "16" ? 16 : name == "32" ? 32 : name == "64" ? 64 : name == "8" ? 8 : 0;
  if (type.bits == 0 || (type.bits == 8 && type.is_float())) return std::nullopt;
  if (type.packed) type.bits *= 2;
  return type.bits <= 64 ? std::optional(type) : std::nullopt;
}

uint64_t literal(std::string_view text, bool negative, Type type) {
  const auto digits = [&](size_t skipped, int base) {
    uint64_t value = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + skipped, end, value, base);
    if (error != std::errc() || stop != end) refuse(kInvalidPtx, "`{}` is not a number", text);
    return value;
  };
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : ' ';
  if (prefix == 'f' && type.bits == 32) return digits(2, 16) ^ (negative ? 1U << 31 : 0);
  if (prefix == 'f' || prefix == 'd' || text.find('.') != std::string_view::npos) {
    double value = prefix == 'f'   ? std::bit_cast<float>(static_cast<uint32_t>(digits(2, 16)))
                   : prefix == 'd' ? std::bit_cast<double>(digits(2, 16))
                                   : std::strtod(std::string(text).c_str(), nullptr);
    if (negative) value = -value;
    if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
    return std::bit_cast<uint64_t>(value);
  }
  if (text.ends_with('U')) text.remove_suffix(1);
  const uint64_t value = prefix == 'x' ? digits(2, 16) : digits(0, text.starts_with('0') ? 8 : 10);
  if (type.kind == Type::kPredicate) return value != 0 ? ~0U : 0;
  if (type.is_float() && type.bits > 16 && !type.packed && value != 0) {
    refuse(kInvalidPtx, "`{}` is not a float", text);
  }
  return negative ? -value : value;
}

std::vector<Kernel> parse(std::string_view text, int chip, int driver_version) {
  Parser parser(text);
  try {
    return parser.module(chip, driver_version);
  } catch (const Failure& failure) {
    refuse(failure.code, "{}: {}", parser.place(), failure.why);
  }
}

}  // namespace standin::ptx
