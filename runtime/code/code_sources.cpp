#include "runtime/code/code_sources.hpp"

#include "codegen/protocol.hpp"
#include "runtime/code/miss_causes.hpp"
#include "support/counters.hpp"
#include "support/long_work.hpp"

namespace hotfuse::runtime {
namespace {

using Take = std::function<void(std::size_t, const CompileResult&)>;

/// Returns the numbers of those that are in no cache.
std::vector<std::size_t> fetch_stored(std::span<const Wanted> wanted, const cache::Store& store,
                                      const Search& search, const Take& take) {
  const bool is_first_look = search.background == nullptr;
  std::vector<Digest> keys;
  for (const Wanted& each : wanted) keys.push_back(each.key);
  std::optional<LongWork> waiting;
  if (store.has_remote() && is_first_look) waiting.emplace();
  const cache::Store::Payloads payloads = store.get(keys, search.compiles);

  std::vector<std::size_t> missed;
  std::vector<Miss> misses;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::optional<std::string>& stored = payloads[i];
    std::optional<codegen::Code> code = stored ? codegen::decode_code(*stored) : std::nullopt;
    if (is_first_look) count(code ? Counter::CacheHits : Counter::CacheMisses);
    if (code) {
      take(i, *std::move(code));
    } else {
      missed.push_back(i);
      misses.push_back({&wanted[i].request, keys[i], stored.has_value()});
    }
  }
  if (is_first_look && search.leaves_notes) note_misses(misses, store.disk());
  return missed;
}

}  // namespace

void fetch_code(std::span<const Wanted> wanted, const Search& search, const Take& take) {
  const cache::Store store =
      search.background != nullptr ? search.background->store : cache::Store(options());
  const std::vector<std::size_t> missed = fetch_stored(wanted, store, search, take);
  if (missed.empty() || !search.compiles) return;

  std::vector<codegen::Request> requests;
  for (const std::size_t i : missed) requests.push_back(wanted[i].request);
  const std::vector<CompileResult> results =
      search.background != nullptr ? compile_all(requests, search.background->compiler)
                                   : compile_all(requests);
  std::vector<cache::Item> compiled;
  for (std::size_t i = 0; i < missed.size(); ++i) {
    const auto* code = std::get_if<codegen::Code>(&results[i]);
    if (code != nullptr) count(Counter::Compiles);
    take(missed[i], results[i]);
    if (code == nullptr) continue;
    compiled.push_back({wanted[missed[i]].key, describe_key(requests[i]), codegen::encode(*code)});
  }
  store.put(compiled);
  if (search.leaves_notes) note_compiled(compiled, store.disk());
}

}  // namespace hotfuse::runtime
