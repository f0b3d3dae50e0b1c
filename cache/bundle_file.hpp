// The container of a bundle: named parts, each with its own checksum, so that opening one reads
// only its index. docs/bundles.md documents the layout, which every later release must open.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/file.hpp"
#include "support/hash.hpp"

namespace hotfuse::cache {

/// Equal parts give equal bytes.
std::string pack_bundle(const std::map<std::string, std::string>& parts);

/// Immutable. Each error names the file and the cause.
class BundleFile {
 public:
  struct Part {
    std::string_view name;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    Digest checksum;
  };

  /// Maps the file, read-only.
  explicit BundleFile(const std::string& path);
  /// Over memory that outlives it, at any alignment. `name` is for messages.
  BundleFile(std::string_view bytes, std::string name);
  BundleFile(const BundleFile&) = delete;
  BundleFile& operator=(const BundleFile&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }

  /// Null if there is none.
  [[nodiscard]] const Part* find(std::string_view name) const;
  /// The parts whose names begin so, in the order of their names.
  [[nodiscard]] std::span<const Part> under(std::string_view prefix) const;
  /// The rest of their names.
  [[nodiscard]] std::vector<std::string> names_under(std::string_view prefix) const;
  /// A copy that has been checked, and so stays sound whatever then happens to the file.
  [[nodiscard]] std::string read(const Part& part) const;

  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  void read_index();

  std::string name_;
  FileDescriptor file_;
  std::shared_ptr<void> mapping_;
  std::string_view bytes_;
  std::string index_;
  std::vector<Part> parts_;  ///< Their names view `index_`.
};

}  // namespace hotfuse::cache
