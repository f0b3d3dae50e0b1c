#include "runtime/code/kernel_note.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "hotfuse/options.hpp"

namespace hotfuse::runtime {
namespace {

using Facet = KernelNote::Facet;
using timeline::Reason;

constexpr char kBetweenFacets = '\t';
constexpr char kBetweenItems = ';';
constexpr char kBeforeHash = '#';

std::string short_hash(std::string_view bytes) { return fmt::format("{:x}", digest(bytes).low); }

/// The first few distinct items of a list, and a hash of it all.
class Listing {
 public:
  void add(const std::string& item) {
    constexpr std::size_t kShown = 8;
    all_.append(item).push_back(kBetweenItems);
    if (shown_.size() < kShown && std::ranges::count(shown_, item) == 0) shown_.push_back(item);
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("{}{}{}", fmt::join(shown_, std::string_view(&kBetweenItems, 1)),
                       kBeforeHash, short_hash(all_));
  }

 private:
  std::vector<std::string> shown_;
  std::string all_;
};

std::vector<std::string_view> split(std::string_view text, char mark) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(mark, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

/// The ops and the axes that they work along, which a new shape or dtype leaves as they are.
void append_structure(const ir::Graph& graph, std::string& bytes) {
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const ir::Node node = graph[static_cast<ir::NodeId>(i)];
    if (!ir::has_own_line(node.op)) continue;
    bytes.push_back(static_cast<char>(node.op));
    if (node.op == ir::Op::Loop) append_structure(graph.subgraph(node.attributes[0]), bytes);
    if (node.op == ir::Op::Transpose || ir::info(node.op).op_class == ir::OpClass::Reduction) {
      for (const std::int64_t axis : node.attributes) bytes.push_back(static_cast<char>(axis));
    }
  }
}

/// How often a kernel has each op, and the dtypes that it computes in.
std::pair<std::string, std::string> contents_of(const ir::Kernel& kernel) {
  std::array<std::uint32_t, ir::kOpCount> counts{};
  std::array<bool, kDTypeCount> is_used{};
  for (const ir::TileProgram& program : kernel.programs) {
    for (const ir::Stage& stage : program.stages) {
      for (const ir::Instruction& instruction : stage.body.instructions) {
        is_used.at(static_cast<std::size_t>(instruction.dtype)) = true;
        if (instruction.op > ir::Op::Cast) ++counts.at(static_cast<std::size_t>(instruction.op));
      }
      for (const ir::Sink& sink : stage.sinks) {
        if (sink.accumulates()) counts.at(static_cast<std::size_t>(ir::Op::ReduceSum)) = 1;
      }
    }
  }
  std::vector<std::string_view> dtypes;
  for (std::size_t i = 0; i < is_used.size(); ++i) {
    if (is_used.at(i)) dtypes.push_back(name(static_cast<DType>(i)));
  }
  return {short_hash({reinterpret_cast<const char*>(counts.data()), sizeof counts}),
          fmt::format("{}", fmt::join(dtypes, " and "))};
}

/// How near an earlier kernel must be for a facet to say anything.
enum Kinship : std::uint8_t { kSameKernel = 1, kSameFunction = 2, kSameOperations = 4, kAny = 7 };

struct Rule {
  Facet facet;
  Reason reason;
  std::string_view what;
  std::string_view words;  ///< Before a value.
  int kinship;
};

/// What changes the most comes first, and is the reason if several differ.
constexpr std::array<Rule, 11> kRules{{
    {Facet::kTarget, Reason::Target, "target", "the target ", kAny},
    {Facet::kFusion, Reason::Option, "fusion", "fusion ", kSameFunction},
    {Facet::kDtypes, Reason::Dtype, "dtype", "the dtype ", kSameFunction},
    {Facet::kKernelDtypes, Reason::Dtype, "dtype", "the dtype ", kSameOperations},
    {Facet::kShapes, Reason::Shape, "shape", "the shape ", kSameFunction | kSameOperations},
    {Facet::kLayouts, Reason::Layout, "layout", "an input that is ",
     kSameFunction | kSameOperations},
    {Facet::kStructure, Reason::Structure, "operations", "", kSameFunction},
    {Facet::kFastMath, Reason::Option, "fast_math", "fast_math ", kAny},
    {Facet::kFlushSubnormals, Reason::Option, "flush_subnormals", "flush_subnormals ", kAny},
    {Facet::kGpuCompiler, Reason::Compiler, "gpu_compiler", "gpu_compiler ", kAny},
    {Facet::kCompiler, Reason::Compiler, "compiler", "the compiler ", kAny},
}};

/// Such as "the shape (3,), not (40,)", by the first item that each has and the other lacks.
std::string contrast(const Rule& rule, std::string_view earlier, std::string_view now) {
  if (rule.facet == Facet::kStructure) return "other operations";
  const bool is_list = rule.facet >= Facet::kDtypes;
  const auto items = [&](std::string_view text) {
    return is_list ? split(text.substr(0, text.rfind(kBeforeHash)), kBetweenItems)
                   : std::vector{text};
  };
  const auto own = [&](std::string_view text, std::string_view other) {
    const std::vector<std::string_view> ours = items(text);
    const std::vector<std::string_view> theirs = items(other);
    const auto found = std::ranges::find_if(
        ours, [&](std::string_view item) { return std::ranges::count(theirs, item) == 0; });
    return found != ours.end() ? *found : ours.front();
  };
  const std::string_view before = own(earlier, now);
  const std::string_view after = own(now, earlier);
  if (before == after) return fmt::format("another {}", rule.what);
  return fmt::format("{}{}, not {}", rule.words, before, after);
}

}  // namespace

KernelNote KernelNote::of(const ir::Graph& graph, std::span<const ir::InputLayout> inputs) {
  Listing dtypes;
  Listing shapes;
  Listing layouts;
  for (const ir::Nodes ends : {graph.inputs(), graph.outputs()}) {
    for (const ir::NodeId id : ends) {
      dtypes.add(std::string(name(graph[id].dtype)));
      shapes.add(ir::format_shape(graph[id].shape));
    }
  }
  for (const ir::InputLayout& input : inputs) {
    layouts.add(fmt::format("{}{}{}", input.strides.empty() ? "dense" : "strided by ",
                            input.strides.empty() ? "" : ir::format_shape(input.strides),
                            input.donated ? " and donated" : ""));
  }
  std::string structure;
  append_structure(graph, structure);

  KernelNote note;
  if (!graph.label.name.empty()) {
    const auto [file, line] = resolve(graph.label.site);
    note.facets_[kFunction] = short_hash(fmt::format("{}\n{}\n{}", graph.label.name, file, line));
  }
  note.facets_[kDtypes] = dtypes.text();
  note.facets_[kShapes] = shapes.text();
  note.facets_[kLayouts] = layouts.text();
  note.facets_[kStructure] = short_hash(structure);
  return note;
}

KernelNote KernelNote::with(const codegen::Request& request, const Digest& key) const {
  const auto state = [](bool is_on) { return is_on ? "on" : "off"; };
  KernelNote note = *this;
  auto& facets = note.facets_;
  facets[kKey] = key.hex();
  facets[kKernel] = short_hash(request.kernel);
  std::tie(facets[kOperations], facets[kKernelDtypes]) =
      contents_of(ir::deserialize_kernel(request.kernel));
  facets[kTarget] = request.target;
  facets[kFusion] = state(options().fusion);
  facets[kFastMath] = state(request.arithmetic.fast_math);
  facets[kFlushSubnormals] = state(request.arithmetic.flush_subnormals);
  facets[kGpuCompiler] = request.toolchain.compiler.path.empty() ? "llvm" : "vendor";
  facets[kCompiler] = fmt::format("{}, ABI {}", codegen::build_id(), ir::kKernelAbi);
  for (const auto& [path, stamp] : {request.toolchain.compiler, request.toolchain.assembler}) {
    if (!path.empty()) facets[kCompiler] += fmt::format(", with {} ({})", path, stamp);
  }
  std::ranges::replace_if(facets[kCompiler], [](char c) { return c == '\t' || c == '\n'; }, ' ');
  return note;
}

std::string KernelNote::line() const {
  const std::string text =
      fmt::format("{}", fmt::join(facets_, std::string_view(&kBetweenFacets, 1)));
  return fmt::format("{}{}{}\n", text, kBetweenFacets, short_hash(text));
}

std::optional<KernelNote> KernelNote::parse(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, kBetweenFacets);
  if (fields.size() <= kFacets ||
      fields.back() != short_hash(line.substr(0, line.rfind(kBetweenFacets)))) {
    return std::nullopt;
  }
  KernelNote note;
  std::copy_n(fields.begin(), kFacets, note.facets_.begin());
  return note;
}

std::optional<Explanation> compare(const KernelNote& earlier, const KernelNote& now) {
  const auto shares = [&](Facet facet) {
    return !now[facet].empty() && earlier[facet] == now[facet];
  };
  const Kinship kinship = shares(Facet::kKernel)     ? kSameKernel
                          : shares(Facet::kFunction) ? kSameFunction
                                                     : kSameOperations;
  if (kinship == kSameOperations && !shares(Facet::kOperations)) return std::nullopt;

  std::optional<Explanation> found;
  for (const Rule& rule : kRules) {
    if ((rule.kinship & kinship) == 0 || earlier[rule.facet] == now[rule.facet]) continue;
    // Settings that the plan does not look at cannot be why the tile program is another.
    if (!found && kinship != kSameKernel && rule.facet >= Facet::kFastMath &&
        rule.facet <= Facet::kCompiler) {
      return std::nullopt;
    }
    const std::string words = contrast(rule, earlier[rule.facet], now[rule.facet]);
    if (!found) {
      found = {rule.reason, std::string(rule.what), words, kinship * kRules.size()};
    } else if (rule.facet != Facet::kStructure && rule.reason != found->reason) {
      found->detail += ", and for " + words;
    }
    ++found->distance;
  }
  return found;
}

}  // namespace hotfuse::runtime
