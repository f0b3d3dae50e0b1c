#include "frontend/calls/signature.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/named_options.hpp"

namespace hotfuse {
namespace detail {
namespace {

constexpr std::size_t kMostValues = 64;
constexpr std::size_t kMostValueBytes = 80;

}  // namespace

void ArgumentNote::add_value(double value) {
  if (values.size() < kMostValues) values.push_back(fmt::format("{}", value));
}

void ArgumentNote::add_value(std::int64_t value) {
  if (values.size() < kMostValues) values.push_back(fmt::format("{}", value));
}

void ArgumentNote::add_value(std::string_view text) {
  if (values.size() == kMostValues) return;
  std::size_t end = std::min(text.size(), kMostValueBytes);
  while (end > 0 && end < text.size() && (text[end] & 0xc0) == 0x80) --end;  // Not within UTF-8.
  values.push_back(fmt::format("{}{}", text.substr(0, end), end < text.size() ? "..." : ""));
}

}  // namespace detail

namespace frontend {
namespace {

using detail::ArgumentNote;
using timeline::Reason;
using Leaf = Signature::Leaf;

struct Change {
  Reason reason;
  std::string text;
};

Change became(Reason reason, std::string_view earlier, std::string_view now) {
  return {reason, fmt::format("was {}, and is now {}", earlier, now)};
}

std::string type_of(const Leaf& leaf) {
  if (!leaf.type.weak) return ir::format_type(leaf.type.dtype, leaf.type.shape);
  if (leaf.type.dtype == DType::Bool) return "a bool";
  return is_float(leaf.type.dtype) ? "a float" : "an integer";
}

std::string layout_of(const Leaf& leaf) {
  if (leaf.is_scalar) return "a scalar held by value";
  return leaf.strides.empty() ? "dense" : "a view with strides " + ir::format_shape(leaf.strides);
}

std::string place_of(const Leaf& leaf) {
  return leaf.device ? "on " + to_string(*leaf.device) : "in the host's memory";
}

/// The kind of change alone, which is cheap to find for many leaves.
std::optional<Reason> leaf_change(const Leaf& a, const Leaf& b) {
  if (a.static_value && b.static_value) {
    if (a.static_value == b.static_value && a.type.dtype == b.type.dtype) return std::nullopt;
    return Reason::StaticArgument;
  }
  if (a.type.dtype != b.type.dtype || a.type.weak != b.type.weak) return Reason::Dtype;
  if (a.type.shape != b.type.shape) return Reason::Shape;
  if (a.device != b.device) return Reason::Device;
  if (a.strides != b.strides || a.is_scalar != b.is_scalar) return Reason::Layout;
  return std::nullopt;
}

Change describe(Reason reason, const Leaf& a, const Leaf& b) {
  const auto show = [reason](const Leaf& leaf) {
    if (reason == Reason::Layout) return layout_of(leaf);
    if (reason == Reason::Device) return place_of(leaf);
    if (reason != Reason::StaticArgument) return type_of(leaf);
    return format_bits(leaf.type.dtype, leaf.static_value.value_or(0));
  };
  return became(reason, show(a), show(b));
}

/// For arguments whose structures differ.
Change describe(const ArgumentNote& a, const ArgumentNote& b) {
  if (a.leaves != b.leaves) {
    return {Reason::Structure, fmt::format("held {} array{}, and now holds {}", a.leaves,
                                           a.leaves == 1 ? "" : "s", b.leaves)};
  }
  if (a.values.size() == b.values.size() && a.values != b.values) {
    const auto [earlier, now] = std::ranges::mismatch(a.values, b.values);
    if (b.is_static) return became(Reason::StaticArgument, *earlier, *now);
    return {Reason::StaticArgument,
            fmt::format("held the static value {}, and now holds {}", *earlier, *now)};
  }
  if (!b.is_static) return {Reason::Structure, "has another structure"};
  return {Reason::StaticArgument, fmt::format("is {}, which equals none that came before",
                                              b.values.empty() ? "a value" : b.values[0])};
}

class Comparison {
 public:
  Comparison(const Signature& earlier, const Signature& now) : a_(earlier), b_(now) {}

  std::optional<Difference> run() && {
    if (std::ranges::equal(a_.arguments, b_.arguments, {}, &ArgumentNote::name,
                           &ArgumentNote::name)) {
      // A destination changes because an input does, so the input is the one to name.
      compare_arguments(false);
      compare_arguments(true);
    } else {
      first_ = {.reason = Reason::Structure, .others = b_.leaves.size()};
      first_->change =
          a_.arguments.size() == b_.arguments.size()
              ? "have other names"
              : fmt::format("were {}, and are now {}", a_.arguments.size(), b_.arguments.size());
    }
    if (a_.options_generation != b_.options_generation) compare_options();
    return std::move(first_);
  }

 private:
  /// Counts a difference, and says whether it is the one to describe.
  bool is_first() {
    if (first_) ++first_->others;
    return !first_;
  }

  void compare_arguments(bool of_destinations) {
    std::size_t next_a = 0;
    std::size_t next_b = 0;
    for (std::size_t i = 0; i < b_.arguments.size(); ++i) {
      const ArgumentNote& a = a_.arguments[i];
      const ArgumentNote& b = b_.arguments[i];
      const bool is_due = (next_b < b_.destinations) == of_destinations;
      if (is_due && a.leaves == b.leaves && a.structure == b.structure) {
        for (std::size_t k = 0; k < b.leaves; ++k) compare_leaves(i, next_a + k, next_b + k);
      } else if (is_due && is_first()) {
        auto [reason, text] = describe(a, b);
        first_ = {.reason = reason, .argument = i, .change = std::move(text)};
      }
      next_a += a.leaves;
      next_b += b.leaves;
    }
  }

  void compare_leaves(std::size_t argument, std::size_t earlier, std::size_t now) {
    const std::optional<Reason> reason = leaf_change(a_.leaves[earlier], b_.leaves[now]);
    if (!reason || !is_first()) return;
    first_ = {.reason = *reason,
              .argument = argument,
              .leaf = now,
              .change = describe(*reason, a_.leaves[earlier], b_.leaves[now]).text};
  }

  void compare_options() {
    for (const ChangedOption& option : changed_options(a_.options, b_.options)) {
      if (!is_first()) continue;
      first_ = {.reason = Reason::Option,
                .option = std::string(option.name),
                .change = option.earlier == option.now
                              ? "changed"
                              : became(Reason::Option, option.earlier, option.now).text};
    }
  }

  const Signature& a_;
  const Signature& b_;
  std::optional<Difference> first_;
};

}  // namespace

std::optional<Difference> compare(const Signature& earlier, const Signature& now) {
  return Comparison(earlier, now).run();
}

}  // namespace frontend
}  // namespace hotfuse
