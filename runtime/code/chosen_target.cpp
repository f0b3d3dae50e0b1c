#include "runtime/code/chosen_target.hpp"

#include "hotfuse/options.hpp"
#include "runtime/code/bundles.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime {

const codegen::Target& cpu_target() {
  const codegen::Target& target = target_with_bundles(options().cpu_target);
  require_runs_here(target);
  return target;
}

ir::Machine machine_for(const codegen::Target& target) {
  ir::Machine machine = target.machine;
  machine.fuses = options().fusion;
  return machine;
}

ir::Arithmetic arithmetic_for(const codegen::Target& target) {
  const Options chosen = options();
  ir::Arithmetic arithmetic = target.arithmetic;
  arithmetic.fast_math = chosen.fast_math;
  arithmetic.flush_subnormals = chosen.flush_subnormals;
  return arithmetic;
}

void require_runs_here(const codegen::Target& target) {
  if (codegen::runs_here(target)) return;
  fail(ErrorKind::Value, "cpu_target: code for {} cannot run on this CPU, whose best target is {}",
       target.name, codegen::host_target().name);
}

}  // namespace hotfuse::runtime
