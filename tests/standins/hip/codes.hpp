// The values of hipError_t that CUDA does not share.
#pragma once

#include "standins/common/failure.hpp"

namespace standin::amd {

constexpr int kInvalidConfiguration = 9;
constexpr int kInvalidImage = 200;
constexpr int kNoBinaryForGpu = 209;
constexpr int kSymbolNotFound = 302;
constexpr int kNotFound = 500;

}  // namespace standin::amd
