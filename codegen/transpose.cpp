#include "codegen/transpose.hpp"

#include <tuple>

namespace hotfuse::codegen {

std::pair<Value, Value> swap_blocks(const Builder& builder, Value a, Value b, std::uint32_t lanes,
                                    std::uint32_t distance) {
  std::vector<int> even;
  std::vector<int> odd;
  for (std::uint32_t lane = 0; lane < lanes; ++lane) {
    const std::uint32_t source = (lane & distance) == 0 ? lane : lanes + lane - distance;
    even.push_back(static_cast<int>(source));
    odd.push_back(static_cast<int>(source + distance));
  }
  const Value first = builder->shuffle(a, b, even);
  return {first, builder->shuffle(a, b, odd)};
}

void transpose_square(const Builder& builder, std::span<Value> vectors) {
  const auto lanes = static_cast<std::uint32_t>(vectors.size());
  for (std::uint32_t distance = 1; distance < lanes; distance *= 2) {
    for (std::uint32_t i = 0; i < lanes; ++i) {
      if ((i & distance) != 0) continue;
      std::tie(vectors[i], vectors[i + distance]) =
          swap_blocks(builder, vectors[i], vectors[i + distance], lanes, distance);
    }
  }
}

}  // namespace hotfuse::codegen
