// How a stand-in refuses: by an exception that Machine::call turns into the returned code.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace standin {

/// CUDA and HIP number these alike.
enum Code : int {
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidHandle = 400,
  kNotReady = 600,
  kIllegalAddress = 700,
  kMisalignedAddress = 716,
  kLaunchFailed = 719,
};

struct Failure {
  int code;
  /// The rule that the caller broke. Empty for an answer that a correct program may get.
  std::string why;
};

template <class... Args>
[[noreturn]] void refuse(int code, fmt::format_string<Args...> why, Args&&... args) {
  throw Failure{code, fmt::format(why, std::forward<Args>(args)...)};
}

/// Fails without blame, as for a full memory or an event that is not ready.
[[noreturn]] inline void answer(int code) { throw Failure{code, {}}; }

/// The target of an output argument.
template <class T>
T& out(T* pointer) {
  if (pointer == nullptr) refuse(kInvalidValue, "an output pointer is null");
  return *pointer;
}

}  // namespace standin
