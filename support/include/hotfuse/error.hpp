#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "hotfuse/export.hpp"

namespace hotfuse {

enum class ErrorKind : std::uint8_t {
  Value,     ///< A shape, axis, setting or file's content that makes no sense.
  Type,      ///< A dtype or tree that the operation does not take.
  Index,     ///< An index out of range.
  State,     ///< An array that cannot be used here: donated, or traced.
  Limit,     ///< Past a documented limit.
  Memory,    ///< Out of memory.
  Io,        ///< A file that cannot be read or written.
  Compile,   ///< A kernel that could not be compiled.
  Device,    ///< A GPU that is missing or lost, or whose driver refused a call.
  Stopped,   ///< The host asked for the call to stop, as Python does on Ctrl-C.
  Internal,  ///< A fault in Hotfuse.
};

/// What every failure throws. The message begins with the operation's name.
class HOTFUSE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace hotfuse
