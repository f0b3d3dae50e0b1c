#include "frontend/calls/destinations.hpp"

#include "support/error.hpp"

namespace hotfuse::frontend {

void Destinations::survey(Leaves leaves, std::vector<std::int64_t>& key) {
  if (count == 0) return;
  overlaps_.clear();
  relations_.assign(leaves.size(), kApart);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (i < count && may_overlap_itself(*Record::of(*leaves[i]))) {
      fail(ErrorKind::Value, "run: the elements of output {}, {} with the strides {}, overlap", i,
           describe(*leaves[i]), ir::format_shape(leaves[i]->strides()));
    }
    overlaps_.add(*Record::of(*leaves[i]), i, i < count);
  }
  overlaps_.drain([&](std::size_t one, std::size_t other) {
    const auto [output, second] = std::minmax(one, other);
    if (second < count) fail(ErrorKind::Value, "run: outputs {} and {} overlap", output, second);
    if (is_same_view(*Record::of(*leaves[output]), *Record::of(*leaves[second]))) {
      relations_[second] = static_cast<std::int64_t>(output);
    } else {
      relations_[output] = kOverlapped;
    }
  });
  key.insert(key.end(), relations_.begin(), relations_.end());
  key.push_back(static_cast<std::int64_t>(count));
}

void Destinations::check_captured(Leaves leaves, std::span<const Array> captured) {
  if (count == 0 || captured.empty()) return;
  for (std::size_t i = 0; i < count; ++i) overlaps_.add(*Record::of(*leaves[i]), i, true);
  for (const Array& array : captured) overlaps_.add(*Record::of(array), count, false);
  overlaps_.drain([](std::size_t one, std::size_t other) {
    fail(ErrorKind::Value,
         "run: output {} overlaps an array that the function captures; make that an input",
         std::min(one, other));
  });
}

void Destinations::mark(std::span<ir::InputLayout> layouts) const {
  for (std::size_t i = 0; i < count; ++i) {
    layouts[i].donated = true;
    layouts[i].destination =
        relations_[i] == kOverlapped ? ir::Destination::Last : ir::Destination::Direct;
  }
}

void Destinations::unify(std::span<Array> tracers) const {
  for (std::size_t i = count; count > 0 && i < tracers.size(); ++i) {
    if (relations_[i] >= 0) tracers[i] = tracers[static_cast<std::size_t>(relations_[i])];
  }
}

void Destinations::fit(Leaves leaves, std::span<Array> results) const {
  ensure(count == 0 || count == results.size(), "each result has a destination");
  for (std::size_t i = 0; i < count; ++i) {
    const Array& place = *leaves[i];
    if (usable("run", results[i]).weak) results[i] = full(place.shape(), results[i], place.dtype());
    if (results[i].dtype() != place.dtype() || results[i].shape() != place.shape()) {
      fail(results[i].dtype() != place.dtype() ? ErrorKind::Type : ErrorKind::Value,
           "run: output {} is {}, but the function gives {}", i, describe(place),
           describe(results[i]));
    }
  }
}

void Destinations::check_device(Leaves leaves, Device device) const {
  for (std::size_t i = 0; i < count; ++i) {
    if (leaves[i]->device() == device) continue;
    fail(ErrorKind::Value, "run: output {} is on {}, but the call has an array on {}", i,
         to_string(leaves[i]->device()), to_string(device));
  }
}

}  // namespace hotfuse::frontend
