// `hotfuse explain`: one step on a whole batch, planned as `run` would plan it, for any target.
#include <algorithm>

#include "codegen/request.hpp"
#include "frontend/command/files.hpp"
#include "frontend/command/job.hpp"
#include "frontend/command/words.hpp"
#include "frontend/text/atomic_file.hpp"
#include "frontend/text/print.hpp"
#include "ir/pipeline.hpp"
#include "ir/simplify.hpp"
#include "runtime/blas.hpp"
#include "runtime/compiler.hpp"
#include "runtime/kernel_store.hpp"
#include "runtime/vendor_libraries.hpp"
#include "support/options.hpp"

namespace hotfuse::command {
namespace {

using codegen::Family;
using codegen::Output;

const codegen::Target& chosen_target(const std::string& name) {
  if (name.empty()) return runtime::cpu_target();
  try {
    return codegen::find_target(name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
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
    plan_ = ir::make_plan(traced_.step.graph, layouts, machine);
  }

  void show_summary() const {
    fmt::print("# {} for {}{}: {}, {} of {}, {} between launches\n", job_.syntax->source.name(),
               target_.name, job_.batch < job_.rows ? fmt::format(", batch {}", job_.batch) : "",
               counted(graph_.size(), "node", "nodes"),
               counted(plan_.launches.size(), "launch", "launches"),
               counted(plan_.kernels.size(), "kernel", "kernels"),
               format_size(static_cast<std::uint64_t>(plan_.arena_bytes)));
  }

  void show_graph() const { fmt::print("\n# Graph\n{}", printer_->program()); }

  void show_launches() const {
    fmt::print("\n# Launches\n");
    for (std::size_t i = 0; i < plan_.launches.size(); ++i) {
      fmt::print("launch {}: {}\n", i, describe(plan_.launches[i]));
      for (const ir::NodeId result : plan_.origins[i].results) {
        fmt::print("  writes {}\n", describe(result));
      }
      for (const ir::Cut& cut : plan_.origins[i].cuts) {
        fmt::print("  not fused with {}\n    because: {}\n", describe(cut.node), cut.reason);
        if (const std::string line = source_line(cut.node); !line.empty()) {
          fmt::print("    | {}\n", line);
        }
      }
    }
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

  [[nodiscard]] std::string describe(ir::NodeId id) const {
    const ir::Node node = graph_[id];
    const std::uint32_t line = graph_.location(id).line;
    return fmt::format(
        "{}: {}, {}{}", printer_->name(id), ir::info(node.op).name,
        ir::format_type(node.dtype, node.shape),
        line == 0 ? "" : fmt::format(", at {}:{}", job_.syntax->source.name(), line));
  }

  [[nodiscard]] std::string source_line(ir::NodeId id) const {
    constexpr std::size_t kShownBytes = 160;
    const std::uint32_t number = graph_.location(id).line;
    if (number == 0) return "";
    std::string line = text::printable(job_.syntax->source.line(number).substr(0, kShownBytes));
    return line.erase(0, line.find_first_not_of(' '));
  }

  [[nodiscard]] std::vector<std::string> compile(Output output) const {
    const codegen::Toolchain tools{.compiler = runtime::toolchain_for(target_, output).compiler};
    std::vector<codegen::Request> requests;
    for (const ir::Kernel& kernel : plan_.kernels) {
      requests.push_back(
          codegen::make_request(kernel, target_, runtime::arithmetic_for(target_), output, tools));
    }
    std::vector<std::string> codes;
    for (runtime::CompileResult& result : runtime::compile_all(requests)) {
      if (const auto* error = std::get_if<Error>(&result)) throw *error;
      codes.push_back(std::move(std::get<codegen::Code>(result).bytes));
    }
    return codes;
  }

  void write(const std::string& folder, std::string_view extension, Output output) const {
    const std::vector<std::string> codes = compile(output);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const std::string path = fmt::format(
          "{}/{}-{}.{}.{}", folder, i, ir::kernel_name(plan_.kernels[i]), target_.name, extension);
      text::replace_file(path, {codes[i]}, "cannot write " + path);
    }
  }

  const Job& job_;
  const codegen::Target& target_;
  Job::Traced traced_;
  ir::Graph graph_;
  std::vector<std::string> input_names_;
  std::optional<text::GraphPrinter> printer_;
  ir::Plan plan_;
};

}  // namespace

void explain(const ExplainOptions& options) {
  const codegen::Target& target = chosen_target(options.target);
  std::vector<std::string> parts = options.show;
  if (parts.empty()) {
    parts = {"graph", "launches", "kernels"};
    if (!options.target.empty()) parts.emplace_back("code");
  }
  const auto shows = [&](std::string_view part) { return std::ranges::count(parts, part) > 0; };

  const Job job(options.job, false);
  const Explainer explainer(job, target);
  explainer.show_summary();
  if (shows("graph")) explainer.show_graph();
  if (shows("launches")) explainer.show_launches();
  if (shows("kernels")) explainer.show_kernels();
  if (shows("llvm")) explainer.show("LLVM IR", Output::LlvmIr);
  if (shows("source")) explainer.show("Source", Output::Source);
  if (shows("code")) explainer.show_code();
  if (!options.output.empty()) explainer.write_code(options.output);
}

}  // namespace hotfuse::command
