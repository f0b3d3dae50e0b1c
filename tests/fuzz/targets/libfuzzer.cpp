// What libFuzzer calls. It leaves alone the arguments that begin with two dashes:
//   fuzzer --list                  prints the names of the targets
//   fuzzer --seed-NAME FOLDER      writes a target's seeds
//   fuzzer --NAME [ARGUMENT...]    fuzzes it, or runs it on files
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "fuzz/targets/target.hpp"

namespace {

using namespace hotfuse::fuzz;

const Target* chosen = nullptr;

void write_seeds(const Target& target, std::string_view folder) {
  const Strings seeds = target.seeds();
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    std::ofstream(fmt::format("{}/seed-{}", folder, i), std::ios::binary) << seeds[i];
  }
}

}  // namespace

extern "C" {

/// Weak, since only libFuzzer has it.
[[gnu::weak]] std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::string_view first = *count > 1 ? (*arguments)[1] : "";
  for (const Target* target : targets()) {
    if (first == "--list") fmt::print("{}\n", target->name);
    if (first == fmt::format("--{}", target->name)) chosen = target;
    if (first == fmt::format("--seed-{}", target->name) && *count == 3) {
      write_seeds(*target, (*arguments)[2]);
      std::exit(0);
    }
  }
  if (chosen != nullptr) return 0;
  if (first == "--list") std::exit(0);
  fmt::print(stderr, "usage: fuzzer --list | --seed-NAME FOLDER | --NAME [ARGUMENT...]\n");
  std::exit(2);
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) noexcept {
  accepts(*chosen, {data, size});
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most, unsigned seed) {
  static const Strings words = chosen->words != nullptr ? chosen->words() : Strings();
  if (seed % (words.empty() ? 2 : 4) == 0) return LLVMFuzzerMutate(data, size, most);
  return mutate({data, size}, words, seed).copy(data, most);
}
}
