// Objects that a thread has finished with, kept for its next use, so that a steady loop neither
// locks nor calls malloc. An object may be given back on another thread than the one that took it.
#pragma once

#include <pthread.h>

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

  static void close(void* closing) {
    State& list = *static_cast<State*>(closing);
    while (list.head != nullptr) delete std::exchange(list.head, list.head->next_free);
    list.room = 0;
  }

  static State& state() {
    static constinit thread_local State list;
    return list;
  }

  /// A key closes the list, since the C library aborts if it has no memory to register the
  /// destructor of a thread_local.
  static bool open(State& list) {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    static constinit pthread_key_t key{};
    static constinit bool has_key = false;
    if (list.opened) return false;
    pthread_once(&once, [] { has_key = pthread_key_create(&key, close) == 0; });
    if (!has_key || pthread_setspecific(key, &list) != 0) return false;
    list.opened = true;
    list.room = Limit;
    return true;
  }
};

}  // namespace hotfuse::frontend
