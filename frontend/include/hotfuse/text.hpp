// The .fuse text format: programs that can be called, and functions printed as programs.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "hotfuse/autodiff.hpp"

namespace hotfuse {

/// Arrays by name. One inside a list or a record is named by its path, such as "params.0.weight".
using NamedArrays = std::map<std::string, Array>;

/// A parsed .fuse program. Copies are cheap, and any thread may use one. An error in the program
/// begins with "file:line:column: ".
class HOTFUSE_API Program {
 public:
  /// `name` stands for the file in messages.
  static Program parse(std::string_view source, const std::string& name = "<text>");
  static Program load(const std::string& path);

  /// All the inputs and the initial state: those `given`, else the value that the program states,
  /// else random numbers.
  [[nodiscard]] NamedArrays initialize(const NamedArrays& given = {}, std::uint64_t seed = 0) const;

  /// One step: the outputs, and the next state. An input that is left out takes the value that the
  /// program states. It is traced at each call, like any function, so pass it to `jit` for a loop.
  NamedArrays operator()(const NamedArrays& inputs, std::uint64_t seed = 0) const;

 private:
  struct Data;
  explicit Program(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

namespace detail {

HOTFUSE_API std::string flat_to_fuse(const FlatFunction& function, Leaves arguments);

}  // namespace detail

/// A program that gives the same bits as `function` for arguments of these types. Its inputs x0,
/// x1, ... are the leaves of the arguments, and its outputs y0, y1, ... those of the result. The
/// arrays that the function captures are written out in full.
template <class F, class... Args>
std::string to_fuse(const F& function, const Args&... arguments) {
  using Arguments = std::tuple<detail::Tree<const Args&>...>;
  const Arguments like(arguments...);
  std::optional<detail::Applied<F, Arguments>> output;
  return detail::flat_to_fuse(detail::flat_function(function, like, output), tree_leaves(like));
}

}  // namespace hotfuse
