// The memory of a tape, to which records are appended and then stay where they are.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "frontend/profile/tape.hpp"

namespace hotfuse::profile::tape {

class Memory {
 public:
  /// In a new file in `folder`, or with no folder, in this process alone. It keeps no descriptor.
  explicit Memory(const std::string& folder);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(data_); }
  [[nodiscard]] std::string_view bytes() const { return {data_, header().bytes}; }

  /// Takes its size from `budget`. Null if that or the disk has no room.
  template <class Record>
  Record* append(std::size_t& budget, const Record& record,
                 std::initializer_list<std::string_view> texts = {}) {
    return static_cast<Record*>(append(budget, Record::kKind, &record, sizeof record, texts));
  }

 private:
  void* append(std::size_t& budget, Kind kind, const void* record, std::size_t size,
               std::initializer_list<std::string_view> texts);
  bool reserve(std::size_t bytes);

  std::string path_;
  char* data_ = nullptr;
  std::size_t reserved_ = 0;
};

}  // namespace hotfuse::profile::tape
