// Runs a CPU's kernel with no compiler, and gives the bits that its compiled code would. The two
// keep the same things in scratch, so either can go on where the other stopped.
#pragma once

#include <memory>
#include <vector>

#include "ir/kernel.hpp"
#include "ir/math/expand.hpp"

namespace hotfuse::runtime {

namespace interpreter {
class Stage;
struct Tile;
}  // namespace interpreter

class Interpreter {
 public:
  Interpreter(ir::Kernel kernel, ir::Arithmetic arithmetic);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  /// The memory that each thread needs beside its scratch, a multiple of ir::kAlignment.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }

  /// As the compiled kernel's entry, for one group. It allocates nothing, and does not throw.
  void run(const std::int64_t* record, std::int64_t group, std::byte* scratch,
           std::byte* memory) const;

 private:
  struct Program {
    const ir::TileProgram& code;
    bool can_pause;
    std::vector<std::unique_ptr<const interpreter::Stage>> stages;  ///< Null for those that steer.
  };

  /// Says whether it got to the end.
  static bool run_steps(const Program& program, const std::int64_t* steps, interpreter::Tile& tile,
                        std::byte* memory);

  const ir::Kernel kernel_;
  std::vector<Program> programs_;
  std::size_t memory_bytes_ = 0;
};

}  // namespace hotfuse::runtime
