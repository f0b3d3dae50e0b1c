#include "frontend/command/results.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace hotfuse::command {

Results::Results(const Job& job, std::span<const std::string> names, std::span<const Array> outputs,
                 Sums means)
    : means_(std::move(means)), rows_(job.rows), is_cut_(job.batch < job.rows) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    const bool is_averaged = outputs[i].ndim() == 0 && is_float(outputs[i].dtype());
    outputs_.push_back({names[i], is_averaged ? Output::Rule::Mean : Output::Rule::Last});
  }
  const auto may_have_rows = [&](const Array& x) {
    return x.ndim() > 0 && x.shape(0) == job.batch;
  };
  if (is_cut_ && std::ranges::any_of(outputs, may_have_rows)) find_rows(job, outputs);
}

/// An extent may equal the batch size by chance, so this looks at the shapes for all of the data.
void Results::find_rows(const Job& job, std::span<const Array> outputs) {
  std::vector<frontend::ArrayType> whole;
  try {
    whole = job.trace(job.rows).step.outputs;
  } catch (const text::LocatedError&) {
    return;  // The program is written for this batch size alone, so no extent follows the rows.
  }
  const auto types = std::span(whole).subspan(job.state.size());
  for (std::size_t i = 0; i < std::min(outputs.size(), types.size()); ++i) {
    Shape shape = outputs[i].shape();
    if (shape.empty() || shape[0] != job.batch) continue;
    shape[0] = job.rows;
    if (!ir::same(shape, types[i].shape)) continue;
    outputs_[i].rule = Output::Rule::Join;
    outputs_[i].joined = frontend::allocate(outputs_[i].name, outputs[i].dtype(), shape);
  }
}

void Results::add(std::span<const Array> outputs, std::int64_t first, std::int64_t count,
                  bool last_epoch) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    if (output.rule == Output::Rule::Mean) {
      const double share = is_cut_ ? static_cast<double>(count) / static_cast<double>(rows_) : 1;
      means_.add(i, outputs[i], share, first == 0);
    } else if (output.rule == Output::Rule::Join && last_epoch) {
      const std::span<std::byte> all = output.joined.elements;
      const std::size_t row_bytes = all.size() / static_cast<std::size_t>(rows_);
      outputs[i].copy_to(all.subspan(static_cast<std::size_t>(first) * row_bytes,
                                     static_cast<std::size_t>(count) * row_bytes));
    }
  }
}

void Results::print_means(std::int64_t epoch, std::int64_t epochs) const {
  bool any = false;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    if (output.rule != Output::Rule::Mean) continue;
    if (!any) fmt::print("epoch {}/{}:", epoch, epochs);
    fmt::print("{} {} {:.6g}", any ? "," : "", output.name, means_[i]);
    any = true;
  }
  if (any) fmt::print("\n");
}

std::vector<Results::Result> Results::finish(std::span<const Array> outputs) const {
  std::vector<Result> results;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Output& output = outputs_[i];
    const DType dtype = outputs[i].dtype();
    if (output.rule == Output::Rule::Join) {
      results.push_back({output.name, output.joined.array});
    } else if (output.rule == Output::Rule::Mean && is_cut_) {
      results.push_back({output.name, frontend::constant(dtype, bits_from_double(dtype, means_[i])),
                         "mean over the last epoch"});
    } else {
      results.push_back({output.name, outputs[i], is_cut_ ? "from the last batch" : ""});
    }
  }
  return results;
}

}  // namespace hotfuse::command
