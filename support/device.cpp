#include "hotfuse/device.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "support/error.hpp"

namespace hotfuse {
namespace {

constexpr std::array<std::string_view, 3> kKinds{"cpu", "cuda", "hip"};

}  // namespace

Device::Device(Kind kind, int index) : kind_(kind), index_(static_cast<std::uint8_t>(index)) {
  if (index != index_ || (kind == Kind::Cpu && index != 0)) {
    fail(ErrorKind::Value, "device: there is no {}:{}", kKinds.at(static_cast<std::size_t>(kind)),
         index);
  }
}

Device::Device(std::string_view name) {
  const std::size_t colon = name.find(':');
  const auto* kind = std::ranges::find(kKinds, name.substr(0, colon));
  const std::string_view digits = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  int index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  if (kind == kKinds.end() || error != std::errc{} || end != digits.end()) {
    fail(ErrorKind::Value, "device: \"{}\" is not a device; use cpu, cuda:N or hip:N", name);
  }
  *this = Device(static_cast<Kind>(kind - kKinds.begin()), index);
}

std::string to_string(Device device) {
  const std::string_view kind = kKinds.at(static_cast<std::size_t>(device.kind()));
  return device.is_gpu() ? fmt::format("{}:{}", kind, device.index()) : std::string(kind);
}

}  // namespace hotfuse
