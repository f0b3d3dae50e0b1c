// .fuse programs are parsed and traced, and never run.
#include <algorithm>
#include <filesystem>

#include "frontend/bundle/graph_format.hpp"
#include "frontend/text/builtins.hpp"
#include "frontend/text/evaluate.hpp"
#include "frontend/text/print.hpp"
#include "frontend/trace.hpp"
#include "fuzz/targets/programs.hpp"
#include "ir/simplify.hpp"
#include "ir/verify.hpp"

namespace hotfuse::fuzz {
namespace {

constexpr std::string_view kPrelude = R"(fuse 1
input x: float32[2, 3]
input i: int32[2]
f = lambda v: sin(v) * v
)";

/// Something of each group of built-ins, and of the syntax that the examples lack.
constexpr std::string_view kUses[] = {
    "y = [full([2], 1.5, dtype=float16), arange(0, 5, 2), linspace(0, 1, 3), eye(2, 3, k=1)]",
    "y = [where(x > 0, x, 0), clip(x, min=-1), astype(x, int8), bitcast(x, uint32), i << 2 | ~i]",
    "y = [sum(x, axis=0, keepdims=True), argmax(x, axis=-1), var(x, correction=1), cumsum(x, 1)]",
    "y = [reshape(x, [3, -1]), broadcast_to(i, [4, 2]), permute_dims(x, [1, 0]), flip(x, axis=0)]",
    "y = [concat([x, x], axis=1), stack([i, i]), pad(i, [[1, 2]], 0), roll(x, 1, axis=1)]",
    "y = [squeeze(expand_dims(x, axis=1), axis=1), x[::-1, 1:3:2], x[..., None], x.T @ x, x[i]]",
    "y = [take(x, i, axis=1), take_along_axis(x, i[:, None], axis=1), scatter_add(x, i, x)]",
    "y = x\nfor k, n in enumerate(range(0, 2)):\n y[k, 1:] = n // 2 % 3\n y *= 2 ** -1\nend",
    "y = {a: [p + q for p, q in zip([1, 2], [0xff, 1e-3]) if p != 2 and not False], b: len(x)}",
    "y = tree_map(f, {a: tree_leaves([x, x])}) if x.ndim >= 2 or x.size else int8([1, 2])",
    "y = [nn.softmax(x, axis=0), nn.layer_norm(x, eps=1e-5), nn.one_hot(i, 3), nn.elu(x)]",
    "y = [nn.embedding(4, 2, seed=1), nn.dense(3, 2, init='he')(x), nn.logsumexp(x)]",
    "o = optim.sgd(optim.warmup(2, optim.cosine_decay(0.1, 9)), momentum=0.9)\n"
    "y = o.update(o.init(x), optim.clip_by_global_norm(x, 1))",
    "y = solve(x @ x.mT, x[:, 0])",
    "y = ode.rk4(lambda t, v: -v, x[0], [0.0, 1.0], steps=2).ys",
    "k = random.fold_in(random.key(1), 2)\ny = [random.integers(k, [2], 0, 5), random.split(k, 2)]",
    "k = random.key()\ny = [random.permutation(k, 4), nn.dropout(k, x, 0.5)]",
    "y = [init.normal([2]), init.uniform([2], low=-1), init.integers([2], 0, 5, dtype=int8)]",
    "y = [jvp(f, [x], [x]), vjp(f, x)[1](x), grad(lambda v: sum(f(stop_gradient(v))), "
    "argnums=0)(x)]",
    "y = [jacfwd(f)(x[0]), hessian(lambda v: prod(v))(x[0])]",
    "y = grad(lambda v: sum(custom_jvp(f, lambda a, t: t)(v)))(x)",
    "y = grad(lambda v: max(custom_vjp(f, lambda a: (a, a), lambda r, c: r * c)(v)))(x)",
    "y = grad(lambda v: sum(scan(lambda c, r: (c * r, c), v[0], v, reverse=True)[1]))(x)",
    "y = vmap(lambda v: while_loop(lambda c: sum(c) < 9, f, v, max_steps=4), in_axes=1)(x)",
    "y = cond(i[0] > 0, f, negative, x)"};

/// Tracing draws each random array that a program asks for, which may rightly take gigabytes.
bool may_draw_much(std::string_view program) {
  const auto has = [&](std::string_view word) { return program.find(word) != program.npos; };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return (has("init.") || has("dense") || has("embedding")) &&
         !std::ranges::search_n(program, 6, true, {}, is_digit).empty();
}

void read(std::string_view input) {
  if (may_draw_much(input)) throw Error(ErrorKind::Limit, "it is not traced");
  const ir::Graph graph = graph_of(input);
  surely([&] {
    ir::verify(graph);
    ir::verify_simplified(graph);
    cache::Packer out;
    bundle::pack_graph(out, graph);
    cache::Unpacker in(out.bytes);
    require(bundle::unpack_graph(in).size() == graph.size(), "a traced graph can be stored");
  });
}

Strings seeds() {
  Strings all = short_programs();
  for (const auto& file : std::filesystem::directory_iterator(HOTFUSE_SOURCE_DIR "/examples")) {
    if (file.path().extension() != ".fuse") continue;
    all.push_back(source_file("examples/" + file.path().filename().string()));
  }
  std::ranges::sort(all);
  // The printer writes the primitives, which people seldom do.
  for (const std::string& program : short_programs()) {
    const ir::Graph graph = graph_of(program);
    if (graph.size() < 60) all.push_back(text::GraphPrinter(graph, {}).program());
  }
  std::string utf16 = "\xff\xfe";
  for (const char c : all.back()) utf16.append(c == '\n' ? "\r" : "", c == '\n' ? 2 : 0) += {c, 0};
  all.push_back(utf16);
  return all;
}

Strings words() {
  Strings all{"x",      "i",      "f",         "None",         "True",          "[]",
              "()",     "{}",     "[0]",       "[x, i]",       "(x)",           "(x, x)",
              "(f, x)", "x[:0]",  "x[0, 0]",   "'sum'",        "1e308",         "-0.5",
              "...",    "axis=0", "axis=[0]",  "dtype=bool",   "dtype=float64", "dtype=uint64",
              "def",    "end",    "lambda: x", "\nstate s = ", "\nnext s = ",   "\ndim N = "};
  const Strings syntax = all;
  for (int times = 0; times < 7; ++times) all.insert(all.end(), syntax.begin(), syntax.end());
  for (const std::string_view name : text::builtin_names()) all.emplace_back(name);
  return all;
}

}  // namespace

Strings short_programs() {
  Strings all;
  for (const std::string_view use : kUses) {
    all.push_back(std::string(kPrelude).append(use).append("\noutput y\n"));
  }
  return all;
}

ir::Graph graph_of(std::string_view program) {
  using Purpose = text::Request::Purpose;
  const auto syntax = std::make_shared<const text::Syntax>("fuzz.fuse", program);
  Strings names;
  std::vector<frontend::ArrayType> types;
  frontend::trace({}, [&](detail::Leaves) {
    for (const text::Port& port : text::evaluate(syntax, {Purpose::Measure}).inputs) {
      names.push_back(port.name);
      types.push_back(frontend::type_of(port.array));
    }
    return detail::Arrays();
  });
  const auto step = [&](detail::Leaves inputs) {
    text::Request request;
    for (std::size_t i = 0; i < names.size(); ++i) request.given.emplace(names[i], inputs[i]);
    const text::Evaluation result = text::evaluate(syntax, request);
    detail::Arrays outputs;
    for (const text::Port& port : result.outputs) outputs.push_back(port.array);
    for (const text::Port& port : result.next) outputs.push_back(port.array);
    return outputs;
  };
  return ir::simplify(frontend::trace(types, step).graph);
}

const Target kFuse{"fuse", read, seeds, words};

}  // namespace hotfuse::fuzz
