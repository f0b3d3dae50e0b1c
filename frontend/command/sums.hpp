// Running sums of a step's float scalars. On a GPU they are kept there, since reading each step's
// value would make the host wait for it.
#pragma once

#include <functional>

#include "frontend/command/job.hpp"

namespace hotfuse::command {

class Sums {
 public:
  /// Before the first step, so that the memory it takes is not missed by the second.
  explicit Sums(const Job& job);

  /// Adds `share * value` to the sum of that output, or with `restarts` to 0.
  void add(std::size_t output, const Array& value, double share, bool restarts);
  [[nodiscard]] double operator[](std::size_t output) const;

 private:
  struct Sum {
    double on_host = 0;
    std::optional<Array> on_gpu;
  };

  std::function<Array(Array, const Array&, double, bool)> accumulate_;
  std::vector<Sum> sums_;
};

}  // namespace hotfuse::command
