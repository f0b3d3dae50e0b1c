#include "frontend/command/job.hpp"

#include <algorithm>

#include "frontend/command/files.hpp"
#include "support/error.hpp"

namespace hotfuse::command {
namespace {

using text::Kind;
using text::Port;
using Purpose = text::Request::Purpose;
using Paths = std::map<std::string, std::string>;

Paths input_paths(std::span<const std::string> inputs) {
  Paths paths;
  for (const std::string& input : inputs) {
    const std::size_t mark = input.find('=');
    if (mark == 0 || mark == std::string::npos || mark + 1 == input.size()) {
      throw UsageError(fmt::format("--input: expected NAME=FILE.npy, but found '{}'", input));
    }
    if (!paths.emplace(input.substr(0, mark), input.substr(mark + 1)).second) {
      throw UsageError(fmt::format("--input: '{}' is given twice", input.substr(0, mark)));
    }
  }
  return paths;
}

/// Adds the files in `folder` that belong to the program's state, unless `paths` has them.
void add_saved_state(const text::Syntax& syntax, const std::string& folder, Paths& paths) {
  std::vector<std::string_view> roots;
  for (const text::SyntaxId id : syntax.statements) {
    if (syntax[id].kind == Kind::State) roots.push_back(syntax[id].text);
  }
  if (roots.empty()) fail(ErrorKind::Value, "--resume: {} has no state", syntax.source.name());
  for (const std::string& name : list_arrays(folder)) {
    if (std::ranges::count(roots, name.substr(0, name.find('.'))) == 0) continue;
    paths.emplace(name, fmt::format("{}/{}.npy", folder, name));
  }
}

}  // namespace

Job::Job(const JobOptions& options, bool computes) : seed_(options.seed) {
  Paths paths = input_paths(options.inputs);
  syntax = text::load_syntax(options.file);
  if (!options.resume.empty()) add_saved_state(*syntax, options.resume, paths);

  text::Request request{computes ? Purpose::Initialize : Purpose::Measure, {}, seed_};
  for (const auto& [name, path] : paths) request.given[name] = load_input(path);
  request.adapt = [&](const std::string& name, const Array& array, DType dtype, std::int64_t rank) {
    return adapt_input(name, array, dtype, rank, notes);
  };
  text::Evaluation start;
  if (computes) {
    start = text::compute(syntax, request);
  } else {
    frontend::trace({}, [&](detail::Leaves) {
      start = text::evaluate(syntax, request);
      // A tracer ends with its trace, so a view of one element keeps its type.
      static constexpr Bits kZero = 0;
      for (Port& port : start.inputs) {
        const Shape shape = port.array.shape();
        port.array = borrow(&kZero, port.array.dtype(), shape, ir::IntVector(shape.size()));
      }
      return detail::Arrays();
    });
  }
  for (Port& port : start.inputs) {
    if (port.role == Kind::State && !options.resume.empty() && port.from != Port::From::Caller) {
      fail(ErrorKind::Value, "--resume: {} has no {}.npy", options.resume, port.name);
    }
    (port.role == Kind::State ? state : inputs).push_back(std::move(port));
  }
  choose_batch(options.batch);
}

void Job::choose_batch(std::optional<std::int64_t> asked) {
  if (!asked) asked = syntax->batch;
  const Port* first = nullptr;
  for (const Port& port : inputs) {
    if (port.role != Kind::Data) continue;
    if (first == nullptr) first = &port;
    rows = first->array.shape(0);
    if (asked && port.array.shape(0) != rows) {
      fail(ErrorKind::Value,
           "--batch: '{}' has {} rows and '{}' has {}, so they cannot be cut alike", first->name,
           rows, port.name, port.array.shape(0));
    }
  }
  if (asked && first == nullptr) {
    fail(ErrorKind::Value, "--batch: {} has nothing to cut; declare an input as 'data x: ...'",
         syntax->source.name());
  }
  batch = std::min(asked.value_or(rows), rows);
}

text::Evaluation Job::step(std::span<const Array> carried, std::span<const Array> others) const {
  text::Request request{Purpose::Step, {}, seed_};
  for (std::size_t i = 0; i < state.size(); ++i) request.given[state[i].name] = carried[i];
  for (std::size_t i = 0; i < inputs.size(); ++i) request.given[inputs[i].name] = others[i];
  text::Evaluation result = text::evaluate(syntax, request);
  if (result.outputs.empty() && result.next.empty()) {
    fail(ErrorKind::Value, "{}: the program has no results; add a line 'output NAME = ...'",
         syntax->source.name());
  }
  return result;
}

frontend::Identity Job::identity() const {
  const text::Source& source = syntax->source;
  frontend::Identity known{source.name().substr(source.name().rfind('/') + 1),
                           locate(source.name(), 1)};
  for (const std::vector<Port>* ports : {&state, &inputs}) {
    for (const Port& port : *ports) {
      known.leaves.push_back({port.name, locate(source.name(), source.line_of(port.declared))});
    }
  }
  return known;
}

Job::Traced Job::trace(std::int64_t batch_rows) const {
  std::vector<frontend::ArrayType> types;
  for (const Port& port : state) types.push_back(frontend::type_of(port.array));
  for (const Port& port : inputs) {
    types.push_back(frontend::type_of(port.array));
    if (port.role == Kind::Data && batch_rows != rows) types.back().shape[0] = batch_rows;
  }
  std::vector<std::string> names;
  frontend::Traced traced = frontend::trace(types, [&](detail::Leaves leaves) {
    const text::Evaluation result = step(leaves.first(state.size()), leaves.subspan(state.size()));
    detail::Arrays results;
    for (const std::vector<Port>* ports : {&result.next, &result.outputs}) {
      for (const Port& port : *ports) {
        names.push_back(port.role == Kind::State ? "next." + port.name : port.name);
        results.push_back(port.array);
      }
    }
    return results;
  });
  return {std::move(traced), std::move(names)};
}

}  // namespace hotfuse::command
