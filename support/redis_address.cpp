#include "support/redis_address.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "support/error.hpp"
#include "support/split.hpp"

namespace hotfuse {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kScheme = "redis://";
constexpr std::array<std::pair<std::string_view, std::int64_t>, 5> kMillisecondsPerUnit{
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};

template <class Number>
std::optional<Number> number(std::string_view text, int base = 10) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Positive. A bare number is seconds.
std::optional<milliseconds> duration(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  const std::string_view unit = digits.size() == text.size() ? "s" : text.substr(digits.size());
  const std::uint32_t count = number<std::uint32_t>(digits).value_or(0);
  for (const auto& [name, length] : kMillisecondsPerUnit) {
    if (name == unit && count > 0) return milliseconds(count * length);
  }
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view what) : what_(what) {}

  RedisAddress parse(std::string_view text) {
    require(!text.starts_with("rediss://"), "asks for TLS, which is not supported; use a tunnel");
    require(text.starts_with(kScheme), "does not begin with redis://");
    text.remove_prefix(kScheme.size());
    // The last "@", so that a password may hold any character but "%" as it is.
    if (const std::size_t at = text.rfind('@'); at != std::string_view::npos) {
      read_credentials(text.substr(0, at));
      text.remove_prefix(at + 1);
    }
    std::string_view path = take_until(text, '?');
    read_server(take_until(path, '/'));
    if (!path.empty()) {
      address_.database = expect(number<std::uint32_t>(path), "has a database that is no number");
    }
    while (!text.empty()) read_parameter(take_until(text, '&'));
    return address_;
  }

 private:
  void require(bool holds, std::string_view fault) const {
    if (holds) return;
    fail(ErrorKind::Value,
         "{} {}. It is not shown, as it may hold a password. Its form is "
         "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?NAME=VALUE&...]",
         what_, fault);
  }

  template <class T>
  [[nodiscard]] T expect(std::optional<T> value, std::string_view fault) const {
    require(value.has_value(), fault);
    return *value;
  }

  [[nodiscard]] std::string unescaped(std::string_view text) const {
    std::string result;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] != '%') {
        result += text[i];
        continue;
      }
      const auto byte =
          i + 2 < text.size() ? number<std::uint8_t>(text.substr(i + 1, 2), 16) : std::nullopt;
      result += static_cast<char>(expect(byte, "has a % that is no escape; write it as %25"));
      i += 2;
    }
    return result;
  }

  /// With no colon it is a password, as for redis-cli.
  void read_credentials(std::string_view text) {
    if (text.find(':') != std::string_view::npos) address_.user = unescaped(take_until(text, ':'));
    address_.password = unescaped(text);
  }

  void read_server(std::string_view text) {
    const bool is_bracketed = text.starts_with('[');
    const std::size_t end = is_bracketed ? text.find(']') : std::min(text.find(':'), text.size());
    require(end != std::string_view::npos, "has a [ that is not closed");
    address_.host = is_bracketed ? text.substr(1, end - 1) : text.substr(0, end);
    const auto is_allowed = [](char c) {
      return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
             std::string_view("-._:%").find(c) != std::string_view::npos;
    };
    require(!address_.host.empty(), "names no host");
    require(std::ranges::all_of(address_.host, is_allowed), "has a host that is no host's name");
    text.remove_prefix(is_bracketed ? end + 1 : end);
    if (text.empty()) return;
    address_.port = text.starts_with(':') ? number<std::uint16_t>(text.substr(1)).value_or(0) : 0;
    require(address_.port != 0, "has a port that is not a number from 1 to 65535");
  }

  void read_parameter(std::string_view value) {
    const std::string_view name = take_until(value, '=');
    if (name == "read_only") {
      address_.read_only = value == "1" || value == "true";
      require(address_.read_only || value == "0" || value == "false",
              "has a read_only that is not 1 or 0");
    } else if (name == "expire") {
      address_.expire = expect(duration(value), "has an expire that is not a time such as 30d");
    } else if (name == "timeout") {
      address_.timeout = expect(duration(value), "has a timeout that is not a time such as 200ms");
      require(address_.timeout <= std::chrono::minutes(1), "has a timeout of more than a minute");
    } else if (name == "wait") {
      address_.wait = value == "0"
                          ? milliseconds(0)
                          : expect(duration(value), "has a wait that is not a time such as 2s");
      require(address_.wait <= std::chrono::minutes(1), "has a wait of more than a minute");
    } else {
      require(false, "has a parameter that is not read_only, expire, timeout or wait");
    }
  }

  std::string_view what_;
  RedisAddress address_;
};

}  // namespace

std::string RedisAddress::shown() const {
  const bool needs_brackets = host.find(':') != std::string::npos;
  return fmt::format("{}{}:{}/{}", kScheme, needs_brackets ? fmt::format("[{}]", host) : host, port,
                     database);
}

RedisAddress parse_redis_address(std::string_view text, std::string_view what) {
  return Parser(what).parse(text);
}

std::string format_duration(milliseconds duration) {
  const auto& [name, length] = *std::ranges::find_if(
      kMillisecondsPerUnit, [&](const auto& unit) { return duration.count() % unit.second == 0; });
  return fmt::format("{}{}", duration.count() / length, name);
}

}  // namespace hotfuse
