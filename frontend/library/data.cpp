// The DataLoader. A batch is a function of the seed, the epoch and its first row, so that a jitted
// step can gather its own rows.
#include "hotfuse/data.hpp"

#include "frontend/record.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/ops.hpp"
#include "hotfuse/random.hpp"
#include "support/error.hpp"

namespace hotfuse::detail {
namespace {

Array epoch_key(const BatchRows& rows) {
  return random::fold_in(random::key(rows.seed), rows.epoch);
}

}  // namespace

Array BatchRows::indices() const {
  // In one graph of its own, so that outside a trace the sizes stay run-time values.
  Fusion fusion(false);
  Array rows = first + arange(count);
  if (shuffle) rows = random::permutation(epoch_key(*this), total, rows);
  fusion.finish(rows);
  return rows;
}

Array BatchRows::key() const {
  return fused([&] { return random::fold_in(epoch_key(*this), first); });
}

Arrays BatchRows::take(Leaves data) const {
  Fusion fusion(false);
  const Array rows = indices();
  Arrays taken;
  for (const Array& x : data) taken.push_back(hotfuse::take(x, rows, 0));
  fusion.finish(taken);
  return taken;
}

std::int64_t count_rows(Leaves data, std::int64_t batch_size, bool drop_last) {
  if (batch_size < 1) fail(ErrorKind::Value, "DataLoader: a batch cannot have {} rows", batch_size);
  if (data.empty()) fail(ErrorKind::Value, "DataLoader: the data has no arrays");
  for (const Array& x : data) {
    if (frontend::usable("DataLoader", x).shape().empty() || x.shape(0) == 0) {
      fail(ErrorKind::Value, "DataLoader: {} has no rows", frontend::describe(x));
    }
    if (x.shape(0) != data[0].shape(0)) {
      fail(ErrorKind::Value, "DataLoader: {} and {} do not have the same rows: {} != {}",
           frontend::describe(data[0]), frontend::describe(x), data[0].shape(0), x.shape(0));
    }
  }
  const std::int64_t rows = data[0].shape(0);
  if (drop_last && rows < batch_size) {
    fail(ErrorKind::Value, "DataLoader: {} rows make no batch of {}; turn off drop_last", rows,
         batch_size);
  }
  return rows;
}

}  // namespace hotfuse::detail
