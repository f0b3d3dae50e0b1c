// Objects that a thread has finished with, kept for its next use, so that a steady loop neither
// locks nor calls malloc. An object may be given back on another thread than the one that took it.
#pragma once

#include <cstddef>
#include <utility>

namespace hotfuse::frontend {

/// `T` has a member `T* next_free`. Each thread keeps at most `Limit`, until it ends.
template <class T, std::size_t Limit>
class FreeList {
 public:
  /// A new object, or one as it was given back.
  static T* take() {
    State& list = state();
    if (list.head == nullptr) return new T;
    ++list.room;
    return std::exchange(list.head, list.head->next_free);
  }

  static void give(T* item) noexcept {
    State& list = state();
    if (list.room == 0 && !open(list)) {
      delete item;
      return;
    }
    --list.room;
    item->next_free = std::exchange(list.head, item);
  }

 private:
  /// It has no destructor, so the destructors of other thread-local and static objects can use it.
  struct State {
    T* head = nullptr;
    std::size_t room = 0;
    bool opened = false;
  };

  struct Closer {
    ~Closer() {
      State& list = state();
      while (list.head != nullptr) delete std::exchange(list.head, list.head->next_free);
      list.room = 0;
    }
  };

  static State& state() {
    static constinit thread_local State list;
    return list;
  }

  static bool open(State& list) {
    if (std::exchange(list.opened, true)) return false;
    static thread_local const Closer closer;
    list.room = Limit;
    return true;
  }
};

}  // namespace hotfuse::frontend
