#include "ir/launches.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

namespace hotfuse::ir {
namespace {

using ProgramId = std::uint32_t;

struct Program {
  TileProgram code;
  int level = 0;
  bool is_one_level = true;
  int size = 0;  ///< In instructions.
};

class LaunchBuilder {
 public:
  LaunchBuilder(const Pieces& pieces, std::span<const Address> addresses, Plan& plan)
      : pieces_(pieces), addresses_(addresses), plan_(plan) {}

  void run(std::vector<Task>& tasks) {
    std::vector<ProgramId> program_of;
    program_of.reserve(tasks.size());
    for (Task& task : tasks) program_of.push_back(task.gemm ? 0 : intern(task));
    for (std::size_t first = 0; first < tasks.size();) {
      std::map<ProgramId, std::vector<const Task*>> tables;
      const int level = tasks[first].level;
      for (; first < tasks.size() && tasks[first].level == level; ++first) {
        const Task& task = tasks[first];
        if (task.gemm) {
          add_library_launch(task, *task.gemm);
        } else {
          tables[program_of[first]].push_back(&task);
        }
      }
      add_level(tables);
    }
  }

 private:
  using Tables = std::map<ProgramId, std::vector<const Task*>>;

  ProgramId intern(Task& task) {
    const auto [entry, is_new] =
        program_ids_.try_emplace(serialize(task.program), static_cast<ProgramId>(programs_.size()));
    if (is_new) {
      Program& program = programs_.emplace_back(Program{std::move(task.program), task.level});
      for (const Stage& stage : program.code.stages) {
        program.size += static_cast<int>(stage.body.instructions.size());
      }
    }
    programs_[entry->second].is_one_level &= programs_[entry->second].level == task.level;
    return entry->second;
  }

  void add_level(const Tables& tables) {
    std::vector<ProgramId> shared;
    int size = 0;
    for (const auto& [id, tasks] : tables) {
      // In a kernel with others, a program that another level uses too would be compiled twice.
      if (!programs_[id].is_one_level) {
        add_kernel_launch({id}, tables);
        continue;
      }
      size += programs_[id].size;
      if (!shared.empty() &&
          (shared.size() == budget::kKernelPrograms || size > budget::kProgramCost)) {
        add_kernel_launch(std::exchange(shared, {}), tables);
        size = programs_[id].size;
      }
      shared.push_back(id);
    }
    if (!shared.empty()) add_kernel_launch(shared, tables);
  }

  std::uint32_t kernel_of(const std::vector<ProgramId>& ids) {
    const auto [entry, is_new] =
        kernel_ids_.try_emplace(ids, static_cast<std::uint32_t>(plan_.kernels.size()));
    if (is_new) {
      Kernel& kernel = plan_.kernels.emplace_back();
      for (const ProgramId id : ids) kernel.programs.push_back(programs_[id].code);
    }
    return entry->second;
  }

  [[nodiscard]] Address address(BufferId buffer, std::int64_t offset) const {
    return {addresses_[index(buffer)].block, addresses_[index(buffer)].offset + offset};
  }

  void add_kernel_launch(const std::vector<ProgramId>& ids, const Tables& tables) {
    KernelLaunch launch{.kernel = kernel_of(ids),
                        .first_word = plan_.words.size(),
                        .first_patch = plan_.patches.size()};
    launch.record_words = plan_.kernels[launch.kernel].record_words();
    plan_.origins.emplace_back();
    for (std::size_t program = 0; program < ids.size(); ++program) {
      for (const Task* task : tables.at(ids[program])) {
        const std::size_t start = plan_.words.size();
        plan_.words.insert(plan_.words.end(), task->record.begin(), task->record.end());
        plan_.words.resize(start + launch.record_words);
        plan_.words[start + kProgramWord] = static_cast<std::int64_t>(program);
        plan_.words[start + kFirstGroupWord] = launch.groups;
        for (const Reference& reference : task->references) {
          plan_.patches.push_back(
              {start + reference.word, address(reference.buffer, reference.offset)});
        }
        ++launch.records;
        launch.groups += task->groups;
        launch.work += task->work;
        launch.scratch_bytes = std::max(launch.scratch_bytes, task->scratch_bytes);
        note_origin(*task);
      }
    }
    launch.patches = plan_.patches.size() - launch.first_patch;
    plan_.scratch_bytes = std::max(plan_.scratch_bytes, launch.scratch_bytes);
    plan_.launches.emplace_back(launch);
    tidy_origin();
  }

  void add_library_launch(const Task& task, GemmLaunch launch) {
    launch.a.address = address(task.reads[0], launch.a.address.offset);
    launch.b.address = address(task.reads[1], launch.b.address.offset);
    launch.c = address(task.writes[0], 0);
    plan_.launches.emplace_back(std::move(launch));
    plan_.origins.emplace_back();
    note_origin(task);
    tidy_origin();
  }

  void note_origin(const Task& task) {
    Origin& origin = plan_.origins.back();
    for (const BufferId written : task.writes) origin.results.push_back(pieces_[written].node);
    origin.cuts.insert(origin.cuts.end(), task.cuts.begin(), task.cuts.end());
  }

  void tidy_origin() {
    auto& [results, cuts] = plan_.origins.back();
    std::ranges::sort(results);
    results.erase(std::ranges::unique(results).begin(), results.end());
    std::ranges::sort(cuts, {}, [](const Cut& cut) { return std::pair(cut.node, cut.reason); });
    cuts.erase(std::ranges::unique(cuts, {}, &Cut::node).begin(), cuts.end());
  }

  const Pieces& pieces_;
  std::span<const Address> addresses_;
  Plan& plan_;
  std::vector<Program> programs_;
  std::unordered_map<std::string, ProgramId> program_ids_;
  std::map<std::vector<ProgramId>, std::uint32_t> kernel_ids_;
};

}  // namespace

void add_launches(const Pieces& pieces, std::vector<Task> tasks, std::span<const Address> addresses,
                  Plan& plan) {
  std::erase_if(tasks, [](const Task& task) { return task.is_needless; });
  LaunchBuilder(pieces, addresses, plan).run(tasks);
}

}  // namespace hotfuse::ir
