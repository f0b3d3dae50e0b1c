#include "frontend/profile/tape.hpp"

#include <algorithm>

namespace hotfuse::profile::tape {
namespace {

void add_to(Steps& sum, const Steps& step) {
  sum.count += step.count;
  for (std::size_t i = 0; i < timeline::kPhases; ++i) {
    sum.times[i].nanoseconds += step.times[i].nanoseconds;
    sum.times[i].spans += step.times[i].spans;
  }
  for (const auto& [name, member] : kCountFields) sum.counts.*member += step.counts.*member;
}

Bucket merged(const Bucket& early, const Bucket& late) {
  return {early.begin, early.nanoseconds + late.nanoseconds, std::min(early.least, late.least),
          std::max(early.most, late.most), early.count + late.count};
}

}  // namespace

bool Series::add(const OpenStep& step, const Lane& its_lane, std::int64_t end,
                 const Stats& counts) {
  Steps one{.count = 1,
            .times = its_lane.times_at(end),
            .counts = (is_range ? counts : its_lane.counts) - step.counts};
  if (step.is_first) {
    until_first = one.times;
    lane = step.lane;
  }
  bool is_steady = !step.is_first;
  for (std::size_t i = 0; i < timeline::kPhases; ++i) {
    one.times[i].nanoseconds -= step.times[i].nanoseconds;
    one.times[i].spans -= step.times[i].spans;
    is_steady &= one.times[i].spans == 0 || timeline::is_steady(static_cast<Phase>(i));
  }
  add_to(step.is_first ? first : later, one);
  if (is_steady) add_to(steady, one);
  add_to_buckets(step.begin, end - step.begin);
  return is_steady;
}

void Series::add_to_buckets(std::int64_t begin, std::int64_t nanoseconds) {
  const Bucket one{begin, nanoseconds, nanoseconds, nanoseconds, 1};
  if (bucket_count > kSingle && buckets[bucket_count - 1].count < width) {
    buckets[bucket_count - 1] = merged(buckets[bucket_count - 1], one);
    return;
  }
  if (bucket_count == kBuckets) {
    bucket_count = kSingle;
    for (std::size_t i = kSingle; i < kBuckets; i += 2) {
      buckets[bucket_count++] = merged(buckets[i], buckets[i + 1]);
    }
    width *= 2;
  }
  buckets[bucket_count++] = one;
}

}  // namespace hotfuse::profile::tape
