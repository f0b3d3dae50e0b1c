// Buffers that overwrite one another form a chain, which has one home: a donated input if it begins
// in one, else a block of its own if it ends in an output, and else a part of the arena.
#include "ir/memory_plan.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "ir/arena.hpp"

namespace hotfuse::ir {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

struct Life {
  int first = kForever;  ///< The level that first writes it.
  int last = -1;         ///< The last level that uses it.
  int last_readers = 0;  ///< How many tasks read it there.
  bool is_overwritten = false;
  BufferId head{};  ///< The first buffer of its chain. Its life is that of the whole chain.
};

class MemoryPlanner {
 public:
  MemoryPlanner(const Pieces& pieces, std::span<const InputLayout> inputs, std::size_t carried,
                Plan& plan)
      : pieces_(pieces),
        inputs_(inputs),
        carried_(carried),
        plan_(plan),
        lives_(pieces.buffers.size()),
        addresses_(pieces.buffers.size()) {}

  std::vector<Address> run(std::vector<Task>& tasks) && {
    measure_lives(tasks);
    place_carries(tasks);
    for (Task& task : tasks) task.is_needless = overwrite(task) && task.is_copy;
    for (const Life& each : lives_)
      life(each.head).last = std::max(life(each.head).last, each.last);
    place_outputs();
    place_in_arena();
    for (std::size_t i = 0; i < lives_.size(); ++i)
      addresses_[i] = addresses_[index(lives_[i].head)];
    for (const BufferId output : pieces_.outputs) {
      plan_.outputs.push_back(addresses_[index(output)].block);
    }
    for (const Task& task : tasks) {
      for (const BufferId written : task.writes) {
        const std::uint32_t block = addresses_[index(written)].block;
        if (block < inputs_.size()) plan_.overwritten.push_back(block);
      }
    }
    std::ranges::sort(plan_.overwritten);
    plan_.overwritten.erase(std::ranges::unique(plan_.overwritten).begin(),
                            plan_.overwritten.end());
    return std::move(addresses_);
  }

 private:
  Life& life(BufferId id) { return lives_[index(id)]; }
  [[nodiscard]] bool is_input(BufferId id) const { return index(id) < inputs_.size(); }

  void measure_lives(std::span<const Task> tasks) {
    for (std::size_t i = 0; i < lives_.size(); ++i) lives_[i].head = static_cast<BufferId>(i);
    for (const Task& task : tasks) {
      for (const BufferId id : task.reads) {
        life(id).last_readers = life(id).last == task.level ? life(id).last_readers + 1 : 1;
        life(id).last = task.level;
      }
      for (const BufferId id : task.writes) {
        life(id).first = std::min(life(id).first, task.level);
        life(id).last = task.level;
      }
    }
    for (const BufferId output : pieces_.outputs) life(output).last = kForever;
  }

  /// A carry's next value is made where the carry is if that is done with by then, or is read
  /// there for the last time. Nothing else may use that place.
  void place_carries(std::span<const Task> tasks) {
    for (std::size_t i = 0; i < carried_; ++i) {
      const auto input = static_cast<BufferId>(i);
      const BufferId returned = pieces_.outputs[i];
      Life& old = life(input);
      life(returned).head = input;
      old.is_overwritten = true;
      if (pieces_[returned].writers.empty() || inputs_[i].destination == Destination::Last)
        continue;
      const BufferId next = pieces_.pieces[pieces_[returned].writers[0]].reads[0].buffer;
      const bool takes_over =
          old.last == life(next).first && old.last_readers == 1 &&
          std::ranges::any_of(
              std::ranges::equal_range(tasks, old.last, {}, &Task::level), [&](const Task& task) {
                return std::ranges::count(task.overwrites, Overwrite{next, input}) > 0;
              });
      if (life(next).last_readers == 1 && (old.last < life(next).first || takes_over)) {
        life(next).head = input;
      }
    }
  }

  /// Takes up what it can of a task's overwrites, and says whether there was any.
  bool overwrite(const Task& task) {
    bool any = false;
    for (const auto [written, read] : task.overwrites) {
      Life& old = life(read);
      any |= life(written).head == old.head;
      const bool is_ours = !is_input(read) || inputs_[index(read)].donated;
      if (!is_ours || old.last != task.level || old.last_readers != 1 || old.is_overwritten ||
          life(written).head != written || life(written).first != task.level) {
        continue;
      }
      old.is_overwritten = true;
      life(written).head = old.head;
      any = true;
    }
    return any;
  }

  /// An output that overwrites nothing can still have a donated input that is done with by then.
  void place_outputs() {
    std::map<std::int64_t, std::multimap<int, std::uint32_t>> spare;
    for (std::uint32_t i = 0; i < inputs_.size(); ++i) {
      addresses_[i].block = i;
      if (inputs_[i].donated && i >= carried_)
        spare[pieces_.buffers[i].bytes()].emplace(lives_[i].last, i);
    }
    for (std::size_t i = inputs_.size(); i < lives_.size(); ++i) {
      if (index(lives_[i].head) != i || lives_[i].last != kForever) continue;
      const std::int64_t bytes = pieces_.buffers[i].bytes();
      auto& blocks = spare[bytes];
      if (const auto busy = blocks.lower_bound(lives_[i].first);
          busy != blocks.begin() && bytes > 0) {
        addresses_[i].block = std::prev(busy)->second;
        blocks.erase(std::prev(busy));
      } else {
        addresses_[i].block = static_cast<std::uint32_t>(inputs_.size() + plan_.allocations.size());
        plan_.allocations.push_back(bytes);
      }
    }
  }

  void place_in_arena() {
    // Within a level, what is taken comes before what is released.
    std::vector<std::tuple<int, bool, std::size_t>> events;
    for (std::size_t i = inputs_.size(); i < lives_.size(); ++i) {
      const Life& chain = lives_[i];
      if (index(chain.head) != i || chain.first == kForever || chain.last == kForever) continue;
      events.emplace_back(chain.first, false, i);
      events.emplace_back(chain.last, true, i);
    }
    std::ranges::sort(events);
    Arena arena;
    const auto block = static_cast<std::uint32_t>(inputs_.size() + plan_.allocations.size());
    for (const auto& [level, ends, i] : events) {
      if (ends) {
        arena.release(addresses_[i].offset, pieces_.buffers[i].bytes());
      } else {
        addresses_[i] = {block, arena.take(pieces_.buffers[i].bytes())};
      }
    }
    plan_.arena_bytes = arena.size();
  }

  const Pieces& pieces_;
  std::span<const InputLayout> inputs_;
  std::size_t carried_;
  Plan& plan_;
  std::vector<Life> lives_;
  std::vector<Address> addresses_;
};

}  // namespace

std::vector<Address> plan_memory(const Pieces& pieces, std::span<const InputLayout> inputs,
                                 std::size_t carried, std::vector<Task>& tasks, Plan& plan) {
  return MemoryPlanner(pieces, inputs, carried, plan).run(tasks);
}

}  // namespace hotfuse::ir
