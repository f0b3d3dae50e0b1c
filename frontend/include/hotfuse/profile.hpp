#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "hotfuse/export.hpp"

namespace hotfuse {

/// Records where Hotfuse's time goes, on every thread, until `stop` or its own end. Its memory is
/// bounded. The outputs are those of `hotfuse profile`, and cover all that it has recorded so far.
class HOTFUSE_API Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  void stop();

  /// One screen of text.
  [[nodiscard]] std::string summary() const;
  /// A saved profile. It holds the kernels' code, for which the compiler runs.
  [[nodiscard]] std::string json() const;
  /// The same as a page.
  [[nodiscard]] std::string html() const;
  /// In Chrome's format, for Perfetto.
  [[nodiscard]] std::string trace() const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

/// Marks its own lifetime, such as an epoch. A profile sets the first range of each name beside the
/// later ones. With no profiler, it does nothing.
class HOTFUSE_API ProfileRange {
 public:
  explicit ProfileRange(std::string_view name);
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;
  ~ProfileRange();

 private:
  std::uint64_t range_;
};

namespace detail {

/// Tells any profiler that the host framework runs this operation itself.
HOTFUSE_API void report_fallback(std::string_view operation, std::string_view reason,
                                 std::string_view file, std::uint32_t line);

}  // namespace detail
}  // namespace hotfuse
