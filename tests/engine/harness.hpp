// Runs graphs through the whole engine, on inputs laid out as a case says.
#pragma once

#include <gtest/gtest.h>

#include "../support/full_run.hpp"
#include "hotfuse/options.hpp"
#include "reference/random_graph.hpp"

namespace hotfuse::testing {

/// The outputs, from the default device. Throws if an input that was not donated changes.
/// An input that is not donated ends at an unreadable page, so that reading past it is a crash.
/// On the CPU it throws too unless the interpreter gives the same bits.
std::vector<reference::Values> execute(const ir::Graph& graph,
                                       std::span<const reference::Values> inputs,
                                       std::span<const ir::InputLayout> layouts);

/// With dense inputs.
std::vector<reference::Values> execute(const ir::Graph& graph,
                                       std::span<const reference::Values> inputs);

/// Empty if the case is executed and gives what it expects. Otherwise the kind of fault comes
/// first, up to a colon.
std::string fault_in(const reference::Case& test);

/// The greatest magnitude.
double largest(DType dtype, const reference::Values& values);

using harness::case_count;

/// The names of the CPU targets that run here, or those in HOTFUSE_TEST_TARGETS. There is only one
/// if the default device is a GPU.
std::vector<std::string> cpu_targets();

void choose_cpu_target(const std::string& name);

/// Runs each test once for each of them.
class OnEachTarget : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { choose_cpu_target(GetParam()); }
  void TearDown() override { set_options(before_); }

 private:
  Options before_ = options();
};

std::string target_label(const ::testing::TestParamInfo<std::string>& target);

}  // namespace hotfuse::testing
