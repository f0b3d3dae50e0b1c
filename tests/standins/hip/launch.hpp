// Modules, their functions, and the rules of hipModuleLaunchKernel.
#pragma once

#include <memory>

#include "standins/hip/code_object.hpp"
#include "standins/hip/executor/execute.hpp"
#include "standins/hip/runtime.hpp"

namespace standin::amd {

struct Module {
  int device = 0;
  CodeObject object;
  std::map<std::string, void*> functions;  ///< The handles given out so far.
  bool is_loaded = true;
};

struct Function {
  std::shared_ptr<const Module> module;
  KernelInfo kernel;
  Program program;
};

/// Refuses code for another chip, or of a version that this release does not know.
std::shared_ptr<Module> load_module(const void* image);

std::shared_ptr<Function> load_function(const std::shared_ptr<Module>& module,
                                        const std::string& name);

/// Checks the launch, copies its arguments and queues it.
void launch(const std::shared_ptr<Function>& function, const Geometry& geometry, Stream& stream,
            void** parameters, void** extra);

}  // namespace standin::amd
