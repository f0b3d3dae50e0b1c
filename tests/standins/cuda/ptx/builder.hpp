// Builds one kernel from parsed statements. A PTX instruction may become several steps that pass
// values in temporaries, which keeps the number of lane functions, and the build, small.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "standins/common/failure.hpp"
#include "standins/cuda/ptx/program.hpp"

namespace standin::ptx {

struct Type {
  enum Kind { kBits, kUnsigned, kSigned, kFloat, kBFloat, kPredicate };

  Kind kind = kBits;
  unsigned bits = 32;   ///< Of the whole.
  bool packed = false;  ///< Two halves, as in .f16x2.

  bool is_float() const { return kind == kFloat || kind == kBFloat; }
  bool is_signed() const { return kind == kSigned; }
};

constexpr Type kWord{}, kPredicate{Type::kPredicate, 1};

std::optional<Type> find_type(std::string_view name);
/// The bits of a literal, as an operand of that type.
uint64_t literal(std::string_view text, bool negative, Type type);

struct Operand {
  std::string_view name;  ///< A register, a symbol or a literal.
  bool negated = false;   ///< By - or !.
  bool is_address = false;
  int64_t offset = 0;
  std::vector<Operand> elements;  ///< Of {a, b}.
  std::string_view second;        ///< Of d|p.
};

/// Decoding takes the modifiers that it honours. One that is left over is an error.
struct Statement {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;

  bool take(std::string_view modifier);
  /// The first of these that is present, or "".
  std::string_view take_any(std::initializer_list<std::string_view> choices);
  Type take_type();
  /// Refuses any other number of operands.
  void expect(size_t count) const;
};

[[noreturn]] void unknown_instruction();

/// A variable, a parameter, a register or a range of registers.
struct Symbol {
  Space space = Space::kGeneric;  ///< kGeneric for registers.
  uint64_t address = 0;
  bool is_dynamic = false;  ///< Shared memory whose size the launch gives.
  Register first;
  uint32_t count = 0;  ///< Of name<count>.
};

/// By name, and by whether that is the stem of a range.
using Scope = std::map<std::pair<std::string_view, bool>, Symbol>;

class Builder {
 public:
  /// `start` holds what the module has declared so far.
  Builder(Kernel start, const Scope& module, int target)
      : kernel(std::move(start)), scopes{module}, target_(target) {}

  void declare_registers(std::string_view name, Type type, uint32_t count);
  void label(std::string_view name);
  void branch_targets(std::string_view name, std::vector<std::string_view> labels);
  void add(Statement& statement, const std::optional<Operand>& guard);
  Kernel finish();

  /// Loads, stores and conversions may keep a narrow type in a wider register.
  Register source(const Operand& operand, Type type, bool may_be_wider = false);
  Register destination(const Operand& operand, Type type, bool may_be_wider = false);
  Register constant(uint64_t value, unsigned bits = 32);
  /// The result is a temporary, which lasts until the next statement.
  Register compute(LaneFunction function, unsigned bits, Register a = {}, Register b = {},
                   Register c = {});
  void assign(Register to, Register value);
  void require_target(int least) const;

  Kernel kernel;
  std::vector<Scope> scopes;
  uint32_t line = 0;

 private:
  Register allocate(unsigned bits, uint32_t count = 1);
  Register temporary(unsigned bits);
  Instruction& append(Instruction::Kind kind);
  std::optional<Symbol> find(std::string_view name) const;
  Register address_of(const Symbol& symbol, int64_t offset, unsigned bits);
  void jump(std::string_view label, std::optional<Register> condition);
  void decode(Statement& statement);
  void access(Statement& statement);
  void convert_address(Statement& statement);
  void across_lanes(Statement& statement);
  void barrier(Statement& statement);

  int target_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;
  std::vector<Register> temporaries_;
  size_t used_temporaries_ = 0;
  std::unordered_map<std::string_view, size_t> labels_;
  std::unordered_map<std::string_view, std::vector<std::string_view>> tables_;
  std::vector<std::pair<size_t, std::string_view>> jumps_;
  std::vector<size_t> dynamic_addresses_;  ///< Into Kernel::constants.
};

/// Decodes an instruction that only computes, or refuses it.
void decode_arithmetic(Builder& builder, Statement& statement);

}  // namespace standin::ptx
