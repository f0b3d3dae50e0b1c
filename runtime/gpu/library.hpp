// A vendor's shared library, which stays loaded for the life of the process.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hotfuse::runtime::gpu {

/// Where a toolkit is installed when the loader does not know of it.
struct Toolkit {
  const char* variable = nullptr;  ///< May name its root.
  const char* root = nullptr;      ///< The usual one.
  const char* folder = nullptr;    ///< Of libraries, under the root.
};

class Library {
 public:
  /// The first of `names` that the host has loaded, else the first that loads. The error says
  /// `advice`, and then what the loader said.
  Library(std::span<const char* const> names, const Toolkit& toolkit, std::string_view advice);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// The file, as the loader found it.
  [[nodiscard]] std::string path() const;

  /// Null if there is no such symbol.
  [[nodiscard]] void* find(const char* symbol) const;

  /// Throws if there is none.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  [[nodiscard]] void* require(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace hotfuse::runtime::gpu

// For the lists of calls: as members of a struct, and bound to `library`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HOTFUSE_DECLARE_CALL(symbol, parameters) int(*symbol) parameters = nullptr;
#define HOTFUSE_BIND_CALL(symbol, parameters) library.bind(symbol, #symbol);
// NOLINTEND(bugprone-macro-parentheses)
