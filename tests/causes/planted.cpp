// Does what its first argument names inside a profile, and prints that. The tests find a line by
// the word after its "at:".
#include <hotfuse/hotfuse.h>

#include <array>
#include <hotfuse/hotfuse.hpp>
#include <iostream>
#include <string>

namespace hf = hotfuse;
using hf::Array;

namespace {

struct Layer {
  Array weight;
  double rate;
};

void retraces() {
  const auto scale = [](const Array& x, int factor) { return x * factor; };
  const auto f = hf::jit(scale, {.static_argnums = {1}, .name = "scale"});  // at: scale
  f(hf::ones(3), 1);
  f(hf::ones(3), 2);               // at: static
  f(hf::ones(3, hf::float64), 2);  // at: dtype

  const auto g =
      hf::jit([](const Layer& layer) { return layer.weight * layer.rate; });  // at: layer
  for (int i = 0; i < 20; ++i) {
    g(Layer{hf::ones(3), 0.25 * i});  // at: member
  }
}

Array loss(const Array& x) {
  const auto body = [](const Array& carry, const Array& row) {
    const Array next = hf::tanh(carry + row);  // at: body
    return std::pair{next, next};
  };
  const Array last = hf::scan(body, hf::zeros(4), x).first;  // at: scan
  Array product = last;
  product *= last;  // at: operator
  return hf::sum(product);
}

void lines() { hf::jit(hf::grad(loss), {.name = "slope"})(hf::ones({5, 4})); }

void kernel(hf::DType dtype, std::int64_t length) {
  const auto f = [](const Array& x) {
    return hf::exp(x) * hf::tanh(x);  // at: kernel
  };
  const std::vector<std::byte> zeros(static_cast<std::size_t>(length) * hf::itemsize(dtype));
  hf::jit(f, {.name = "f"})(hf::asarray(zeros, dtype, length));
}

hotfuse_value* text(const char* string) {
  hotfuse_value* value = nullptr;
  hotfuse_make_string(string, &value);
  return value;
}

/// As a binding to another language does it.
void through_c() {
  const auto body = [](void*, hotfuse_value* const* arguments, const char* const*, std::size_t,
                       hotfuse_value** result) {
    hotfuse_set_location("host.jl", 8);
    return hotfuse_apply("sin", arguments, nullptr, 1, result);
  };
  std::array<hotfuse_value*, 5> arguments{nullptr, text("wave"), text("host.jl")};
  hotfuse_make_function(body, nullptr, nullptr, arguments.data());
  hotfuse_make_integer(7, &arguments[3]);
  hotfuse_value* const name = text("phase");
  hotfuse_make_list(&name, 1, &arguments[4]);
  const std::array<const char*, 5> keywords{nullptr, "name", "file", "line", "argnames"};
  hotfuse_value* jitted = nullptr;
  hotfuse_apply("jit", arguments.data(), keywords.data(), arguments.size(), &jitted);
  for (const std::int64_t length : {3, 5}) {
    hotfuse_value* size = nullptr;
    hotfuse_value* x = nullptr;
    hotfuse_value* y = nullptr;
    hotfuse_make_integer(length, &size);
    hotfuse_apply("ones", &size, nullptr, 1, &x);
    hotfuse_call(jitted, &x, nullptr, 1, &y);  // at: c
    for (hotfuse_value* value : {size, x, y}) hotfuse_release(value);
  }
  for (hotfuse_value* value : arguments) hotfuse_release(value);
  for (hotfuse_value* value : {name, jitted}) hotfuse_release(value);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const hf::Profiler profiler;
  if (words.at(0) == "retraces") retraces();
  if (words.at(0) == "lines") lines();
  if (words.at(0) == "c") through_c();
  if (words.at(0) == "kernel") {
    kernel(words.at(1) == "float64" ? hf::float64 : hf::float32, std::stoll(words.at(2)));
  }
  std::cout << profiler.json();
}
