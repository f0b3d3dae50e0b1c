// `hotfuse explain`: one step on a whole batch, planned as `run` would plan it, for any target.
#include <algorithm>

#include "codegen/resources.hpp"
#include "frontend/command/drawing.hpp"
#include "frontend/command/files.hpp"
#include "frontend/command/job.hpp"
#include "frontend/command/picture.hpp"
#include "frontend/command/words.hpp"
#include "frontend/files/atomic_file.hpp"
#include "frontend/text/print.hpp"
#include "ir/pipeline.hpp"
#include "ir/simplify.hpp"
#include "runtime/code/chosen_target.hpp"
#include "runtime/code/compiler.hpp"
#include "runtime/code/kernel_store.hpp"
#include "runtime/code/vendor_libraries.hpp"
#include "runtime/cpu/blas.hpp"
#include "support/characters.hpp"
#include "support/options.hpp"

namespace hotfuse::command {
namespace {

using codegen::Family;
using codegen::Output;

std::string size(std::int64_t bytes) { return format_size(static_cast<std::uint64_t>(bytes)); }

std::string registers(const codegen::Resources& used) {
  if (!used.scalar_registers) return std::to_string(used.registers);
  return fmt::format("{} + {} scalar", used.registers, *used.scalar_registers);
}

class Explainer {
 public:
  Explainer(const Job& job, const codegen::Target& target)
      : job_(job),
        target_(target),
        traced_(job.trace(job.batch)),
        graph_(ir::simplify(traced_.step.graph)) {
    std::vector<ir::InputLayout> layouts;
    for (const text::Port& port : job.state) {
      input_names_.push_back(port.name);
      layouts.push_back({.donated = true});
    }
    for (const text::Port& port : job.inputs) {
      input_names_.push_back(port.name);
      layouts.emplace_back();
    }
    for (const Array& array : traced_.step.captured) {
      input_names_.emplace_back(fmt::format("constant{}", layouts.size()));
      layouts.push_back(frontend::layout_of(array));
    }
    printer_.emplace(graph_, text::PrintOptions{input_names_, traced_.output_names, {}, true});
    ir::Machine machine = runtime::machine_for(target);
    machine.has_blas = codegen::runs_here(target) && runtime::has_blas();
    plan_ = ir::make_plan(traced_.step.graph, layouts, machine, true);
  }

  [[nodiscard]] std::string summary() const {
    return fmt::format("{} for {}{}: {}, {} of {}, {} between launches",
                       printable(job_.syntax->source.name()), target_.name,
                       job_.batch < job_.rows ? fmt::format(", batch {}", job_.batch) : "",
                       counted(graph_.size(), "node", "nodes"),
                       counted(plan_.launches.size(), "launch", "launches"),
                       counted(plan_.kernels.size(), "kernel", "kernels"), size(plan_.arena_bytes));
  }

  void show_graph() const { fmt::print("\n# Graph\n{}", printer_->program()); }

  void show_launches() const {
    fmt::print("\n# Launches\n");
    for (std::size_t i = 0; i < plan_.launches.size(); ++i) {
      fmt::print("launch {}: {}\n", i, describe(plan_.launches[i]));
      const ir::Origin& origin = plan_.origins[i];
      std::string lines;
      for (const SourceLine& each : resolve(origin.sources)) {
        append_item(lines, std::to_string(each.line));
      }
      fmt::print("  does {}{}{}\n", origin.name, lines.empty() ? "" : ", from line ", lines);
      for (const ir::NodeId result : origin.results) {
        fmt::print("  writes {}\n", describe(origin, result));
      }
      for (const ir::Cut& cut : origin.cuts) {
        fmt::print("  not fused with {}\n    because: {}\n", describe(origin, cut.node),
                   cut.reason);
        if (const std::string line = source_line(origin.graph->location(cut.node)); !line.empty()) {
          fmt::print("    | {}\n", line);
        }
      }
    }
  }

  void show_resources() {
    fmt::print("\n# Resources on {}\n", target_.name);
    constexpr std::string_view kRow = "{:>6}  {:>6}  {:>16}  {:>9}  {:>10}  {:>10}  {:>10}  {}\n";
    fmt::print(kRow, "launch", "kernel", "registers", "stack", "scratch", "read", "written",
               "does");
    for (std::size_t i = 0; i < plan_.launches.size(); ++i) {
      if (std::holds_alternative<ir::Repeat>(plan_.launches[i])) continue;
      const ir::Origin& origin = plan_.origins[i];
      const auto* call = std::get_if<ir::KernelLaunch>(&plan_.launches[i]);
      const auto used = call != nullptr ? resources()[call->kernel] : std::nullopt;
      fmt::print(kRow, i, call != nullptr ? std::to_string(call->kernel) : "-",
                 used ? registers(*used) : "-", used ? size(used->stack_bytes) : "-",
                 call != nullptr ? size(call->scratch_bytes) : "-", size(origin.bytes_read),
                 size(origin.bytes_written), origin.name);
    }
    if (!why_no_resources_.empty()) fmt::print("registers are not known: {}\n", why_no_resources_);
  }

  void draw(const std::string& path) {
    Drawing drawing{summary(),
                    plan_,
                    graph_,
                    *printer_,
                    job_.syntax->source,
                    input_names_,
                    traced_.output_names,
                    {}};
    for (std::size_t i = 0; i < plan_.launches.size(); ++i) drawing.captions.push_back(caption(i));
    write_picture(path, to_dot(drawing));
  }

  void show_kernels() const {
    for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
      fmt::print("\n# Kernel {}\n{}", i, ir::format_kernel(plan_.kernels[i]));
    }
  }

  /// hipRTC gives no assembly, so its source stands for it.
  void show_code() const {
    if (is_vendor_compiled() && target_.family == Family::Amd)
      return show("Source", Output::Source);
    show("Code", Output::Assembly);
  }

  void show(std::string_view title, Output output) const {
    const std::vector<std::string> texts = compile(output);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      fmt::print("\n# {} of kernel {}, for {}\n{}", title, i, target_.name, texts[i]);
    }
  }

  void write_code(const std::string& folder) const {
    prepare_folder(folder);
    if (is_vendor_compiled()) {
      const bool is_amd = target_.family == Family::Amd;
      write(folder, is_amd ? "hip" : "cu", Output::Source);
      return write(folder, is_amd ? "hsaco" : "ptx", Output::Code);
    }
    write(folder, "ll", Output::LlvmIr);
    if (target_.family == Family::Nvidia) return write(folder, "ptx", Output::Code);
    write(folder, "s", Output::Assembly);
    write(folder, target_.family == Family::Amd ? "hsaco" : "bin", Output::Code);
  }

 private:
  /// For each kernel. A plan can be explained with no compiler, and so none of this is an error.
  const std::vector<std::optional<codegen::Resources>>& resources() {
    if (resources_.size() == plan_.kernels.size()) return resources_;
    try {
      const Output output = codegen::output_with_resources(target_);
      for (const codegen::Code& code : compile(output, runtime::toolchain_for(target_, output))) {
        if (resources_.emplace_back(codegen::resources_of(code, target_))) continue;
        why_no_resources_ = target_.family == Family::Nvidia
                                ? "PTX has none, and no nvJitLink here assembles it for this chip"
                                : "the compiler's answer does not state them";
      }
    } catch (const Error& error) {
      why_no_resources_ = error.what();
    }
    resources_.resize(plan_.kernels.size());
    return resources_;
  }

  std::vector<std::string> caption(std::size_t number) {
    const ir::Launch& launch = plan_.launches[number];
    const ir::Origin& origin = plan_.origins[number];
    if (std::holds_alternative<ir::Repeat>(launch)) {
      return {fmt::format("launch {}: {}", number, describe(launch))};
    }
    const auto* call = std::get_if<ir::KernelLaunch>(&launch);
    std::vector lines{
        fmt::format("launch {}, {}: {}", number,
                    call != nullptr ? fmt::format("kernel {}", call->kernel) : "library",
                    origin.name),
        fmt::format("reads {}, writes {}", size(origin.bytes_read), size(origin.bytes_written))};
    if (call == nullptr) return lines;
    std::string& needs = lines.emplace_back();
    if (const auto used = resources()[call->kernel]) needs = registers(*used) + " registers";
    append_item(needs, size(call->scratch_bytes) + " of scratch");
    return lines;
  }

  [[nodiscard]] bool is_vendor_compiled() const {
    return target_.machine.is_gpu() && options().gpu_compiler == GpuCompiler::Vendor;
  }

  [[nodiscard]] std::string describe(const ir::Launch& launch) const {
    if (const auto* gemm = std::get_if<ir::GemmLaunch>(&launch)) {
      return fmt::format("library product, {} ({}, {}) @ ({}, {}){}", name(gemm->dtype), gemm->m,
                         gemm->k, gemm->k, gemm->n,
                         gemm->batch.empty() ? "" : " over " + ir::format_shape(gemm->batch));
    }
    if (const auto* repeat = std::get_if<ir::Repeat>(&launch)) {
      return fmt::format(
          "repeat the next {}, {}", repeat->launches,
          repeat->condition ? "while a condition holds" : fmt::format("{} times", repeat->rounds));
    }
    const auto& call = std::get<ir::KernelLaunch>(launch);
    return fmt::format("kernel {} ({}), {} in {}", call.kernel,
                       ir::kernel_name(plan_.kernels[call.kernel]),
                       counted(call.records, "set of tensors", "sets of tensors"),
                       counted(call.groups, "group", "groups"));
  }

  [[nodiscard]] std::string describe(const ir::Origin& origin, ir::NodeId id) const {
    const ir::Node node = (*origin.graph)[id];
    const std::uint32_t line = origin.graph->location(id).line;
    const bool is_in_round = origin.graph != plan_.origins[0].graph;
    return fmt::format(
        "{}: {}, {}{}", is_in_round ? fmt::format("r{}", ir::index(id)) : printer_->name(id),
        ir::info(node.op).name, ir::format_type(node.dtype, node.shape),
        line == 0 ? "" : fmt::format(", at {}:{}", printable(job_.syntax->source.name()), line));
  }

  [[nodiscard]] std::string source_line(Location location) const {
    constexpr std::size_t kShownBytes = 160;
    const std::uint32_t number = location.line;
    if (number == 0) return "";
    std::string line = printable(job_.syntax->source.line(number).substr(0, kShownBytes));
    return line.erase(0, line.find_first_not_of(' '));
  }

  [[nodiscard]] std::vector<std::string> compile(Output output) const {
    std::vector<std::string> texts;
    const codegen::Toolchain tools{.compiler = runtime::toolchain_for(target_, output).compiler};
    for (codegen::Code& code : compile(output, tools)) texts.push_back(std::move(code.bytes));
    return texts;
  }

  [[nodiscard]] std::vector<codegen::Code> compile(Output output,
                                                   const codegen::Toolchain& tools) const {
    std::vector<codegen::Request> requests;
    for (const ir::Kernel& kernel : plan_.kernels) {
      requests.push_back(
          codegen::make_request(kernel, target_, runtime::arithmetic_for(target_), output, tools));
    }
    std::vector<codegen::Code> codes;
    for (runtime::CompileResult& result : runtime::compile_all(requests)) {
      if (const auto* error = std::get_if<Error>(&result)) throw *error;
      codes.push_back(std::move(std::get<codegen::Code>(result)));
    }
    return codes;
  }

  void write(const std::string& folder, std::string_view extension, Output output) const {
    const std::vector<std::string> codes = compile(output);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const std::string path = fmt::format(
          "{}/{}-{}.{}.{}", folder, i, ir::kernel_name(plan_.kernels[i]), target_.name, extension);
      frontend::replace_file(path, {codes[i]}, "cannot write " + path);
    }
  }

  const Job& job_;
  const codegen::Target& target_;
  Job::Traced traced_;
  ir::Graph graph_;
  std::vector<std::string> input_names_;
  std::optional<text::GraphPrinter> printer_;
  ir::Plan plan_;
  std::vector<std::optional<codegen::Resources>> resources_;
  std::string why_no_resources_;
};

}  // namespace

void explain(const ExplainOptions& options) {
  check_targets(options.targets);
  std::vector<const codegen::Target*> targets;
  for (const std::string& name : options.targets) targets.push_back(&codegen::find_target(name));
  if (targets.empty()) targets.push_back(&runtime::cpu_target());
  if (!options.draw.empty()) {
    picture_format(options.draw);
    if (targets.size() > 1) throw UsageError("--draw: each target has a plan of its own; name one");
  }
  std::vector<std::string> parts = options.show;
  if (parts.empty() && options.draw.empty()) {
    parts = {"graph", "launches", "resources", "kernels"};
    if (!options.targets.empty()) parts.emplace_back("code");
  }
  const auto shows = [&](std::string_view part) { return std::ranges::count(parts, part) > 0; };

  const Job job(options.job, false);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    Explainer explainer(job, *targets[i]);
    fmt::print("{}# {}\n", i > 0 ? "\n" : "", explainer.summary());
    if (shows("graph") && i == 0) explainer.show_graph();
    if (shows("launches")) explainer.show_launches();
    if (shows("resources")) explainer.show_resources();
    if (shows("kernels")) explainer.show_kernels();
    if (shows("llvm")) explainer.show("LLVM IR", Output::LlvmIr);
    if (shows("source")) explainer.show("Source", Output::Source);
    if (shows("code")) explainer.show_code();
    if (!options.output.empty()) explainer.write_code(options.output);
    if (!options.draw.empty()) explainer.draw(options.draw);
  }
}

}  // namespace hotfuse::command
