// What holds of expanded programs as a whole.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <functional>

#include "harness.hpp"
#include "support/error.hpp"

namespace hotfuse::ir {
namespace {

Bits bits(float value) { return std::bit_cast<std::uint32_t>(value); }

/// The list in expand.hpp.
bool is_listed(Op op, DType operand, DType result, const Arithmetic& target) {
  if (is_half(operand) || is_half(result)) {
    const DType other = operand == DType::Float16 ? result : operand;
    return target.has_float16 && ((op == Op::Cast && other == DType::Float32) ||
                                  (op == Op::Bitcast && other == DType::UInt16));
  }
  const auto among = [op](std::initializer_list<Op> ops) {
    return std::ranges::count(ops, op) > 0;
  };
  if (among({Op::Less, Op::LessEqual})) return operand != DType::Bool;
  if (among({Op::Abs, Op::CopySign})) return is_float(operand);
  if (among({Op::Max, Op::Min})) return is_integer(operand);
  if (among({Op::Floor, Op::Ceil, Op::Trunc, Op::Round})) return target.has_rounding;
  if (op == Op::Fma) return target.has_fma;
  if (op == Op::Cast) return result != DType::Bool;
  return among({Op::Input,     Op::Constant, Op::Bitcast, Op::Neg,      Op::Not,
                Op::And,       Op::Or,       Op::Xor,     Op::Add,      Op::Sub,
                Op::Mul,       Op::Div,      Op::Sqrt,    Op::TruncDiv, Op::TruncRemainder,
                Op::Equal,     Op::NotEqual, Op::Select,  Op::Rare,     Op::ShiftLeft,
                Op::ShiftRight});
}

/// Calls `check` with a program for each elementwise op, dtype and stated result.
void for_each_program(const std::function<void(const ScalarProgram&)>& check) {
  for (int i = 0; i < kOpCount; ++i) {
    const auto op = static_cast<Op>(i);
    for (const DType dtype : all_dtypes()) {
      if (!is_elementwise(op) || !accepts(op, dtype)) continue;
      const bool stated = info(op).yields == Yields::Stated;
      for (const DType result : stated ? all_dtypes() : std::vector{dtype}) {
        if (op == Op::Bitcast && (itemsize(result) != itemsize(dtype) || result == DType::Bool)) {
          continue;
        }
        SCOPED_TRACE(fmt::format("{} of {} to {}", info(op).name, name(dtype), name(result)));
        check(one_op(op, dtype, result));
      }
    }
  }
}

/// The value of each instruction.
std::vector<Bits> trace(ScalarProgram program, std::span<const Bits> inputs) {
  program.results.clear();
  for (std::size_t i = 0; i < program.instructions.size(); ++i) {
    program.results.push_back(static_cast<ValueId>(i));
  }
  return evaluate(program, inputs);
}

/// The instructions that do work when no slow path is taken.
std::vector<Instruction> fast_path(const ScalarProgram& program) {
  std::vector<bool> live(program.instructions.size());
  for (const ValueId result : program.results) live[index(result)] = true;
  std::vector<Instruction> path;
  for (std::size_t i = live.size(); i-- > 0;) {
    const Instruction& instruction = program.instructions[i];
    if (!live[i] || instruction.used().empty()) continue;
    if (instruction.op != Op::Bitcast) path.push_back(instruction);
    for (std::size_t k = 0; k < instruction.used().size(); ++k) {
      if (instruction.op != Op::Rare || k != 1) live[index(instruction.operands.at(k))] = true;
    }
  }
  return path;
}

TEST(Expand, OnlyTheTargetsMachineOpsRemain) {
  for_each_program([](const ScalarProgram& source) {
    for (int flags = 0; flags < 8; ++flags) {
      const Arithmetic target{(flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0, true};
      const ScalarProgram program = expand(source, target);
      for (const Instruction& instruction : program.instructions) {
        const auto used = instruction.used();
        const DType operand = used.empty() ? instruction.dtype : program[used.back()].dtype;
        ASSERT_TRUE(is_listed(instruction.op, operand, instruction.dtype, target))
            << info(instruction.op).name << " of " << name(operand) << ", flags " << flags;
      }
      const DType result = source[source.results[0]].dtype;
      ASSERT_EQ(program[program.results[0]].dtype, is_half(result) ? DType::UInt16 : result);
    }
  });
}

/// Whether an instruction's operands are ones that its machine op takes.
bool is_defined(const ScalarProgram& program, const Instruction& instruction,
                std::span<const Bits> values) {
  if (instruction.used().empty()) return true;
  const DType operand = program[instruction.operands[0]].dtype;
  const Bits a = values[index(instruction.operands[0])];
  const Bits b = values[index(instruction.operands[1])];
  const int width = 8 * static_cast<int>(itemsize(instruction.dtype));
  if (instruction.op == Op::ShiftLeft || instruction.op == Op::ShiftRight) return b < Bits(width);
  if (instruction.op == Op::TruncDiv) {
    const bool overflows = a == Bits{1} << (width - 1) && bits_to_int(operand, b) == -1;
    return b != 0 && !(is_signed(operand) && overflows);
  }
  if (instruction.op != Op::Cast || !is_float(operand) || is_float(instruction.dtype)) return true;
  const double value = std::trunc(bits_to_double(operand, a));
  const double end = std::ldexp(1.0, is_signed(instruction.dtype) ? width - 1 : width);
  return value < end && value >= (is_signed(instruction.dtype) ? -end : 0);
}

// evaluate forgives such operands, but a back end may trap on them or compute nonsense.
TEST(Expand, NoMachineOpGetsAnOperandThatItDoesNotTake) {
  for_each_program([](const ScalarProgram& source) {
    const Op op = source.instructions.back().op;
    if (op == Op::TruncDiv || op == Op::TruncRemainder || info(op).arity == 3) return;
    const DType dtype = source.instructions.front().dtype;
    std::vector<Bits> operands{bits_from_int(dtype, -1)};
    for (const double x : {0.0, 64.0, 0x1p31, 0x1p63, 0x1p64, 1e38, -1e300, std::nan("")}) {
      operands.push_back(bits_from_double(dtype, x));
    }
    const ScalarProgram program = expand(source, kBaseline);
    for (const Bits a : operands) {
      for (const Bits b : info(op).arity == 2 ? operands : std::vector<Bits>{0}) {
        const std::vector<Bits> values = trace(program, std::array{a, b});
        for (const Instruction& instruction : program.instructions) {
          ASSERT_TRUE(is_defined(program, instruction, values)) << info(instruction.op).name;
        }
      }
    }
  });
}

TEST(Expand, HotFunctionsStayShortAndInTheirOwnWidth) {
  struct Budget {
    Op op;
    std::size_t float32;
    std::size_t float64;
  };
  // A comparison and a select count as two, and a negation as one, though x86 merges most.
  for (const auto [op, float32, float64] :
       {Budget{Op::Exp, 18, 24}, Budget{Op::Tanh, 18, 22}, Budget{Op::Log, 21, 26},
        Budget{Op::Log1p, 25, 30}, Budget{Op::Erf, 25, 46}}) {
    const auto path = fast_path(expand(one_op(op, DType::Float32), {}));
    EXPECT_LE(path.size(), float32) << info(op).name;
    EXPECT_LE(fast_path(expand(one_op(op, DType::Float64), {})).size(), float64) << info(op).name;
    for (const Instruction& instruction : path) EXPECT_LE(itemsize(instruction.dtype), 4U);
  }
}

TEST(Expand, OrdinaryArgumentsMakeNoSubnormalOnTheWay) {
  for (const Op op : {Op::Exp, Op::Expm1, Op::Tanh, Op::Erf, Op::Log1p}) {
    for (const Arithmetic& target : kTargets) {
      const ScalarProgram program = expand(one_op(op, DType::Float32), target);
      std::vector<float> arguments{0, 1e-10F, 1e30F, -1e30F, -INFINITY, 0.5, 20, -20, -80};
      for (int i = 0; i < 200; ++i) arguments.push_back(-105 - (0.5F * static_cast<float>(i)));
      if (op == Op::Log1p) arguments = {0, 1e-30F, 1e-20F, 0.5, 1e30F};
      for (const float x : arguments) {
        const std::vector<Bits> values = trace(program, std::array{bits(x)});
        for (std::size_t i = 0; i < values.size(); ++i) {
          if (program.instructions[i].dtype != DType::Float32) continue;
          const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(values[i]));
          ASSERT_NE(std::fpclassify(value), FP_SUBNORMAL) << info(op).name << " of " << x;
        }
      }
    }
  }
}

TEST(Expand, CopyingAHalfTakesNoInstruction) {
  ScalarBuilder builder;
  const std::array results{builder.input(DType::BFloat16, 3), builder.input(DType::Float16, 1)};
  const ScalarProgram program = expand(builder.finish(results), kBaseline);
  EXPECT_EQ(program.instructions.size(), 2U);
  EXPECT_EQ(evaluate(program, std::array<Bits, 4>{0, 0x7c01, 0, 0xff81}),
            (std::vector<Bits>{0xff81, 0x7c01}));
}

TEST(Expand, HalvesRoundAfterEveryOp) {
  for (const auto& [dtype, large] : {std::pair{DType::Float16, 2048}, {DType::BFloat16, 256}}) {
    ScalarBuilder builder;
    const ValueId a = builder.input(dtype, 0);
    const ValueId sum = builder.apply(Op::Add, {a, builder.input(dtype, 1)});
    const ScalarProgram program = builder.finish(std::array{builder.apply(Op::Sub, {sum, a})});
    for (const Arithmetic& target : kTargets) {
      EXPECT_EQ(Expanded(program, target)(bits_from_int(dtype, large), bits_from_int(dtype, 1)),
                0U);
    }
  }
}

TEST(Expand, OnlyFastMathContractsAProduct) {
  // 4097^2 is one more than its nearest float32.
  constexpr float kRounded = 4097.0F * 4097.0F;
  const auto run = [](Op op, bool product_first, float addend, const Arithmetic& target) {
    ScalarBuilder builder;
    const ValueId x = builder.input(DType::Float32, 0);
    const ValueId y = builder.input(DType::Float32, 1);
    const ValueId product = builder.apply(Op::Mul, {x, x});
    const ValueId result =
        builder.apply(op, {product_first ? product : y, product_first ? y : product});
    return Expanded(builder.finish(std::array{result}), target)(bits(4097), bits(addend));
  };
  constexpr Arithmetic kFast{.fast_math = true};
  for (const bool first : {true, false}) {
    EXPECT_EQ(run(Op::Add, first, -kRounded, {}), bits(0));
    EXPECT_EQ(run(Op::Sub, first, kRounded, {}), bits(0));
    EXPECT_EQ(run(Op::Add, first, -kRounded, kFast), bits(1));
    EXPECT_EQ(run(Op::Sub, first, kRounded, kFast), bits(first ? 1 : -1));
  }
}

TEST(Expand, FmaIsFusedOnlyWhereTheTargetHasIt) {
  const ScalarProgram program = one_op(Op::Fma, DType::Float32);
  const Bits addend = bits(-4097.0F * 4097.0F);
  EXPECT_EQ(Expanded(program, {})(bits(4097), bits(4097), addend), bits(1));
  EXPECT_EQ(Expanded(program, kBaseline)(bits(4097), bits(4097), addend), bits(0));
}

TEST(Evaluate, ToleratesUndefinedOperandsOnTheUnselectedSide) {
  ScalarBuilder builder;
  const ValueId a = builder.input(DType::Int64, 0);
  const ValueId b = builder.input(DType::Int64, 1);
  ValueId garbage = builder.apply(Op::Cast, {builder.input(DType::Float32, 2)}, DType::Int64);
  for (const Op op : {Op::TruncDiv, Op::TruncRemainder, Op::ShiftLeft, Op::ShiftRight}) {
    garbage = builder.apply(Op::Add, {garbage, builder.apply(op, {a, b})});
  }
  const ValueId never = builder.constant(DType::Bool, 0);
  const ScalarProgram program =
      builder.finish(std::array{builder.apply(Op::Rare, {never, garbage, b})});
  for (const Bits divisor : {Bits{0}, ~Bits{0}}) {
    EXPECT_EQ(evaluate(program, std::array{Bits{1} << 63, divisor, bits(NAN)})[0], divisor);
  }
}

TEST(Evaluate, RefusesAnOpThatWasNotExpandedAndAMissingInput) {
  EXPECT_THROW(evaluate(one_op(Op::Exp, DType::Float32), std::array{bits(1)}), Error);
  EXPECT_THROW(evaluate(one_op(Op::Add, DType::Float32), std::array{bits(1)}), Error);
}

TEST(Fold, NeitherFollowsNorChangesTheHostsFloatingPointMode) {
  const std::array operands{bits(1), bits(1e-10F)};
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const Bits sum = fold(Op::Add, DType::Float32, operands, DType::Float32);
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, bits(1));
  EXPECT_EQ(raised, 0);
  EXPECT_EQ(mode, FE_UPWARD);
}

}  // namespace
}  // namespace hotfuse::ir
