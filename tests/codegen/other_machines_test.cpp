// Whole graphs, planned and compiled for machines other than this one. AArch64 code is run under
// qemu and compared with the scalar reference. GPU code is checked by tools, and not run.

#include <cstdlib>
#include <cstring>
#include <limits>
#include <set>

#include "../support/full_run.hpp"
#include "catalogue.hpp"
#include "codegen/lower.hpp"
#include "emitted.hpp"
#include "ir/kernel_pause.hpp"
#include "ir/pipeline.hpp"
#include "reference/random_graph.hpp"
#include "tools.hpp"

namespace hotfuse::codegen {
namespace {

using reference::Values;
using Layouts = std::vector<ir::InputLayout>;

using harness::is_full_run;

ir::Plan plan_for(const Target& target, const ir::Graph& graph, const Layouts& layouts) {
  ir::Machine machine = target.machine;
  machine.has_blas = false;
  return ir::make_plan(graph, layouts, machine);
}

Code code_for(const Target& target, const ir::Kernel& kernel) {
  return compile_with_llvm(target, target.arithmetic, Output::Code, [&](Emitter& emitter) {
    lower(kernel, target.machine, target.arithmetic, emitter);
  });
}

/// The memory of an emulated process, by its addresses there.
class Image {
 public:
  std::int64_t allocate(std::size_t size, std::size_t alignment = ir::kAlignment) {
    const std::size_t offset = (bytes_.size() + alignment - 1) / alignment * alignment;
    bytes_.resize(offset + size, '\xcd');
    return kAArch64ImageAddress + static_cast<std::int64_t>(offset);
  }
  char* at(std::int64_t address) { return &bytes_[address - kAArch64ImageAddress]; }

  template <class Items>
  std::int64_t add(const Items& items, std::size_t alignment = ir::kAlignment) {
    const std::size_t size = items.size() * sizeof items[0];
    const std::int64_t address = allocate(size, alignment);
    std::copy_n(reinterpret_cast<const char*>(items.data()), size, at(address));
    return address;
  }

  void run() { bytes_ = run_on_aarch64(bytes_); }

 private:
  std::string bytes_;
};

/// The offset of each element, in bytes and in row-major order.
std::vector<std::int64_t> offsets_of(const ir::Node& node, const ir::InputLayout& layout) {
  const auto size = static_cast<std::int64_t>(itemsize(node.dtype));
  std::vector<std::int64_t> offsets;
  reference::each_offset(node.shape,
                         layout.strides.empty() ? ir::dense_strides(node.shape) : layout.strides, 0,
                         [&](std::int64_t at) { offsets.push_back(at * size); });
  return offsets;
}

std::int64_t add_input(Image& image, const ir::Node& node, const ir::InputLayout& layout,
                       const Values& values) {
  const std::vector<std::int64_t> offsets = offsets_of(node, layout);
  if (offsets.empty()) return image.allocate(0);
  const auto [low, high] = std::ranges::minmax(offsets);
  const std::int64_t origin = image.allocate(high - low + itemsize(node.dtype)) - low;
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    std::memcpy(image.at(origin + offsets[i]), &values[i], itemsize(node.dtype));
  }
  return origin;
}

/// Scratch, after a Pause that lets a group run from its beginning to its end.
std::int64_t add_scratch(Image& image, const ir::Plan& plan) {
  image.add(std::array{ir::Pause{.steps = std::numeric_limits<std::int64_t>::max()}});
  return image.allocate(plan.scratch_bytes);
}

/// Writes the runner's list, with one call for all the groups of each record. A kernel that can
/// pause takes one group at a time.
void list_calls(Image& image, const ir::Plan& plan, std::int64_t words) {
  const std::int64_t scratch = add_scratch(image, plan);
  constexpr std::size_t kPage = 4096;
  std::vector<std::int64_t> entries;
  for (const ir::Kernel& kernel : plan.kernels) {
    const Code code = code_for(find_target("aarch64"), kernel);
    entries.push_back(image.add(code.bytes, kPage) + code.entry);
  }
  std::vector<std::int64_t> calls;
  for (const ir::Launch& each : plan.launches) {
    const auto& launch = std::get<ir::KernelLaunch>(each);
    const auto start = [&](std::size_t i) { return launch.first_word + (i * launch.record_words); };
    const auto first_group = [&](std::size_t i) {
      return i == launch.records ? launch.groups : plan.words[start(i) + ir::kFirstGroupWord];
    };
    for (std::size_t i = 0; i < launch.records; ++i) {
      const std::int64_t entry = entries[launch.kernel];
      const std::int64_t record = words + static_cast<std::int64_t>(8 * start(i));
      const std::int64_t groups = first_group(i + 1) - first_group(i);
      if (!ir::can_pause(plan.kernels[launch.kernel])) {
        calls.insert(calls.end(), {entry, record, 0, groups, scratch});
        continue;
      }
      for (std::int64_t group = 0; group < groups; ++group) {
        calls.insert(calls.end(), {entry, record, group, group + 1, add_scratch(image, plan)});
      }
    }
  }
  calls.push_back(0);
  const std::int64_t list = image.add(calls);
  std::memcpy(image.at(kAArch64ImageAddress), &list, sizeof list);
}

std::vector<Values> emulate(const ir::Graph& graph, const std::vector<Values>& inputs,
                            const Layouts& layouts) {
  const ir::Plan plan = plan_for(find_target("aarch64"), graph, layouts);
  Image image;
  image.allocate(sizeof(std::int64_t));
  std::vector<std::int64_t> blocks;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    blocks.push_back(add_input(image, graph[graph.inputs()[i]], layouts[i], inputs[i]));
  }
  for (const std::int64_t size : plan.allocations) blocks.push_back(image.allocate(size));
  blocks.push_back(image.allocate(plan.arena_bytes));
  std::vector<std::int64_t> words = plan.words;
  for (const auto& [word, address] : plan.patches) {
    words[word] = blocks[address.block] + address.offset;
  }
  list_calls(image, plan, image.add(words));
  image.run();

  std::vector<Values> outputs;
  for (const std::uint32_t block : plan.outputs) {
    const ir::Node node = graph[graph.outputs()[outputs.size()]];
    const bool is_passed = block < inputs.size() && !layouts[block].donated;
    Values& values = outputs.emplace_back();
    for (const std::int64_t offset :
         offsets_of(node, is_passed ? layouts[block] : ir::InputLayout{})) {
      std::memcpy(&values.emplace_back(), image.at(blocks[block] + offset), itemsize(node.dtype));
    }
  }
  return outputs;
}

struct Catalogue : testing::TestWithParam<std::size_t> {
  const Example& example = catalogue()[GetParam()];
  const ir::Graph& graph = example.graph;
  Layouts dense = Layouts(graph.inputs().size());

  /// Each example goes to one chip of the family in turn, and in a full run to them all.
  void check_on(Family family) const {
    std::vector<std::string> chips = compilable_targets();
    std::erase_if(chips,
                  [&](const std::string& chip) { return find_target(chip).family != family; });
    if (!is_full_run()) chips = {chips[GetParam() % chips.size()]};
    for (const std::string& chip : chips) {
      const Target& target = find_target(chip);
      const ir::Plan plan = plan_for(target, graph, dense);
      EXPECT_FALSE(plan.kernels.empty());
      for (const ir::Kernel& kernel : plan.kernels) {
        EXPECT_EQ(gpu_code_faults(target, code_for(target, kernel).bytes), "")
            << ir::kernel_name(kernel) << " for " << chip;
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Catalogue, testing::Range<std::size_t>(0, catalogue().size()),
                         [](const auto& info) { return catalogue()[info.param].name; });

TEST_P(Catalogue, PtxasAcceptsItsPtx) { check_on(Family::Nvidia); }

TEST_P(Catalogue, ItsAmdCodeDisassemblesWithNoUndefinedSymbol) { check_on(Family::Amd); }

TEST_P(Catalogue, ItsAArch64CodeAgreesWithTheReference) {
  EXPECT_EQ(differences(example, emulate(graph, inputs_for(example), dense)), "");
}

TEST(TheCatalogue, HoldsEveryKindOfKernel) {
  for (const char* name : {"aarch64", "sm_90", "gfx906"}) {
    std::set<std::string_view> kinds;
    const auto note = [&](bool is_so, std::string_view kind) {
      if (is_so) kinds.insert(kind);
    };
    for (const Example& example : catalogue()) {
      const Layouts dense(example.graph.inputs().size());
      for (const ir::Kernel& kernel : plan_for(find_target(name), example.graph, dense).kernels) {
        note(kernel.programs.size() > 1, "several programs");
        for (const ir::TileProgram& program : kernel.programs) {
          note(program.stages.size() > 1, "several stages");
          for (const ir::Stage& stage : program.stages) {
            note(!stage.guards.empty(), "guards");
            note(stage.blocks != ir::Blocks::None, "blocked sum");
            for (const ir::Sink& sink : stage.sinks) {
              const bool along_lanes = stage.axes[stage.lane_axis].reduced;
              note(sink.kind == ir::Sink::Kind::Store, "map");
              note(sink.kind == ir::Sink::Kind::Reduce, along_lanes ? "rows" : "columns");
              note(sink.kind == ir::Sink::Kind::Contract, "contraction");
              note(sink.group_stride.has_value(), "partials");
              note(sink.access.space == ir::Space::Scratch, "scratch");
            }
          }
        }
      }
    }
    EXPECT_EQ(kinds, (std::set<std::string_view>{"several programs", "several stages", "guards",
                                                 "blocked sum", "map", "rows", "columns",
                                                 "contraction", "partials", "scratch"}))
        << name;
  }
}

TEST(RandomGraphs, AgreeWithTheReferenceOnAArch64) {
  for (std::uint64_t seed = 0; seed < (is_full_run() ? 2000 : 60) && !HasFailure(); ++seed) {
    const reference::Case test = reference::random_case(seed);
    const std::vector<Values> outputs = emulate(test.graph, test.inputs, test.layouts);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = test.graph[test.graph.outputs()[i]].dtype;
      EXPECT_EQ(reference::difference(dtype, outputs[i], test.outputs[i]), "")
          << "output " << i << " of seed " << seed << "\n"
          << reference::describe(test);
    }
  }
}

TEST(RandomGraphs, GiveGpuCodeThatTheToolsAccept) {
  const std::vector<std::string> chips = compilable_targets(is_gpu);
  for (std::uint64_t seed = 0; seed < (is_full_run() ? 500 : chips.size()) && !HasFailure();
       ++seed) {
    const reference::Case test = reference::random_case(seed);
    const Target& target = find_target(chips[seed % chips.size()]);
    for (const ir::Kernel& kernel : plan_for(target, test.graph, test.layouts).kernels) {
      EXPECT_EQ(gpu_code_faults(target, code_for(target, kernel).bytes), "")
          << "seed " << seed << " for " << target.name;
    }
  }
}

}  // namespace
}  // namespace hotfuse::codegen
