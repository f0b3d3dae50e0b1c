// Minibatches of arrays that are already in memory. A batch is only a description until a step
// loads it, so the shuffle and the gather fuse into that step.
#pragma once

#include <algorithm>
#include <iterator>

#include "hotfuse/tree.hpp"

namespace hotfuse {

struct LoaderOptions {
  std::uint64_t seed = 0;
  bool shuffle = true;     ///< Anew in each epoch.
  bool drop_last = false;  ///< Whether to leave out a short last batch.
};

namespace detail {

/// Which rows a batch has. The Arrays are numbers, and so run-time values of a jitted step.
struct HOTFUSE_API BatchRows {
  Array seed;
  Array epoch;
  Array first;  ///< The batch's place in the epoch's order.
  std::int64_t count = 0;
  std::int64_t total = 0;
  bool shuffle = false;

  [[nodiscard]] Array indices() const;
  [[nodiscard]] Array key() const;
  [[nodiscard]] Arrays take(Leaves data) const;
};

/// The rows that all of `data` have. Throws if they differ, or if the sizes make no batches.
HOTFUSE_API std::int64_t count_rows(Leaves data, std::int64_t batch_size, bool drop_last);

}  // namespace detail

template <class Data>
class DataLoader;

/// A tree, to be passed to a jitted step.
template <class Data>
class Batch {
 public:
  /// Its rows of each array.
  [[nodiscard]] Data load() const {
    return detail::unflatten(data_, rows_.take(tree_leaves(data_)));
  }
  /// Which rows those are, as int64.
  [[nodiscard]] Array indices() const { return rows_.indices(); }
  /// A random key that no other batch or epoch has, for dropout and the like.
  [[nodiscard]] Array key() const { return rows_.key(); }
  [[nodiscard]] std::int64_t size() const { return rows_.count; }

  auto fields() { return std::tie(data_, rows_); }

 private:
  friend class DataLoader<Data>;
  Batch(Data data, detail::BatchRows rows) : data_(std::move(data)), rows_(std::move(rows)) {}

  Data data_;
  detail::BatchRows rows_;
};

/// Cuts a tree of arrays into batches along their first axis. The order of the rows depends on the
/// seed and on the number of the epoch alone.
template <class Data>
class DataLoader {
 public:
  /// One pass, for a range-based `for`. It is its own iterator.
  class Epoch {
   public:
    [[nodiscard]] Epoch begin() const { return *this; }
    [[nodiscard]] static std::default_sentinel_t end() { return {}; }
    bool operator==(std::default_sentinel_t /*end*/) const { return first_ >= limit_; }
    const Batch<Data>& operator*() const { return batch_; }

    Epoch& operator++() {
      first_ += batch_.rows_.count;
      batch_.rows_.first = first_;
      batch_.rows_.count = std::min(batch_.rows_.count, limit_ - first_);
      return *this;
    }

   private:
    friend class DataLoader;
    Epoch(Batch<Data> batch, std::int64_t limit) : batch_(std::move(batch)), limit_(limit) {}

    Batch<Data> batch_;
    std::int64_t first_ = 0;
    std::int64_t limit_;
  };

  DataLoader(Data data, std::int64_t batch_size, LoaderOptions options = {})
      : data_(std::move(data)),
        rows_(detail::count_rows(tree_leaves(data_), batch_size, options.drop_last)),
        batch_size_(std::min(batch_size, rows_)),
        options_(options) {}

  /// The batches in an epoch.
  [[nodiscard]] std::int64_t size() const { return (used_rows() + batch_size_ - 1) / batch_size_; }

  [[nodiscard]] Epoch epoch(std::int64_t number) const {
    const auto seed = static_cast<std::int64_t>(options_.seed);
    return {Batch<Data>(data_, {seed, number, 0, batch_size_, rows_, options_.shuffle}),
            used_rows()};
  }

 private:
  [[nodiscard]] std::int64_t used_rows() const {
    return options_.drop_last ? rows_ - (rows_ % batch_size_) : rows_;
  }

  Data data_;
  std::int64_t rows_;
  std::int64_t batch_size_;
  LoaderOptions options_;
};

}  // namespace hotfuse
