#include "cache/store.hpp"

#include <utility>

namespace hotfuse::cache {

Store::Store(const Options& options) : disk_(options) {
  if (!options.remote_cache.empty()) remote_.emplace(options);
}

Store::Payloads Store::get_remote(std::span<const Digest> keys) const {
  if (!remote_) return Payloads(keys.size());
  Payloads payloads;
  for (std::optional<Item>& item : remote_->get(keys)) {
    payloads.emplace_back();
    if (!item) continue;
    disk_.put(item->key, item->description, item->payload);
    payloads.back() = std::move(item->payload);
  }
  return payloads;
}

Store::Payloads Store::get(std::span<const Digest> keys) const {
  Payloads payloads;
  std::vector<Digest> missed;
  for (const Digest& key : keys) {
    if (!payloads.emplace_back(get_local(key))) missed.push_back(key);
  }
  Payloads fetched = get_remote(missed);
  auto next = fetched.begin();
  for (std::optional<std::string>& payload : payloads) {
    if (!payload) payload = std::move(*next++);
  }
  return payloads;
}

void Store::put(std::span<const Item> items) const {
  for (const Item& item : items) disk_.put(item.key, item.description, item.payload);
  if (remote_) remote_->put(items);
}

}  // namespace hotfuse::cache
