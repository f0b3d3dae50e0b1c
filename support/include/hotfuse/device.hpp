#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "hotfuse/export.hpp"

namespace hotfuse {

/// The name of a place where arrays live and calls run. Making one does not look for it.
class HOTFUSE_API Device {
 public:
  enum class Kind : std::uint8_t { Cpu, Cuda, Hip };

  /// The CPU.
  constexpr Device() = default;
  Device(Kind kind, int index);
  /// From "cpu", "cuda:N" or "hip:N". Without ":N" it is the first of its kind.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] bool is_gpu() const { return kind_ != Kind::Cpu; }

  bool operator==(const Device&) const = default;

 private:
  Kind kind_ = Kind::Cpu;
  std::uint8_t index_ = 0;
};

HOTFUSE_API std::string to_string(Device device);

}  // namespace hotfuse
