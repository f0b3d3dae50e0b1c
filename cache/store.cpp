#include "cache/store.hpp"

#include <utility>

#include "support/timeline/timeline.hpp"

namespace hotfuse::cache {

Store::Store(const Options& options) : disk_(options) {
  if (!options.remote_cache.empty()) remote_.emplace(options);
}

Store::Payloads Store::get(std::span<const Digest> keys, bool will_compile) const {
  const timeline::Span span(timeline::Phase::DiskCache);
  Payloads payloads;
  std::vector<Digest> missed;
  for (const Digest& key : keys) {
    if (payloads.emplace_back(get_local(key))) {
      timeline::found(timeline::id_of(key), timeline::Level::Disk);
    } else {
      missed.push_back(key);
    }
  }
  if (!remote_) return payloads;
  std::vector<std::optional<Item>> fetched = timeline::during(
      timeline::Phase::RemoteCache, [&] { return remote_->get(missed, will_compile); });
  auto next = fetched.begin();
  for (std::optional<std::string>& payload : payloads) {
    if (payload) continue;
    if (std::optional<Item>& item = *next++) {
      timeline::found(timeline::id_of(item->key), timeline::Level::Remote);
      disk_.put(item->key, item->description, item->payload);
      payload = std::move(item->payload);
    }
  }
  return payloads;
}

void Store::put(std::span<const Item> items) const {
  const timeline::Span span(timeline::Phase::DiskCache);
  for (const Item& item : items) disk_.put(item.key, item.description, item.payload);
  if (remote_) timeline::during(timeline::Phase::RemoteCache, [&] { remote_->put(items); });
}

}  // namespace hotfuse::cache
