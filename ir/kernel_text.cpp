// Kernels in words, for `hotfuse explain`, cache listings and error messages.
#include <fmt/format.h>

#include <algorithm>

#include "ir/kernel.hpp"

namespace hotfuse::ir {
namespace {

std::string_view sink_name(const Sink& sink) {
  if (sink.kind == Sink::Kind::Contract) return "matmul";
  if (sink.kind == Sink::Kind::Store) return "map";
  if (sink.kind == Sink::Kind::Scatter) return info(Op::Scatter).name;
  for (const Op op : {Op::ReduceProd, Op::ReduceMax, Op::ReduceMin}) {
    if (combiner(op) == sink.combiner) return info(op).name;
  }
  return info(Op::ReduceSum).name;
}

std::string format_word(Word word) {
  return word.is_argument ? fmt::format("a{}", word.value) : fmt::format("{}", word.value);
}

std::string format_offset(const Affine& affine) {
  std::vector<std::string> terms;
  for (std::size_t axis = 0; axis < affine.strides.size(); ++axis) {
    const Word stride = affine.strides[axis];
    if (stride.is(0)) continue;
    terms.push_back(stride.is(1) ? fmt::format("i{}", axis)
                                 : fmt::format("i{}*{}", axis, format_word(stride)));
  }
  for (std::size_t depth = 0; depth < affine.rounds.size(); ++depth) {
    if (affine.rounds[depth].is(0)) continue;
    terms.push_back(fmt::format("round{}*{}", depth, format_word(affine.rounds[depth])));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

std::string format_index(const Affine& affine) {
  return format_word(affine.base) + " + " + format_offset(affine);
}

std::string format_access(const Access& access) {
  std::string offset = format_offset(access.address);
  if (const auto& choice = access.choice) {
    offset +=
        fmt::format(" + row*{}, row < {}", format_word(choice->stride), format_word(choice->count));
  }
  return fmt::format("{} {}[{}]",
                     access.space == Space::Tensor    ? "tensor"
                     : access.space == Space::Scratch ? "scratch"
                                                      : "replica",
                     format_word(access.address.base), offset);
}

std::string format_port(const Stage& stage, const Port& port) {
  std::vector<std::string> guards;
  for (const std::uint32_t number : port.guards) {
    const Guard& guard = stage.guards[number];
    guards.push_back(
        fmt::format("0 <= {} < {}", format_index(guard.index), format_word(guard.extent)));
  }
  std::string condition = fmt::format("{}", fmt::join(guards, " and "));
  switch (port.kind) {
    case Port::Kind::Load:
      return format_access(port.access) + (guards.empty() ? "" : " if " + condition);
    case Port::Kind::Scalar:
    case Port::Kind::Passed:
      return format_word(port.access.address.base);
    case Port::Kind::Index:
      return format_index(port.access.address);
    default:
      return condition;
  }
}

std::string format_instruction(const Stage& stage, const Instruction& instruction) {
  if (instruction.op == Op::Input) return format_port(stage, stage.ports[instruction.immediate]);
  if (instruction.op == Op::Constant) return format_bits(instruction.dtype, instruction.immediate);
  std::vector<std::size_t> operands;
  for (const ValueId operand : instruction.used()) operands.push_back(index(operand));
  return fmt::format("{}(v{})", info(instruction.op).name, fmt::join(operands, ", v"));
}

std::string format_steering(const Stage& stage) {
  if (stage.kind == Stage::Kind::Test) return "leave the loop unless scratch a1";
  return fmt::format(fmt::runtime(stage.kind == Stage::Kind::Enter
                                      ? "begin round{}, counting {}, for scratch a1 rounds"
                                      : "next round{}, counting {}"),
                     stage.depth, stage.is_reversed ? "down" : "up");
}

std::string format_axes(const TileProgram& program, const Stage& stage) {
  if (stage.steers()) return format_steering(stage);
  std::vector<std::string> axes;
  for (std::uint32_t i = 0; i < stage.axes.size(); ++i) {
    std::string text = fmt::format("i{} ", i);
    if (i < program.parallel_axes) {
      text += stage.is_replicated ? "unused" : i + 1 < program.parallel_axes ? "outer" : "tiled";
    } else {
      text += "< " + format_word(stage.axes[i].extent);
    }
    if (stage.axes[i].reduced) text += " reduced";
    if (i == stage.lane_axis) text += fmt::format(" in {} lanes", stage.lanes);
    if (i == stage.lane_axis && stage.unroll > 1) text += fmt::format(" x {}", stage.unroll);
    if (i == stage.jam_axis && stage.jam > 1) text += fmt::format(" by {}", stage.jam);
    if (i == stage.team_axis) text += fmt::format(" in {} teams", kBlockThreads / stage.lanes);
    axes.push_back(std::move(text));
  }
  if (stage.chains > 1) axes.push_back(fmt::format("in {} chains", stage.chains));
  if (stage.blocks != Blocks::None) axes.emplace_back("in blocks");
  if (stage.kind == Stage::Kind::Transpose) axes.emplace_back("transposed in registers");
  return fmt::format("{}", fmt::join(axes, ", "));
}

std::string format_stage(const Stage& stage) {
  std::string text;
  for (std::size_t i = 0; i < stage.body.instructions.size(); ++i) {
    const Instruction& instruction = stage.body.instructions[i];
    text += fmt::format("    v{}: {} = {}\n", i, name(instruction.dtype),
                        format_instruction(stage, instruction));
  }
  auto result = stage.body.results.begin();
  for (const Sink& sink : stage.sinks) {
    std::string value = fmt::format("v{}", index(*result++));
    if (sink.kind == Sink::Kind::Contract) {
      value = fmt::format("sum({} * v{})", value, index(*result++));
    } else if (sink.kind == Sink::Kind::Scatter) {
      value = fmt::format("{}{}, for row v{}", sink.combiner == Op::Select ? "" : "itself + ",
                          value, index(*result++));
    } else if (sink.kind == Sink::Kind::Reduce) {
      value = fmt::format("{}({})", sink_name(sink), value);
    }
    text += fmt::format("    {} = {}{}\n", format_access(sink.access), value,
                        sink.group_stride ? ", a partial for each group" : "");
  }
  return text;
}

}  // namespace

std::string kernel_name(const Kernel& kernel) {
  constexpr std::size_t kMostParts = 5;
  std::vector<std::string_view> parts;
  const auto mention = [&](std::string_view part) {
    if (parts.size() < kMostParts && std::ranges::find(parts, part) == parts.end()) {
      parts.push_back(part);
    }
  };
  std::vector<Op> ops;
  for (const TileProgram& program : kernel.programs) {
    for (const Stage& stage : program.stages) {
      if (stage.steers()) mention(info(Op::Loop).name);
      for (const Sink& sink : stage.sinks) mention(sink_name(sink));
      for (const Instruction& instruction : stage.body.instructions) {
        if (is_elementwise(instruction.op)) ops.push_back(instruction.op);
      }
    }
  }
  // The costly ops say the most about a kernel.
  std::ranges::sort(ops, {}, [](Op op) { return std::pair(-info(op).cost, op); });
  for (const Op op : ops) mention(info(op).name);
  return fmt::format("hf_{}", fmt::join(parts, "_"));
}

std::string format_kernel(const Kernel& kernel) {
  std::string text;
  for (std::size_t p = 0; p < kernel.programs.size(); ++p) {
    const TileProgram& program = kernel.programs[p];
    text += fmt::format("program {}{}\n", p,
                        program.step_words > 0 ? ", in the order of the record's steps" : "");
    for (std::size_t s = 0; s < program.stages.size(); ++s) {
      text += fmt::format("  stage {}: {}\n", s, format_axes(program, program.stages[s]));
      text += format_stage(program.stages[s]);
    }
  }
  return text;
}

}  // namespace hotfuse::ir
