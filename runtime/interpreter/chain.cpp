#include "runtime/interpreter/chain.hpp"

#include <algorithm>

namespace hotfuse::runtime::interpreter {
namespace {

/// Bounds the stack, where a link's call of the next is not a jump, and the registers held.
constexpr std::size_t kMostSteps = 64;

bool can_link(const Step& step) {
  return step.kind == Step::Kind::Map && loops().link(step.op, step.from, 0) != nullptr;
}

}  // namespace

std::vector<Chain> find_chains(std::span<Step> steps) {
  std::vector<Chain> chains;
  std::size_t rare_end = 0;
  for (std::size_t first = 0; first < steps.size();) {
    if (steps[first].kind == Step::Kind::Rare) rare_end = first + 1 + steps[first].number;
    std::size_t end = first + 1;
    while (can_link(steps[first]) && end < std::min(steps.size(), first + kMostSteps) &&
           end != rare_end && can_link(steps[end]) && steps[end].bytes == steps[first].bytes) {
      ++end;
    }
    if (end - first > 1) {
      chains.push_back({.steps = end - first});
      steps[first].chain = static_cast<std::uint32_t>(chains.size());
    }
    first = end;
  }
  return chains;
}

void link_chain(Chain& chain, std::span<const Step> steps,
                const std::function<bool(std::uint32_t)>& is_used_later) {
  const Loops& all = loops();
  // Values are numbered in the order of their steps.
  const std::uint32_t own = steps[0].result;
  std::vector<bool> is_read(chain.steps);
  const auto from_memory = [&](std::uint32_t value) {
    if (value >= own) {
      is_read[value - own] = true;
    } else {
      chain.inputs.push_back(value);
    }
    return value;
  };
  std::vector<Link> links;
  std::vector<std::size_t> ends;  // Of each step's links.
  for (std::size_t i = 0; i < chain.steps; ++i) {
    const Step& step = steps[i];
    std::vector<std::uint32_t> operands(step.operands.begin(), step.operands.begin() + step.arity);
    auto slice = i == 0 ? operands.end() : std::ranges::find(operands, steps[i - 1].result);
    if (slice == operands.end()) {
      slice = operands.begin();
      links.push_back({all.take(), from_memory(*slice)});
    }
    Link link{all.link(step.op, step.from, static_cast<unsigned>(slice - operands.begin()))};
    operands.erase(slice);
    if (!operands.empty()) link.first = from_memory(operands[0]);
    if (operands.size() > 1) link.second = from_memory(operands[1]);
    links.push_back(link);
    ends.push_back(links.size());
  }
  for (std::size_t i = 0, next = 0; i < chain.steps; ++i) {
    while (next < ends[i]) chain.links.push_back(links[next++]);
    if (!is_read[i] && !is_used_later(steps[i].result)) continue;
    chain.links.push_back({all.keep(), steps[i].place});
    chain.kept.push_back(static_cast<std::uint32_t>(i));
  }
  chain.links.push_back({all.end()});
}

}  // namespace hotfuse::runtime::interpreter
