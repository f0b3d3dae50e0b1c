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
  std::int64_t size =
      0;  ///< In instructions. One with steps has a budget of its own, and counts as 0.
};

class LaunchBuilder {
 public:
  LaunchBuilder(const Pieces& pieces, std::span<const Address> addresses, Plan& plan)
      : pieces_(pieces), addresses_(addresses), plan_(plan) {}

  void run(std::vector<Task>& tasks) {
    std::vector<ProgramId> program_of;
    program_of.reserve(tasks.size());
    for (std::span<Task> rest = tasks; !rest.empty();) {
      const std::size_t count =
          std::ranges::equal_range(rest, rest[0].level, {}, &Task::level).size();
      intern_level(rest.first(count), program_of);
      rest = rest.subspan(count);
    }
    for (std::size_t first = 0; first < tasks.size();) {
      std::map<ProgramId, std::vector<const Task*>> tables;
      const int level = tasks[first].level;
      for (; first < tasks.size() && tasks[first].level == level; ++first) {
        const Task& task = tasks[first];
        if (task.gemm) {
          add_library_launch(task, *task.gemm);
        } else if (task.nested) {
          add_loop(task, *task.nested);
        } else {
          tables[program_of[first]].push_back(&task);
        }
      }
      add_level(tables);
    }
  }

 private:
  using Tables = std::map<ProgramId, std::vector<const Task*>>;

  ProgramId intern(TileProgram code, int level) {
    const auto [entry, is_new] =
        program_ids_.try_emplace(serialize(code), static_cast<ProgramId>(programs_.size()));
    if (is_new) {
      Program& program = programs_.emplace_back(Program{std::move(code), level});
      for (const Stage& stage : program.code.stages) {
        if (program.code.step_words == 0) program.size += std::ssize(stage.body.instructions);
      }
    }
    programs_[entry->second].is_one_level &= programs_[entry->second].level == level;
    return entry->second;
  }

  /// The tasks of a level that have steps share one program, with each of their stages once.
  void intern_level(std::span<Task> tasks, std::vector<ProgramId>& program_of) {
    struct Pool {
      TileProgram program;
      std::unordered_map<std::string, std::int64_t> numbers;
      std::vector<std::size_t> users;
    };
    std::map<std::uint32_t, Pool> pools;
    for (Task& task : tasks) {
      const bool is_plain = !task.gemm && !task.nested && task.program.step_words == 0;
      program_of.push_back(is_plain ? intern(std::move(task.program), task.level) : 0);
      if (is_plain || task.program.step_words == 0) continue;
      Pool& pool = pools[task.program.parallel_axes];
      pool.users.push_back(program_of.size() - 1);
      pool.program.parallel_axes = task.program.parallel_axes;
      pool.program.step_words = std::max(pool.program.step_words, task.program.step_words);
      std::size_t word = kHeaderWords + task.program.parallel_axes;
      for (Stage& stage : task.program.stages) {
        const auto [entry, is_new] =
            pool.numbers.try_emplace(serialize(stage), pool.numbers.size());
        task.record[word] = entry->second;
        word += 1 + stage.argument_count;
        if (is_new) pool.program.stages.push_back(std::move(stage));
      }
    }
    for (auto& [axes, pool] : pools) {
      const ProgramId id = intern(std::move(pool.program), tasks[0].level);
      for (const std::size_t user : pool.users) program_of[user] = id;
    }
  }

  void add_level(const Tables& tables) {
    // Every record of a launch is as wide as the widest.
    constexpr std::size_t kMostSharedWords = std::size_t{1} << 17;
    std::vector<ProgramId> shared;
    std::int64_t size = 0;
    std::size_t records = 0;
    std::size_t width = 0;
    for (const auto& [id, tasks] : tables) {
      const Program& program = programs_[id];
      // In a kernel with others, a program that another level uses too would be compiled twice.
      if (!program.is_one_level) {
        add_kernel_launch({id}, tables);
        continue;
      }
      const std::size_t words = program.code.record_words();
      const bool pads = std::max(width, words) > 4 * std::min(width, words) &&
                        (records + tasks.size()) * std::max(width, words) > kMostSharedWords;
      if (!shared.empty() && (shared.size() == budget::kKernelPrograms || pads ||
                              size + program.size > budget::kKernelInstructions)) {
        add_kernel_launch(std::exchange(shared, {}), tables);
        size = 0;
        records = width = 0;
      }
      size += program.size;
      records += tasks.size();
      width = std::max(width, words);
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
  }

  void add_library_launch(const Task& task, GemmLaunch launch) {
    launch.a.address = address(task.reads[0], launch.a.address.offset);
    launch.b.address = address(task.reads[1], launch.b.address.offset);
    launch.c = address(task.writes[0], 0);
    plan_.launches.emplace_back(std::move(launch));
    plan_.origins.emplace_back();
    note_origin(task);
  }

  /// The body's launches become the plan's own, in the outer plan's memory.
  void add_loop(const Task& task, const NestedPlan& loop) {
    const Plan& body = loop.body;
    const auto outer = [&](Address inner) {
      const auto [buffer, offset] = loop.blocks[inner.block];
      return address(buffer, offset + inner.offset);
    };
    Repeat repeat{body.launches.size(), loop.rounds, {}};
    if (loop.condition) repeat.condition = address(*loop.condition, 0);
    plan_.launches.emplace_back(repeat);
    plan_.origins.emplace_back();
    note_origin(task);
    for (Launch launch : body.launches) {
      if (auto* kernel = std::get_if<KernelLaunch>(&launch)) {
        const auto same = std::ranges::find(plan_.kernels, body.kernels[kernel->kernel]);
        const auto number = static_cast<std::uint32_t>(same - plan_.kernels.begin());
        if (same == plan_.kernels.end()) plan_.kernels.push_back(body.kernels[kernel->kernel]);
        kernel->kernel = number;
        kernel->first_word += plan_.words.size();
        kernel->first_patch += plan_.patches.size();
      } else if (auto* gemm = std::get_if<GemmLaunch>(&launch)) {
        for (Address* each : {&gemm->a.address, &gemm->b.address, &gemm->c}) *each = outer(*each);
      } else if (auto& condition = std::get<Repeat>(launch).condition) {
        condition = outer(*condition);
      }
      plan_.launches.push_back(std::move(launch));
    }
    plan_.origins.insert(plan_.origins.end(), body.origins.begin(), body.origins.end());
    for (const auto [word, inner] : body.patches) {
      plan_.patches.push_back({plan_.words.size() + word, outer(inner)});
    }
    plan_.words.insert(plan_.words.end(), body.words.begin(), body.words.end());
    plan_.scratch_bytes = std::max(plan_.scratch_bytes, body.scratch_bytes);
  }

  void note_origin(const Task& task) {
    Origin& origin = plan_.origins.back();
    for (const BufferId written : task.writes) origin.results.push_back(pieces_[written].node);
    for (const BufferId read : task.reads) origin.reads.push_back(pieces_[read].node);
    origin.nodes.insert(origin.nodes.end(), task.nodes.begin(), task.nodes.end());
    origin.bytes_read += task.traffic.bytes_read;
    origin.bytes_written += task.traffic.bytes_written;
    origin.cuts.insert(origin.cuts.end(), task.cuts.begin(), task.cuts.end());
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
