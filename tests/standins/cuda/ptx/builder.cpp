// Operands, control flow, memory and the instructions that work across lanes.

#include "standins/cuda/ptx/builder.hpp"

#include <algorithm>
#include <charconv>

#include "standins/cuda/ptx/lanewise.hpp"

namespace standin::ptx {
namespace {

using Kind = Instruction::Kind;
constexpr Type kAddress{Type::kBits, 64};

std::optional<uint32_t> special_row(std::string_view name) {
  if (name == "%laneid") return kLaneIndex;
  if (name.size() < 3 || name[name.size() - 2] != '.' || name.back() < 'x') return std::nullopt;
  const uint32_t axis = name.back() - 'x';
  name.remove_suffix(2);
  if (name == "%tid") return kThreadIndex + axis;
  if (name == "%ctaid") return kBlockIndex + axis;
  if (name == "%ntid") return kBlockSize + axis;
  if (name == "%nctaid") return kGridSize + axis;
  return std::nullopt;
}

Space take_space(Statement& statement) {
  if (statement.take("global")) return Space::kGlobal;
  if (!statement.take_any({"shared", "shared::cta"}).empty()) return Space::kShared;
  if (statement.take("local")) return Space::kLocal;
  if (!statement.take_any({"param", "param::entry"}).empty()) return Space::kParam;
  return statement.take("const") ? Space::kConst : Space::kGeneric;
}

Register negation(Builder& builder, Register predicate) {
  return each(builder, [](uint32_t p) { return p == 0; }, predicate);
}

/// Ranks basic blocks in Bourdoncle's weak topological order: each after those that lead to it,
/// and a whole loop before its exits. Compilers lay blocks out in other orders.
class Ranking {
 public:
  explicit Ranking(const std::vector<Instruction>& code)
      : ranks(code.size()), code_(code), numbers_(code.size()), next_rank_(code.size()) {
    visit(0);
  }

  std::vector<uint32_t> ranks;

 private:
  /// The last instruction of the block that starts there.
  uint32_t last(uint32_t at) const {
    while (code_[at].kind < Kind::kJump || code_[at].kind > Kind::kTrap) ++at;
    return at;
  }

  std::vector<uint32_t> successors(uint32_t block) const {
    const uint32_t end = last(block);
    const auto target = static_cast<uint32_t>(code_[end].offset);
    if (code_[end].kind == Kind::kJump) return {target};
    if (code_[end].kind == Kind::kBranch) return {target, end + 1};
    return {};
  }

  uint32_t visit(uint32_t block) {
    const size_t depth = stack_.size();
    stack_.push_back(block);
    uint32_t head = numbers_[block] = ++count_;
    for (const uint32_t next : successors(block)) {
      head = std::min(head, numbers_[next] == 0 ? visit(next) : numbers_[next]);
    }
    if (head != numbers_[block]) return head;
    // It heads a loop of the blocks above it on the stack, which are ordered afresh without it.
    for (; stack_.size() > depth; stack_.pop_back()) numbers_[stack_.back()] = 0;
    numbers_[block] = UINT32_MAX;
    for (const uint32_t next : successors(block)) {
      if (numbers_[next] == 0) visit(next);
    }
    for (uint32_t at = last(block) + 1; at-- > block;) ranks[at] = --next_rank_;
    return head;
  }

  const std::vector<Instruction>& code_;
  std::vector<uint32_t> numbers_, stack_;
  uint32_t count_ = 0, next_rank_;
};

}  // namespace

void unknown_instruction() { refuse(kInvalidPtx, "unknown instruction"); }

bool Statement::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end()) return false;
  modifiers.erase(found);
  return true;
}

std::string_view Statement::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) return choice;
  }
  return {};
}

Type Statement::take_type() {
  for (const std::string_view modifier : modifiers) {
    if (const auto type = find_type(modifier); type && take(modifier)) return *type;
  }
  unknown_instruction();
}

void Statement::expect(size_t count) const {
  if (operands.size() != count) refuse(kInvalidPtx, "it takes {} operands", count);
}

Register Builder::allocate(unsigned bits, uint32_t count) {
  const Register first{kernel.rows, bits};
  kernel.rows += count * (first.wide() ? 2 : 1);
  return first;
}

void Builder::declare_registers(std::string_view name, Type type, uint32_t count) {
  scopes.back()[{name, count > 0}] = {.first = allocate(type.bits, std::max(count, 1U)),
                                      .count = count};
}

std::optional<Symbol> Builder::find(std::string_view name) const {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  uint32_t index = UINT32_MAX;
  std::from_chars(name.data() + stem.size(), name.data() + name.size(), index);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto found = scope->find({stem, true});
        found != scope->end() && index < found->second.count) {
      Symbol symbol = found->second;
      symbol.first.row += index * (symbol.first.wide() ? 2 : 1);
      return symbol;
    }
    if (const auto found = scope->find({name, false}); found != scope->end()) {
      return found->second;
    }
  }
  return std::nullopt;
}

Register Builder::constant(uint64_t value, unsigned bits) {
  const auto [entry, is_new] = constants_.try_emplace({value, bits == 64});
  if (is_new) {
    entry->second = allocate(std::max(bits, 32U));
    kernel.constants.push_back({entry->second, value});
  }
  return entry->second;
}

Register Builder::address_of(const Symbol& symbol, int64_t offset, unsigned bits) {
  if (!symbol.is_dynamic) return constant(symbol.address + offset, bits);
  dynamic_addresses_.push_back(kernel.constants.size());
  kernel.constants.push_back({allocate(bits), symbol.address + offset});
  return kernel.constants.back().where;
}

Register Builder::temporary(unsigned bits) {
  if (used_temporaries_ == temporaries_.size()) temporaries_.push_back(allocate(64));
  return {temporaries_[used_temporaries_++].row, bits};
}

Register Builder::destination(const Operand& operand, Type type, bool may_be_wider) {
  if (operand.name == "_") return temporary(type.bits);
  const auto symbol = find(operand.name);
  if (!symbol || symbol->space != Space::kGeneric || operand.is_address) {
    refuse(kInvalidPtx, "`{}` is not a register", operand.name);
  }
  const unsigned bits = symbol->first.bits;
  if (bits < type.bits || (bits > type.bits && !may_be_wider)) {
    refuse(kInvalidPtx, "{} has {} bits, not {}", operand.name, bits, type.bits);
  }
  return symbol->first;
}

Register Builder::source(const Operand& operand, Type type, bool may_be_wider) {
  if (operand.name.empty() || operand.is_address) refuse(kInvalidPtx, "an operand is malformed");
  if (operand.name[0] >= '0' && operand.name[0] <= '9') {
    return constant(literal(operand.name, operand.negated, type), type.bits);
  }
  if (const auto row = special_row(operand.name); row && type.bits <= 32) return {*row, 32};
  if (operand.name == "WARP_SZ") return constant(kLanes, type.bits);
  if (const auto symbol = find(operand.name); symbol && symbol->space != Space::kGeneric) {
    return address_of(*symbol, operand.offset, type.bits);
  }
  const Register value = destination(operand, type, may_be_wider);
  if (operand.offset != 0 || (operand.negated && type.kind != Type::kPredicate)) {
    refuse(kInvalidPtx, "an operand is malformed");
  }
  return operand.negated ? negation(*this, value) : value;
}

Instruction& Builder::append(Kind kind) {
  return kernel.code.emplace_back(Instruction{.kind = kind, .line = line});
}

Register Builder::compute(LaneFunction function, unsigned bits, Register a, Register b,
                          Register c) {
  kernel.code.push_back(
      {.a = a, .b = b, .c = c, .data = {temporary(bits)}, .line = line, .function = function});
  return kernel.code.back().data[0];
}

void Builder::assign(Register to, Register value) {
  const bool is_fresh = used_temporaries_ > 0 && !kernel.code.empty() &&
                        value.row == temporaries_[used_temporaries_ - 1].row &&
                        value.row == kernel.code.back().data[0].row;
  if (to.wide() && !value.wide()) {
    each(*this, [](uint32_t x) { return uint64_t{x}; }, value);
  } else if (!to.wide() && value.wide()) {
    each(*this, [](uint64_t x) { return static_cast<uint32_t>(x); }, value);
  } else if (!is_fresh && to.wide()) {
    each(*this, [](uint64_t x) { return x; }, value);
  } else if (!is_fresh) {
    each(*this, [](uint32_t x) { return x; }, value);
  }
  kernel.code.back().data[0] = to;
}

void Builder::require_target(int least) const {
  if (target_ < least) refuse(kInvalidPtx, "it needs sm_{}", least);
}

void Builder::label(std::string_view name) {
  // Every block ends in a jump, which is where the paths of a split warp meet.
  append(Kind::kJump);
  kernel.code.back().offset = static_cast<int64_t>(kernel.code.size());
  if (!labels_.emplace(name, kernel.code.size()).second) refuse(kInvalidPtx, "a second {}", name);
}

void Builder::branch_targets(std::string_view name, std::vector<std::string_view> labels) {
  tables_[name] = std::move(labels);
}

void Builder::jump(std::string_view label, std::optional<Register> condition) {
  jumps_.emplace_back(kernel.code.size(), label);
  append(condition ? Kind::kBranch : Kind::kJump).a = condition.value_or(Register{});
}

void Builder::add(Statement& statement, const std::optional<Operand>& guard) {
  used_temporaries_ = 0;
  const size_t first = kernel.code.size();
  if (statement.opcode == "bra") {
    statement.take("uni");
    statement.expect(1);
    jump(statement.operands[0].name,
         guard ? std::optional(source(*guard, kPredicate)) : std::nullopt);
  } else if (guard) {
    const Register skips = negation(*this, source(*guard, kPredicate));
    const size_t branch = kernel.code.size();
    append(Kind::kBranch).a = skips;
    decode(statement);
    append(Kind::kJump);
    kernel.code[branch].offset = kernel.code.back().offset =
        static_cast<int64_t>(kernel.code.size());
  } else {
    decode(statement);
  }
  if (!statement.modifiers.empty()) unknown_instruction();
  kernel.code.at(first).is_first = true;
}

void Builder::decode(Statement& statement) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "ld" || opcode == "ldu" || opcode == "st") return access(statement);
  if (opcode == "cvta") return convert_address(statement);
  if (opcode == "shfl" || opcode == "vote") return across_lanes(statement);
  if (opcode == "bar" || opcode == "barrier") return barrier(statement);
  if (opcode == "ret" || opcode == "exit" || opcode == "trap") {
    statement.take("uni");
    append(opcode == "trap" ? Kind::kTrap : Kind::kExit);
  } else if (opcode == "brx" && statement.take("idx")) {
    statement.take("uni");
    statement.expect(2);
    const Register index = source(statement.operands[0], kWord);
    uint32_t place = 0;
    for (const std::string_view label : tables_[statement.operands[1].name]) {
      jump(label,
           each(*this, [](uint32_t x, uint32_t y) { return x == y; }, index, constant(place++)));
    }
    append(Kind::kTrap);
  } else {
    decode_arithmetic(*this, statement);
  }
}

void Builder::access(Statement& statement) {
  const bool is_store = statement.opcode == "st";
  statement.expect(2);
  statement.take_any({"volatile", "weak"});
  statement.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  if (!is_store) statement.take("nc");
  const Space space = take_space(statement);
  const uint8_t count = statement.take("v2") ? 2 : statement.take("v4") ? 4 : 1;
  const Type type = statement.take_type();
  if (type.bits < 8) unknown_instruction();
  if (count * type.bits > 128) require_target(100);
  Instruction step{.kind = is_store ? Kind::kStore : Kind::kLoad,
                   .space = space,
                   .width = static_cast<uint8_t>(type.bits / 8),
                   .count = count,
                   .is_signed = type.is_signed(),
                   .line = line};

  const Operand& place = statement.operands[is_store ? 0 : 1];
  if (!place.is_address) refuse(kInvalidPtx, "an address needs brackets");
  const auto symbol = find(place.name);
  const bool is_variable = symbol && symbol->space != Space::kGeneric;
  const bool may_be_short = space > Space::kGlobal && !is_variable;
  step.a = source({.name = place.name}, may_be_short ? kWord : kAddress, true);
  step.offset = place.offset;
  if (is_variable && space == Space::kGeneric) step.space = symbol->space;
  if (is_variable && step.space != symbol->space) refuse(kInvalidPtx, "it is in another space");

  const Operand& data = statement.operands[is_store ? 1 : 0];
  if (std::max<size_t>(data.elements.size(), 1) != count) {
    refuse(kInvalidPtx, "it takes {} elements", count);
  }
  for (unsigned i = 0; i < count; ++i) {
    const Operand& element = data.elements.empty() ? data : data.elements[i];
    step.data[i] = is_store ? source(element, type, true) : destination(element, type, true);
  }
  kernel.code.push_back(step);
}

void Builder::convert_address(Statement& statement) {
  statement.expect(2);
  const bool to_space = statement.take("to");
  const Space space = take_space(statement);
  if (space == Space::kGeneric || !statement.take("u64")) unknown_instruction();
  const Register address = source(statement.operands[1], kAddress);
  const Register shift = constant(to_space ? -window(space) : window(space), 64);
  assign(destination(statement.operands[0], kAddress),
         each(*this, [](uint64_t x, uint64_t y) { return x + y; }, address, shift));
}

void Builder::barrier(Statement& statement) {
  statement.expect(1);
  const bool of_warp = statement.take("warp");
  statement.take("cta");
  statement.take("aligned");
  if (!statement.take("sync")) unknown_instruction();
  if (of_warp) {
    const Register members = source(statement.operands[0], kWord);
    append(Kind::kWarpSync).c = members;
    return;
  }
  if (statement.operands[0].name != "0") unknown_instruction();
  append(Kind::kBarrier);
  kernel.has_barrier = true;
}

void Builder::across_lanes(Statement& statement) {
  if (!statement.take("sync")) unknown_instruction();
  const std::vector<Operand>& operands = statement.operands;
  const auto exchange = [&](Kind kind, Register a, Register b = {}) {
    const Register members = source(operands.back(), kWord);
    kernel.code.push_back(
        {.kind = kind, .a = a, .b = b, .c = members, .data = {temporary(32)}, .line = line});
    return kernel.code.back().data[0];
  };

  if (statement.opcode == "vote") {
    statement.expect(3);
    const std::string_view mode = statement.take_any({"ballot", "any", "all"});
    if (mode.empty() || !statement.take(mode == "ballot" ? "b32" : "pred")) unknown_instruction();
    const Register vote = source(operands[1], kPredicate);
    Register result = exchange(Kind::kBallot, mode == "all" ? negation(*this, vote) : vote);
    if (mode != "ballot") result = negation(*this, result);
    if (mode == "any") result = negation(*this, result);
    return assign(destination(operands[0], mode == "ballot" ? kWord : kPredicate), result);
  }

  statement.expect(5);
  const std::string_view mode = statement.take_any({"up", "down", "bfly", "idx"});
  if (mode.empty() || !statement.take("b32")) unknown_instruction();
  const Register lane{kLaneIndex, 32};
  const Register b = source(operands[2], kWord), c = source(operands[3], kWord);
  // The lane to read, or -1 if that lies outside the segment, which bits 8 to 12 of c mask.
  const auto from = [&]<class Pick>(Pick /*pick*/) {
    const auto choose = [](int own, int by, int shape) {
      const int segment = shape >> 8 & 31;
      return Pick{}(own, by & 31, segment, (own & segment) | (shape & 31 & ~segment));
    };
    return each(*this, choose, lane, b, c);
  };
  const Register wanted =
      mode == "up" ? from([](int l, int by, int, int end) { return l - by >= end ? l - by : -1; })
      : mode == "down"
          ? from([](int l, int by, int, int end) { return l + by <= end ? l + by : -1; })
      : mode == "bfly"
          ? from([](int l, int by, int, int end) { return (l ^ by) <= end ? l ^ by : -1; })
          : from([](int l, int by, int segment, int end) {
              const int other = (l & segment) | (by & ~segment);
              return other <= end ? other : -1;
            });
  assign(destination(operands[0], kWord),
         exchange(Kind::kShuffle, source(operands[1], kWord), wanted));
  if (!operands[0].second.empty()) {
    assign(destination({.name = operands[0].second}, kPredicate),
           each(*this, [](int other) { return other >= 0; }, wanted));
  }
}

Kernel Builder::finish() {
  append(Kind::kExit);
  for (const auto& [at, label] : jumps_) {
    const auto found = labels_.find(label);
    if (found == labels_.end()) refuse(kInvalidPtx, "there is no label {}", label);
    kernel.code[at].offset = static_cast<int64_t>(found->second);
  }
  if (!dynamic_addresses_.empty()) kernel.shared_bytes = (kernel.shared_bytes + 15) / 16 * 16;
  for (const size_t at : dynamic_addresses_) kernel.constants[at].value += kernel.shared_bytes;
  kernel.ranks = Ranking(kernel.code).ranks;
  return std::move(kernel);
}

}  // namespace standin::ptx
