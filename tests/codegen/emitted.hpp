// Runs a function written directly against the Emitter, on each CPU target that runs here.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "codegen/gpu_target.hpp"
#include "codegen/llvm/compile.hpp"
#include "runtime/code/kernel_store.hpp"

namespace hotfuse::codegen {

/// An Emitter, with shorthands.
struct Writer {
  Emitter& emitter;
  Entry entry;

  Emitter* operator->() const { return &emitter; }

  [[nodiscard]] Value number(std::int64_t value, DType dtype = DType::Int64) const {
    return emitter.constant(dtype, bits_from_int(dtype, value));
  }
  [[nodiscard]] Value at(Value pointer, std::int64_t index, DType dtype) const {
    return emitter.advance(pointer, number(index), dtype);
  }
  [[nodiscard]] Value word(int index) const {
    return emitter.load(at(entry.records, index, DType::Int64), DType::Int64, {});
  }
  [[nodiscard]] Value pointer(int index) const {
    return emitter.to_pointer(
        emitter.load(at(entry.records, index, DType::Int64), DType::Int64, {}));
  }
  [[nodiscard]] Value apply(ir::Op op, DType dtype, std::initializer_list<Value> operands) const {
    return emitter.apply(op, dtype, {operands.begin(), operands.size()});
  }
};

using Body = std::function<void(const Writer&)>;

inline constexpr Lanes kContiguous{.kind = Lanes::Kind::Contiguous};

inline Code compile_body(const Target& target, const Body& body, Output output = Output::Code,
                         const std::optional<ir::Arithmetic>& arithmetic = {}) {
  return compile_with_llvm(target, arithmetic.value_or(target.arithmetic), output,
                           [&](Emitter& emitter) { body({emitter, emitter.begin("test")}); });
}

inline std::int64_t address(const void* pointer) { return reinterpret_cast<std::int64_t>(pointer); }

class Emitted {
 public:
  Emitted(const Target& target, const Body& body) : kernel_(compile_body(target, body)) {}

  void operator()(std::initializer_list<std::int64_t> record, std::int64_t first = 0,
                  std::int64_t end = 1, std::byte* scratch = nullptr) const {
    kernel_.entry()(record.begin(), first, end, scratch);
  }

 private:
  runtime::LoadedKernel kernel_;
};

inline bool is_gpu(const Target& target) { return target.machine.is_gpu(); }

/// The names of the wanted targets, less those that are newer than this build's LLVM.
inline std::vector<std::string> compilable_targets(bool (*wanted)(const Target&) = nullptr) {
  std::vector<std::string> names;
  for (const Target& target : targets()) {
    if (target.first_llvm > llvm_major()) continue;
    if (wanted == nullptr || wanted(target)) names.emplace_back(target.name);
  }
  return names;
}

/// A test that is run for each of several targets, by name.
struct TargetTest : testing::TestWithParam<std::string> {
  const Target& target = find_target(GetParam());

  static std::string label(const testing::TestParamInfo<std::string>& info) {
    std::string name = info.param;
    std::ranges::replace(name, '-', '_');
    return name;
  }
};

}  // namespace hotfuse::codegen
