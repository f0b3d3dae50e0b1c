// Bundles: files of kernels that were compiled ahead of time, and of functions that need no source.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hotfuse/text.hpp"

namespace hotfuse {

/// A function from a bundle. It keeps the bundle loaded. Copies are cheap, and any thread may call
/// one.
class HOTFUSE_API BundledFunction {
 public:
  struct Port {
    std::string name;
    DType dtype = DType::Float32;
    Shape shape;
  };

  /// In the order of their names.
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;

  /// Takes every input, with exactly its dtype and shape; a number serves for a 0-d one. It runs
  /// where a jitted function would, and cannot be called while a function is being traced.
  NamedArrays operator()(const NamedArrays& inputs) const;

 private:
  friend class Bundle;
  struct Data;
  explicit BundledFunction(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

/// A loaded bundle. Its kernels serve the whole process for as long as it, a copy of it or one of
/// its functions lives. Each error names the bundle and the cause.
class HOTFUSE_API Bundle {
 public:
  /// Maps the file, read-only.
  [[nodiscard]] static Bundle load(const std::string& path);
  /// Uses the bytes in place, at any alignment, so they must outlive it. `name` is for messages.
  [[nodiscard]] static Bundle from_bytes(std::span<const std::byte> bytes,
                                         const std::string& name = "<memory>");

  [[nodiscard]] std::vector<std::string> targets() const;
  [[nodiscard]] std::vector<std::string> functions() const;
  [[nodiscard]] BundledFunction function(const std::string& name) const;

 private:
  struct Data;
  explicit Bundle(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

/// Gathers graphs, and compiles them into a bundle for any targets, with no GPU present. An `add`
/// that throws adds nothing. One thread may use it at a time.
class HOTFUSE_API Precompiler {
 public:
  using Function = std::function<NamedArrays(const NamedArrays&)>;
  /// `stage` is "planning" and then "compiling". An exception from it stops the work.
  using Progress = std::function<void(std::string_view stage, std::size_t done, std::size_t total)>;

  Precompiler();
  Precompiler(Precompiler&&) noexcept;
  Precompiler& operator=(Precompiler&&) noexcept;
  ~Precompiler();

  /// Calls `work`, and adds every graph that any thread uses meanwhile.
  void add_calls(const std::function<void()>& work);

  /// Runs a program, found on PATH, with its arguments and no shell. Adds every graph that it or
  /// its child processes use. Throws if it fails, or uses none.
  void add_command(const std::vector<std::string>& command);

  /// Adds a function that `Bundle::function` gives back, for inputs of the types of `like`. The
  /// arrays that it captures are stored with it. A `Program` is such a function.
  void add_function(const std::string& name, const Function& function, const NamedArrays& like);

  /// Adds the graphs and functions of a bundle, which this or an earlier release made.
  void add_bundle(const std::string& path);

  /// A target is a name such as "host", "x86-64-v3", "sm_90" or "gfx906". If it throws, a file at
  /// `path` is as it was.
  void write(const std::string& path, const std::vector<std::string>& targets,
             const Progress& progress = {}) const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace hotfuse
