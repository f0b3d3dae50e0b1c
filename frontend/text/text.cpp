// The public face of the text format.
#include "hotfuse/text.hpp"
#include "frontend/text/evaluate.hpp"
#include "frontend/text/print.hpp"
#include "frontend/trace.hpp"
#include "ir/simplify.hpp"
#include "runtime/fp_mode.hpp"

namespace hotfuse {

struct Program::Data {
  std::shared_ptr<const text::Syntax> syntax;
};

Program Program::parse(std::string_view source, const std::string& name) {
  return Program(
      std::make_shared<const Data>(Data{std::make_shared<const text::Syntax>(name, source)}));
}

Program Program::load(const std::string& path) {
  return Program(std::make_shared<const Data>(Data{text::load_syntax(path)}));
}

NamedArrays Program::initialize(const NamedArrays& given, std::uint64_t seed) const {
  const text::Evaluation result =
      text::compute(data_->syntax, {text::Request::Purpose::Initialize, given, seed});
  NamedArrays arrays;
  for (const text::Port& port : result.inputs) arrays[port.name] = port.array;
  return arrays;
}

NamedArrays Program::operator()(const NamedArrays& inputs, std::uint64_t seed) const {
  const text::Evaluation result =
      text::compute(data_->syntax, {text::Request::Purpose::Step, inputs, seed});
  NamedArrays arrays;
  for (const text::Port& port : result.outputs) arrays[port.name] = port.array;
  for (const text::Port& port : result.next) arrays[port.name] = port.array;
  return arrays;
}

std::string detail::flat_to_fuse(const FlatFunction& function, Leaves arguments) {
  const runtime::FpMode mode(false);
  std::vector<frontend::ArrayType> types;
  for (const Array& argument : arguments) types.push_back(frontend::type_of(argument));
  const frontend::Traced traced = frontend::trace(types, function);
  const ir::Graph graph = ir::simplify(traced.graph);
  return text::GraphPrinter(graph, {.captured = traced.captured}).program();
}

}  // namespace hotfuse
