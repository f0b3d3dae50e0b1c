// Runs a grid. Blocks run one at a time in a shuffled order. So do a block's warps, each as far as
// the next barrier, so a missing barrier gives wrong values. The lanes of a warp run together,
// which would hide a race between them, so shared memory also records who touched it since they
// last met.

#include <algorithm>
#include <bit>
#include <cfenv>
#include <unordered_set>
#include <utility>

#include "standins/common/machine.hpp"
#include "standins/cuda/ptx/program.hpp"

namespace standin::ptx {
namespace {

using Kind = Instruction::Kind;
constexpr Mask kAllLanes = ~Mask{0};
constexpr int kIllegalInstruction = 715;
constexpr uint64_t kSectorBytes = 32;

constexpr auto kLaneBits = [] {
  std::array<Mask, kLanes> bits{};
  for (unsigned lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

template <class T>
T* lanes_of(Row* row) {
  return reinterpret_cast<T*>(row);
}

Mask where(const Row& predicate) {
  Mask mask = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) mask |= predicate.lane[lane] & kLaneBits[lane];
  return mask;
}

template <class T>
void blend(T* __restrict to, const T* __restrict from, Mask mask) {
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const T chosen = (mask & kLaneBits[lane]) != 0 ? ~T{0} : 0;
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

/// The waiting thread may flush subnormals or round another way, and must get its flags back.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

/// Lanes of one warp that are at the same instruction.
struct Path {
  uint32_t at = 0;
  Mask lanes = 0;
  Mask awaited = 0;  ///< The lanes that must join it, or exit, before it goes on.
  bool at_barrier = false;
};

struct Warp {
  uint32_t first_thread = 0;
  Mask alive = 0;
  Row* rows = nullptr;
  std::vector<Path> paths;
  uint32_t met = 0;  ///< When its lanes last synchronised.
  std::array<Row, 3> thread_index;

  void add(const Path& path) {
    if (path.lanes == 0) return;
    for (Path& other : paths) {
      if (other.at != path.at || other.at_barrier != path.at_barrier) continue;
      other.lanes |= path.lanes;
      return;
    }
    paths.push_back(path);
  }
};

/// The last reader and writer of a place in shared memory.
struct History {
  struct Touch {
    uint32_t time = 0, thread = 0;
  };
  Touch read, written;
};

class Grid {
 public:
  Grid(Machine& machine, int device, const Kernel& kernel, const Launch& launch)
      : machine_(machine),
        kernel_(kernel),
        launch_(launch),
        global_(machine.memory, device, machine.counts),
        threads_(launch.block[0] * launch.block[1] * launch.block[2]),
        local_stride_((kernel.local_bytes + 15) / 16 * 16),
        warps_((threads_ + kLanes - 1) / kLanes),
        shared_(kernel.shared_bytes + launch.dynamic_shared_bytes),
        local_(size_t{local_stride_} * warps_.size() * kLanes),
        history_(shared_.size()) {
    // Without a barrier each warp ends before the next begins, so one set of registers serves.
    const size_t sets = kernel.has_barrier ? warps_.size() : 1;
    rows_.reserve(sets * kernel.rows);
    rows_.assign(kernel.rows, splat(~0U));
    set_constants();
    rows_.resize(sets * kernel.rows);
    for (size_t set = 1; set < sets; ++set) {
      std::copy_n(rows_.begin(), kernel.rows, &rows_[set * kernel.rows]);
    }
    for (uint32_t i = 0; i < warps_.size(); ++i) {
      Warp& warp = warps_[i];
      warp.first_thread = i * kLanes;
      warp.rows = &rows_[i % sets * kernel.rows];
      for (uint32_t lane = 0; lane < kLanes; ++lane) {
        const Dimensions index = unravel(warp.first_thread + lane, launch.block);
        for (int axis = 0; axis < 3; ++axis) warp.thread_index[axis].lane[lane] = index[axis];
      }
    }
  }

  void run() {
    const uint64_t blocks = uint64_t{launch_.grid[0]} * launch_.grid[1] * launch_.grid[2];
    constexpr uint64_t kMostShuffled = 1 << 20;
    try {
      for (uint64_t first = 0; first < blocks; first += kMostShuffled) {
        for (const uint32_t block : machine_.shuffled(std::min(blocks - first, kMostShuffled))) {
          run_block(first + block);
        }
      }
    } catch (const Failure& failure) {
      refuse(failure.code, "{}, in {} at line {} of its PTX, block ({}, {}, {}), warp {}",
             failure.why, kernel_.name, current_->line, block_[0], block_[1], block_[2],
             warp_->first_thread / kLanes);
    }
  }

 private:
  static Row splat(uint32_t value) {
    Row row;
    std::ranges::fill(row.lane, value);
    return row;
  }

  static Dimensions unravel(uint64_t index, const Dimensions& sizes) {
    if (index < sizes[0]) return {static_cast<uint32_t>(index), 0, 0};
    return {static_cast<uint32_t>(index % sizes[0]),
            static_cast<uint32_t>(index / sizes[0] % sizes[1]),
            static_cast<uint32_t>(index / sizes[0] / sizes[1])};
  }

  void set_constants() {
    for (const auto& [where, value] : kernel_.constants) {
      if (where.wide()) {
        std::fill_n(lanes_of<uint64_t>(&rows_[where.row]), kLanes, value);
      } else {
        rows_[where.row] = splat(value);
      }
    }
    for (uint32_t axis = 0; axis < 3; ++axis) {
      rows_[kBlockSize + axis] = splat(launch_.block[axis]);
      rows_[kGridSize + axis] = splat(launch_.grid[axis]);
    }
    for (uint32_t lane = 0; lane < kLanes; ++lane) rows_[kLaneIndex].lane[lane] = lane;
  }

  void run_block(uint64_t index) {
    block_ = unravel(index, launch_.grid);
    std::ranges::fill(shared_, std::byte{kPoison});
    std::ranges::fill(local_, std::byte{kPoison});
    std::vector<Warp*> running;
    for (Warp& warp : warps_) {
      warp.alive = kAllLanes >> (kLanes - std::min(kLanes, threads_ - warp.first_thread));
      warp.paths = {{.lanes = warp.alive}};
      running.push_back(&warp);
    }
    for (bool is_start = true; !running.empty(); is_start = false) {
      barrier_time_ = ++time_;
      first_store_ = static_cast<int>(machine_.random() % kLanes);
      std::ranges::shuffle(running, machine_.random);
      for (Warp* warp : running) {
        for (uint32_t axis = 0; is_start && axis < 3; ++axis) {
          warp->rows[kThreadIndex + axis] = warp->thread_index[axis];
          warp->rows[kBlockIndex + axis] = splat(block_[axis]);
        }
        run_to_barrier(*warp);
      }
      std::erase_if(running, [](const Warp* warp) { return warp->alive == 0; });
    }
    for (std::unordered_set<uint64_t>& sectors : sectors_) {
      machine_.counts.bytes_moved += kSectorBytes * sectors.size();
      sectors.clear();
    }
  }

  /// No access of a lane spans two sectors.
  void note_sectors(uint64_t origin, const uint64_t* offsets, bool is_store) {
    uint64_t previous = UINT64_MAX;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const uint64_t sector = (origin + offsets[lane]) / kSectorBytes;
      if (std::exchange(previous, sector) != sector) sectors_[is_store ? 1 : 0].insert(sector);
    }
  }

  void run_to_barrier(Warp& warp) {
    warp_ = &warp;
    warp.met = barrier_time_;
    for (;;) {
      Path* next = nullptr;
      for (Path& path : warp.paths) {
        if (path.at_barrier || (path.awaited & warp.alive & ~path.lanes) != 0) continue;
        if (next == nullptr || kernel_.ranks[path.at] < kernel_.ranks[next->at]) next = &path;
      }
      if (next == nullptr) break;
      const Path path = std::exchange(*next, warp.paths.back());
      warp.paths.pop_back();
      follow(path);
    }
    if (warp.paths.size() > 1) {
      refuse(kIllegalInstruction, "the lanes of a warp wait for each other in different places");
    }
    for (Path& path : warp.paths) path.at_barrier = false;
  }

  /// Runs a path until it ends, waits, or gives way to another.
  void follow(const Path& path) {
    Warp& warp = *warp_;
    Row* const rows = warp.rows;
    const Instruction* const code = kernel_.code.data();
    const Mask lanes = path.lanes;
    const bool is_whole = lanes == warp.alive;
    uint64_t issued = 0;
    for (const Instruction* next = code + path.at; next != nullptr;) {
      const Instruction& step = *next++;
      issued += step.is_first ? 1 : 0;
      if (step.kind == Kind::kCompute) {
        step.function(is_whole ? rows + step.data[0].row : spare_, rows + step.a.row,
                      rows + step.b.row, rows + step.c.row);
        if (!is_whole) commit(step.data[0], lanes);
      } else {
        current_ = &step;
        next = control(step, lanes);
      }
    }
    machine_.counts.instructions += issued;
  }

  /// Returns the path's next instruction, or null if it has stopped.
  const Instruction* control(const Instruction& step, Mask lanes) {
    Warp& warp = *warp_;
    const auto at = static_cast<uint32_t>(&step - kernel_.code.data());
    switch (step.kind) {
      case Kind::kLoad:
      case Kind::kStore:
        access(step, lanes);
        return &step + 1;
      case Kind::kJump:
      case Kind::kBranch: {
        const Mask taken = step.kind == Kind::kJump ? lanes : lanes & where(warp.rows[step.a.row]);
        if (lanes == warp.alive && taken == lanes) return &kernel_.code[step.offset];
        if (lanes == warp.alive && taken == 0) return &step + 1;
        warp.add({static_cast<uint32_t>(step.offset), taken});
        warp.add({at + 1, lanes & ~taken});
        return nullptr;
      }
      case Kind::kExit:
        warp.alive &= ~lanes;
        return nullptr;
      case Kind::kTrap:
        refuse(kLaunchFailed, "a trap");
      case Kind::kBarrier:
        warp.add({.at = at + 1, .lanes = lanes, .at_barrier = true});
        return nullptr;
      default: {
        const Mask awaited = members(step, lanes);
        if ((awaited & warp.alive & ~lanes) != 0) {
          warp.add({at, lanes, awaited});
          return nullptr;
        }
        exchange(step, lanes);
        return &step + 1;
      }
    }
  }

  /// Moves the active lanes of spare_ to a register.
  void commit(Register to, Mask lanes) {
    Row* row = warp_->rows + to.row;
    if (to.wide()) {
      blend(lanes_of<uint64_t>(row), lanes_of<uint64_t>(spare_), lanes);
    } else {
      blend(row->lane, spare_->lane, lanes);
    }
  }

  /// All that the active lanes name in their member masks.
  Mask members(const Instruction& step, Mask lanes) const {
    const Row& masks = warp_->rows[step.c.row];
    if ((lanes & ~where(masks)) != 0) refuse(kIllegalInstruction, "a lane is not in its own mask");
    Mask all = 0;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      all |= (lanes & kLaneBits[lane]) != 0 ? masks.lane[lane] : 0;
    }
    return all;
  }

  void exchange(const Instruction& step, Mask lanes) {
    if (step.kind == Kind::kWarpSync) {
      warp_->met = ++time_;
      return;
    }
    const Row &a = warp_->rows[step.a.row], &masks = warp_->rows[step.c.row];
    if (step.kind == Kind::kBallot) {
      const Mask votes = where(a) & lanes;
      for (unsigned lane = 0; lane < kLanes; ++lane) spare_->lane[lane] = votes & masks.lane[lane];
    } else {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        const uint32_t wanted = warp_->rows[step.b.row].lane[lane];
        const uint32_t from = wanted < kLanes ? wanted : lane;
        spare_->lane[lane] = ((lanes & masks.lane[lane]) >> from & 1) != 0 ? a.lane[from] : ~0U;
      }
    }
    commit(step.data[0], lanes);
  }

  void access(const Instruction& step, Mask lanes) {
    uint64_t addresses[kLanes];
    Row* base = warp_->rows + step.a.row;
    const uint64_t origin = window(step.space), offset = step.offset;
    if (step.a.wide()) {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        addresses[lane] = lanes_of<uint64_t>(base)[lane] + offset + origin;
      }
    } else {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        addresses[lane] = static_cast<uint32_t>(base->lane[lane] + offset) + origin;
      }
    }
    transfer(step, lanes, addresses);
  }

  /// The memory that the address should be in. That of Space::kLocal is the first lane's.
  Block region(Space space, uint64_t address, uint64_t size, bool is_store) {
    const auto of = [&](const void* bytes, uint64_t count) {
      return Block{window(space) + kOrigin, count,
                   static_cast<std::byte*>(const_cast<void*>(bytes))};
    };
    if (space == Space::kGlobal) return global_.block(address, size);
    if (space == Space::kShared) return of(shared_.data(), shared_.size());
    if (space == Space::kLocal) {
      return of(local_.data() + size_t{warp_->first_thread} * local_stride_, kernel_.local_bytes);
    }
    if (is_store) refuse(kIllegalAddress, "a store to read-only memory");
    const std::string& bytes = space == Space::kParam ? launch_.parameters : kernel_.variables;
    return of(bytes.data(), bytes.size());
  }

  static Space space_of(const Instruction& step, uint64_t address) {
    if (step.space > Space::kGlobal) return step.space;
    for (const Space space : {Space::kShared, Space::kLocal, Space::kParam, Space::kConst}) {
      const bool is_reachable = step.space == Space::kGeneric || space == Space::kConst;
      if (is_reachable && address >> 48 == window(space) >> 48) return space;
    }
    return Space::kGlobal;
  }

  void transfer(const Instruction& step, Mask lanes, const uint64_t* addresses) {
    const bool is_store = step.kind == Kind::kStore;
    const uint64_t size = uint64_t{step.width} * step.count;
    const uint64_t first = addresses[std::countr_zero(lanes)];
    const Space space = space_of(step, first);
    const Block block = region(space, first, size, is_store);
    if (!block.holds(first, size)) {
      constexpr const char* kNames[] = {"", "", "shared", "local", "parameter", "constant"};
      refuse(kIllegalAddress, "out of bounds: {} bytes at offset {} of {} bytes of {} memory", size,
             static_cast<int64_t>(first - block.address), block.size,
             kNames[static_cast<int>(space)]);
    }

    // Into the block. An inactive lane has the first active one's.
    uint64_t offsets[kLanes];
    const uint64_t start = first - block.address, last = block.size - size;
    uint64_t outside = 0, spread = 0, gaps = 0;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const uint64_t offset =
          (lanes & kLaneBits[lane]) != 0 ? addresses[lane] - block.address : start;
      offsets[lane] = offset;
      outside |= offset | (last - offset);
      spread |= offset ^ start;
      gaps |= offset ^ (start + lane * size);
    }
    if (outside >> 63 != 0) {
      // The lanes of each block go separately, and a stray one is refused when it comes first.
      Mask inside = 0;
      for (unsigned lane = 0; lane < kLanes; ++lane)
        inside |= offsets[lane] <= last ? kLaneBits[lane] : 0;
      transfer(step, lanes & ~inside, addresses);
      return transfer(step, lanes & inside, addresses);
    }
    if (((first | spread) & (size - 1)) != 0) {
      const uint64_t odd =
          *std::ranges::find_if(offsets, [&](uint64_t at) { return at % size != 0; });
      Access::misaligned(block.address + odd - window(space), size);
    }

    if (space == Space::kGlobal) note_sectors(block.address, offsets, is_store);
    if (space == Space::kGlobal && (spread == 0 || gaps == 0)) {
      global_.count({&first, 1}, spread == 0 ? size : size * kLanes, is_store);
    } else if (space == Space::kGlobal) {
      uint64_t active[kLanes];
      size_t count = 0;
      for (Mask left = lanes; left != 0; left &= left - 1)
        active[count++] = addresses[std::countr_zero(left)];
      global_.count({active, count}, size, is_store);
    } else if (space == Space::kLocal) {
      for (unsigned lane = 0; lane < kLanes; ++lane)
        offsets[lane] += uint64_t{lane} * local_stride_;
      spread = 1;
    }

    Mask changed = 0;
    for (unsigned i = 0; i < step.count; ++i) {
      std::byte* bytes = block.bytes + size_t{i} * step.width;
      const auto move = [&]<class U>(U /*zero*/) {
        using S = std::make_signed_t<U>;
        const Register data = step.data[i];
        if (is_store) {
          changed |= data.wide() ? store<U, uint64_t>(data, bytes, offsets, lanes)
                                 : store<U, uint32_t>(data, bytes, offsets, lanes);
          return;
        }
        const auto run = step.is_signed ? (data.wide() ? load<S, uint64_t> : load<S, uint32_t>)
                                        : (data.wide() ? load<U, uint64_t> : load<U, uint32_t>);
        const bool is_whole = lanes == warp_->alive;
        run(is_whole ? warp_->rows + data.row : spare_, bytes, offsets, spread == 0);
        if (!is_whole) commit(data, lanes);
      };
      if (step.width == 1) move(uint8_t{});
      if (step.width == 2) move(uint16_t{});
      if (step.width == 4) move(uint32_t{});
      if (step.width == 8) move(uint64_t{});
    }
    if (space == Space::kShared && is_store) note_writes(offsets, size, lanes, changed);
    if (space == Space::kShared && !is_store) {
      // Of the readers of one place, the first and the last show any race that the rest would.
      note_reads(offsets, size, spread == 0 ? (lanes & -lanes) | std::bit_floor(lanes) : lanes);
    }
  }

  template <class Element, class Lane>
  static void load(Row* to, const std::byte* bytes, const uint64_t* offsets, bool is_uniform) {
    const auto at = [&](unsigned lane) {
      return static_cast<Lane>(*reinterpret_cast<const Element*>(bytes + offsets[lane]));
    };
    if (is_uniform) {
      std::fill_n(lanes_of<Lane>(to), kLanes, at(0));
    } else {
      for (unsigned lane = 0; lane < kLanes; ++lane) lanes_of<Lane>(to)[lane] = at(lane);
    }
  }

  /// Returns the lanes that changed memory. Which of several wins one place varies.
  template <class Element, class Lane>
  Mask store(Register from, std::byte* bytes, const uint64_t* offsets, Mask lanes) const {
    const Lane* values = lanes_of<Lane>(warp_->rows + from.row);
    const int first = first_store_;
    Mask changed = 0;
    for (Mask left = std::rotr(lanes, first); left != 0; left &= left - 1) {
      const unsigned lane = (std::countr_zero(left) + first) % kLanes;
      const auto value = static_cast<Element>(values[lane]);
      auto* place = reinterpret_cast<Element*>(bytes + offsets[lane]);
      changed |= Mask{*place != value} << lane;
      *place = value;
    }
    return changed;
  }

  /// Refuses if nothing orders the earlier access before this thread's.
  void check_order(History::Touch earlier, uint32_t thread, uint64_t offset,
                   const char* how) const {
    if (earlier.time < barrier_time_ || earlier.thread == thread) return;
    if (earlier.thread / kLanes == thread / kLanes && earlier.time < warp_->met) return;
    refuse(kLaunchFailed,
           "a race: thread {} {} byte {} of shared memory with no barrier before thread {}",
           earlier.thread, how, offset, thread);
  }

  void note_reads(const uint64_t* offsets, uint64_t size, Mask lanes) {
    for (; lanes != 0; lanes &= lanes - 1) {
      const uint32_t lane = std::countr_zero(lanes), thread = warp_->first_thread + lane;
      for (uint64_t at = offsets[lane]; at < offsets[lane] + size; at += 4) {
        check_order(history_[at].written, thread, at, "wrote");
        history_[at].read = {time_, thread};
      }
    }
  }

  /// Threads may all write one value to one place, and each then read it.
  void note_writes(const uint64_t* offsets, uint64_t size, Mask lanes, Mask changed) {
    for (Mask left = changed; left != 0; left &= left - 1) {
      const uint32_t lane = std::countr_zero(left), thread = warp_->first_thread + lane;
      for (uint64_t at = offsets[lane]; at < offsets[lane] + size; at += 4) {
        check_order(history_[at].written, thread, at, "wrote");
        check_order(history_[at].read, thread, at, "read");
        history_[at].written = {time_, thread};
      }
    }
    for (Mask left = lanes & ~changed; left != 0; left &= left - 1) {
      const uint32_t lane = std::countr_zero(left), thread = warp_->first_thread + lane;
      for (uint64_t at = offsets[lane]; at < offsets[lane] + size; at += 4) {
        if (history_[at].written.thread != thread) history_[at].written = {};
      }
    }
  }

  Machine& machine_;
  const Kernel& kernel_;
  const Launch& launch_;
  Access global_;
  uint32_t threads_, local_stride_;
  std::vector<Warp> warps_;
  std::vector<Row> rows_;
  std::vector<std::byte> shared_, local_;
  std::vector<History> history_;
  std::array<std::unordered_set<uint64_t>, 2> sectors_;  ///< Read and written, by this block.
  Row spare_[2] = {};
  Dimensions block_{};
  Warp* warp_ = nullptr;
  const Instruction* current_ = nullptr;
  uint32_t time_ = 0, barrier_time_ = 0;
  int first_store_ = 0;
};

}  // namespace

void execute(Machine& machine, int device, const Kernel& kernel, const Launch& launch) {
  const DefaultFloatingPoint mode;
  ++machine.counts.kernels;
  Grid(machine, device, kernel, launch).run();
}

}  // namespace standin::ptx
