// Opaque handles that are never reused, so that a stale or foreign one is always noticed.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

#include "standins/common/failure.hpp"

namespace standin {

inline uintptr_t next_handle() {
  static std::atomic<uintptr_t> next = 0x1000;
  return next += 16;
}

/// `Handle` is the vendor's pointer type.
template <class Handle, class T>
class Handles {
 public:
  explicit Handles(const char* kind, int code = kInvalidHandle) : kind_(kind), code_(code) {}

  Handle add(std::shared_ptr<T> object) {
    const auto handle = reinterpret_cast<Handle>(next_handle());
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  const std::shared_ptr<T>& at(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) refuse(code_, "the {} is destroyed or never existed", kind_);
    return found->second;
  }

  std::shared_ptr<T> remove(Handle handle) {
    std::shared_ptr<T> object = at(handle);
    objects_.erase(handle);
    return object;
  }

  template <class Predicate>
  void remove_if(Predicate doomed) {
    std::erase_if(objects_, [&](const auto& entry) { return doomed(*entry.second); });
  }

 private:
  const char* kind_;
  int code_;
  std::map<Handle, std::shared_ptr<T>> objects_;
};

}  // namespace standin
