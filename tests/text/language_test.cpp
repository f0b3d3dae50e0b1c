// What programs mean, and what their mistakes are told.
#include <gmock/gmock.h>

#include <cmath>

#include "../runtime/sanitizers.hpp"
#include "../support/small_stack.hpp"
#include "hotfuse/hotfuse.hpp"

namespace hotfuse {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using testing::StartsWith;
using Doubles = std::vector<double>;

Program program(const std::string& body) { return Program::parse("fuse 1\n" + body, "p.fuse"); }

/// The elements of `y`, which may be a list.
Doubles result(const std::string& body) {
  return program(body + "\noutput all = float64(y)")({}).at("all").to_vector<double>();
}

Doubles value(const std::string& expression) { return result("output y = " + expression); }

template <class F>
std::string message_of(const F& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string mistake(const std::string& body, const NamedArrays& given = {}) {
  return message_of([&] {
    const Program parsed = program(body);
    parsed(parsed.initialize(given));
  });
}

auto near(const Doubles& expected) { return Pointwise(DoubleNear(1e-5), expected); }

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

// Unoptimised or instrumented frames are far larger. The tests' own code is never optimised, so it
// is NDEBUG that says whether the library is.
#if defined(NDEBUG) && !HOTFUSE_SANITIZED
constexpr std::size_t kStack = harness::kSmallStack;
#else
constexpr std::size_t kStack = 32 * harness::kSmallStack;
#endif

TEST(Language, NumbersFollowPython) {
  EXPECT_THAT(value("[1 + 2 * 3, -2 ** 2, 2 ** 3 ** 2, 10 - 3 - 2, -7 // 2, -7 % 3, 7 % -3]"),
              ElementsAre(7, -4, 512, 5, -4, 2, -2));
  EXPECT_THAT(value("[7 / 2, 2 ** -1, -7.5 // 2, -7.5 % 2, .5, 5., 1_000, 0xff, 25E-2]"),
              ElementsAre(3.5, 0.5, -4, 0.5, 0.5, 5, 1000, 255, 0.25));
  EXPECT_THAT(value("[1 | 2 ^ 3 & 6, 1 << 2 + 1, -9 >> 1, ~5, 3 if 1 > 2 else 4, 0 or 7, 1 and 8]"),
              ElementsAre(1, 8, -5, -6, 4, 7, 8));
  EXPECT_THAT(value("[not 1 == 2, [1, 2] == (1, 2), float32 != int8, None == 0, 0 and unknown]"),
              ElementsAre(1, 1, 1, 0, 0));
}

TEST(Language, IntegersReachBothEndsOf64Bits) {
  const NamedArrays found =
      program("output a, b = -9223372036854775808, uint64(18446744073709551615)")({});
  EXPECT_EQ(found.at("a").item<std::int64_t>(), INT64_MIN);
  EXPECT_EQ(found.at("b").item<std::uint64_t>(), UINT64_MAX);
}

TEST(Language, ListsFollowPython) {
  EXPECT_THAT(value("[1] + [2] * 2 + range(9, 0, -4) + range(5)[::-2] + [4, 5, 6][-2:9]"),
              ElementsAre(1, 2, 2, 9, 5, 1, 4, 2, 0, 5, 6));
  EXPECT_THAT(value("[i * (a - b) for i, (a, b) in enumerate(zip([5, 7, 9], [1, 2, 3])) if i > 0]"),
              ElementsAre(5, 12));
  EXPECT_THAT(result("a = [1, 2]\nb = a\nb[-1] += 5\noutput y = a + b"), ElementsAre(1, 2, 1, 7));
}

TEST(Language, FunctionsTakeKeywordsAndSeeTheirScope) {
  EXPECT_THAT(result(R"(
def adder(step, scale=10):
    return lambda x: (x + step) * scale + offset
end
def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)
end
offset = 1
state, data = 0, {size: 4}
for i in range(data.size):
    state += i
end
output y = [adder(1)(2), adder(scale=2, step=3)(4), factorial(5), state])"),
              ElementsAre(31, 15, 120, 6));
}

TEST(Language, ArraysIndexAndUpdateAsInNumPy) {
  const std::string x = "x = reshape(arange(12), [3, 4])\n";
  EXPECT_THAT(result(x + "output y = x[1:, ::-2]"), ElementsAre(7, 5, 11, 9));
  EXPECT_THAT(result(x + "output y = x[..., None, -1].shape + x.T.shape"), ElementsAre(3, 1, 4, 3));
  EXPECT_THAT(result(x + "z = x[0]\nz[2:] = z[:-2] * 10 + 1\noutput y = concat([z, x[0]])"),
              ElementsAre(0, 1, 1, 11, 0, 1, 2, 3));
  EXPECT_THAT(result(x + "output y = sum(x, axis=0) + max(x) + x[0] @ [1, 1, 1, 1]"),
              ElementsAre(29, 32, 35, 38));
  EXPECT_THAT(value("roll(pad([1, 2], (1, 2), constant_values=9), 1)"), ElementsAre(9, 9, 1, 2, 9));
}

TEST(Language, ANumberNeverWidensAnArray) {
  const NamedArrays found = program("output a, b, c = float16([1]) * 2.5, int8([1]) + 1, 1.5")({});
  EXPECT_EQ(found.at("a").dtype(), float16);
  EXPECT_EQ(found.at("b").dtype(), int8);
  EXPECT_EQ(found.at("c").dtype(), float32);
}

TEST(Language, AListOfFloatsKeepsItsDigitsBesideFloat64) {
  const std::string zeros = "x = zeros(2, float64)\n";
  for (const char* use : {"y = x + [0.1, 0.2]", "y = [0.1, 0.2] - x", "y = maximum([0.1, 0.2], x)",
                          "x[:] = [0.1, 0.2]\ny = x", "y = concat([x[:0], [0.1, 0.2]])",
                          "y = astype([0.1, 0.2], float64)"}) {
    EXPECT_THAT(result(zeros + use), ElementsAre(0.1, 0.2)) << use;
  }
  EXPECT_THAT(value("zeros(2) + [0.1, 0.2]"), ElementsAre(0.1F, 0.2F));
}

TEST(Derivatives, NestAndFollowTrees) {
  EXPECT_THAT(value("grad(grad(lambda x: x ** 3))(2.0)"), near({12}));
  EXPECT_THAT(result(R"(
f = lambda p, k: (p.a * p.b[0] * k, {twice: 2 * p.a})
(v, aux), (g, gk) = value_and_grad(f, argnums=(0, 1), has_aux=True)({a: 2.0, b: [3.0]}, 5.0)
h, more = grad(f, has_aux=True)({a: 2.0, b: [3.0]}, k=1.0)
output y = [v, aux.twice, g.a, g.b[0], gk, h.a, more.twice])"),
              near({30, 4, 15, 10, 6, 3, 4}));
  EXPECT_THAT(value("jvp(lambda a, b: a * sin(b), (2.0, 1.0), (1.0, 0.5))"),
              near({2 * std::sin(1), std::sin(1) + std::cos(1)}));
  EXPECT_THAT(result("v, pull = vjp(lambda a, b: a / stop_gradient(b), 6.0, 2.0)\n"
                     "output y = [v] + pull(4.0)"),
              near({3, 2, 0}));
}

TEST(Loops, ScanWhileAndCondTakeTrees) {
  EXPECT_THAT(result("c, ys = scan(lambda c, x: ({n: c.n + x}, [c.n]), {n: 1}, arange(3), "
                     "reverse=True)\ny = [c.n, ys[0][0], ys[0][2]]"),
              ElementsAre(4, 4, 1));
  EXPECT_THAT(value("scan(lambda c, x: (2 * c, None), 1, length=5)[0]"), ElementsAre(32));
  EXPECT_THAT(value("grad(lambda x: while_loop(lambda y: y > 1, lambda y: y / 2, x, 9))(5.0)"),
              ElementsAre(0.125));
  EXPECT_THAT(value("cond(asarray(1) > 2, lambda a: [a, 1], lambda a: [-a, 2], 3)"),
              ElementsAre(-3, 2));
  EXPECT_THAT(mistake("output y = scan(lambda c, x: c, 0, length=2)"),
              HasSubstr("must return (carry, y)"));
  EXPECT_THAT(mistake("output y = graph.loop(lambda i, c: [], [1], [], length=2)"),
              HasSubstr("must return the 1 carries"));
}

TEST(Loops, VmapAndJacobiansTakeTrees) {
  EXPECT_THAT(value("vmap(lambda p, n: p.a * p.b + zeros(n), [{b: None, a: 0}, None], 1)"
                    "({a: arange(3), b: 2}, 2)"),
              ElementsAre(0, 2, 4, 0, 2, 4));
  EXPECT_THAT(value("vmap(lambda a, b: b + 1, [0, None], None)(arange(3), 2)"), ElementsAre(3));
  EXPECT_THAT(value("hessian(lambda a, b: a * a * b, [0, 1])(2.0, 3.0)"), ElementsAre(6, 4, 4, 0));
  EXPECT_THAT(value("jacfwd(lambda x: {y: x * x[0]})(float32([2, 3])).y"), ElementsAre(4, 0, 3, 2));
  EXPECT_THAT(mistake("output y = vmap(exp, out_axes=None)(zeros(2))"),
              HasSubstr("depends on a mapped argument"));
  EXPECT_THAT(mistake("output y = vmap(exp, [0, 0])(zeros(2))"), HasSubstr("'in_axes' has a list"));
}

TEST(Language, AnArrayIndexPicksRows) {
  EXPECT_THAT(result("x = arange(4)\nat = int8([-1, 0, 7])\nx[at[:1]] = 9\ny = x[at]"),
              ElementsAre(9, 0, 0));
  EXPECT_THAT(value("scatter_add(zeros(2), [1, 1], [2, 3])"), ElementsAre(0, 5));
  EXPECT_THAT(mistake("output y = eye(2)[arange(2), 0]"), HasSubstr("must be the only index"));
}

TEST(Derivatives, CustomRulesReplaceTheTrueOnes) {
  EXPECT_THAT(value("grad(custom_jvp(sin, lambda x, dx: 7 * x * dx))(2.0)"), near({14}));
  EXPECT_THAT(value("grad(custom_vjp(sin, lambda x: (sin(x), x + 1), lambda r, g: r * g))(2.0)"),
              near({3}));
}

TEST(Derivatives, ARuleOutlivesTheCallOfItsProgram) {
  const auto through = [](const std::string& rule) {
    return grad([&](const Array& x) {
      return program("input x: float32\nk = 3\noutput y = custom_jvp(sin, " + rule +
                     ")(x)")({{"x", x}})
          .at("y");
    })(asarray(2.0));
  };
  EXPECT_EQ(through("lambda x, dx: k * x * dx").item(), 6);
  EXPECT_THAT(message_of([&] { through("lambda x, dx: oops"); }),
              StartsWith("p.fuse:4:42: unknown name 'oops'"));
}

TEST(Libraries, OptimizersTakeTheirOptionsAndSchedules) {
  const auto two_steps = [](const std::string& optimizer) {
    return result("o = " + optimizer +
                  "\ns = o.init({w: float32(1), v: float32(0)})\n"
                  "output y = o.update(o.update(s, {v: 0.0, w: 2.0}), {w: 2.0, v: 0.0}).params.w");
  };
  EXPECT_THAT(two_steps("optim.sgd(0.1, momentum=0.5)"), near({1 - 0.2 - 0.3}));
  EXPECT_THAT(two_steps("optim.sgd(lambda step: 0.1 * (step + 1))"), near({1 - 0.2 - 0.4}));
  EXPECT_THAT(two_steps("optim.sgd(optim.linear_schedule(0.2, 0, 2))"), near({1 - 0.4 - 0.2}));
  EXPECT_THAT(two_steps("optim.adam(0.1, eps=2)"), near({0.9}));
  EXPECT_THAT(two_steps("optim.adamw(0.1, weight_decay=1)"), near({(0.8 * 0.9) - 0.1}));
}

TEST(Libraries, LayersAreThoseOfTheCppApi) {
  EXPECT_EQ(value("nn.dense(3, 2, seed=5, init='glorot').weight"),
            nn::dense(3, 2, 5, nn::Init::Glorot).weight.to_vector<double>());
  EXPECT_THAT(value("tree_map(ones_like, nn.dense(2, 1))([[2.0, 3.0]])"), ElementsAre(6));
  EXPECT_THAT(value("nn.mean_squared_error([1.0, 2.0], [0.0, 0.0], reduction=\"sum\")"), near({5}));
}

TEST(Declarations, GivenArraysSetTheDimensions) {
  const Program parsed = program(R"(
dim N = 2
input x: int32[N]
input pad: int32[N + 1] = 7
output y = concat([x, pad]) * N)");
  EXPECT_THAT(parsed({{"x", asarray({1, 2, 3})}}).at("y").to_vector<int>(),
              ElementsAre(3, 6, 9, 21, 21, 21, 21));
  EXPECT_EQ(parsed.initialize().at("x").size(), 2);
  EXPECT_THAT(message_of([&] { parsed({}); }), StartsWith("p.fuse:4:7: 'x' was not given"));
}

TEST(Declarations, StateIsCarriedByName) {
  const Program parsed = program(R"(
state fib = {pair: [0, 1]}
next fib = {pair: [fib.pair[1], fib.pair[0] + fib.pair[1]]})");
  const auto step = jit(parsed);
  NamedArrays state = parsed.initialize({{"fib.pair.0", 2}});
  for (int i = 0; i < 5; ++i) state = step(state);
  EXPECT_EQ(state.at("fib.pair.0").item(), 11);
  EXPECT_EQ(state.at("fib.pair.1").item(), 18);
}

TEST(Declarations, RandomValuesDependOnTheSeedAndTheNameAlone) {
  const std::string w = "input w = [init.normal(4), init.normal(4)]\n";
  const auto draw = [](const std::string& body, const std::string& name, std::uint64_t seed,
                       const NamedArrays& given = {}) {
    return program(body).initialize(given, seed).at(name).to_vector<double>();
  };
  EXPECT_EQ(draw(w, "w.1", 1), draw("input v: float32[4]\nu = init.normal(2)\n" + w, "w.1", 1));
  EXPECT_EQ(draw(w, "w.1", 1), draw(w, "w.1", 1, {{"w.0", zeros(4)}}));
  EXPECT_NE(draw(w, "w.1", 1), draw(w, "w.1", 2));
  EXPECT_NE(draw(w, "w.1", 1), draw(w, "w.0", 1));
}

TEST(Declarations, RandomValuesHaveTheirDistributions) {
  const Doubles found = result(R"(
n = init.normal(100000)
u = init.uniform(100000, low=2, high=4)
k = init.integers(100000, -2, 3, int8)
output y = float64([mean(n), var(n), mean(n ** 4) / 10, mean(u), var(u), mean(k), min(k), max(k)]))");
  EXPECT_THAT(found, Pointwise(DoubleNear(0.02), Doubles{0, 1, 0.3, 3, 1.0 / 3, 0, -2, 2}));
}

TEST(Mistakes, GiveThePlaceAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"y = 1 +", "2:8: expected a value, found the end of the file"},
      {"y = (1 +\n  2", "2:5: this '(' is never closed"},
      {"y = exp(1\nz = 2", "3:1: expected ',' or ')', found 'z'; the '(' on line 2 is still open"},
      {"y = 2x", "2:5: '2x' is not a number"},
      {"y = 0,5", "2:6: write a number as 0.5"},
      {"y = 1e999", "2:5: '1e999' does not fit"},
      {"y = 2 ** 64", "2:7: this integer does not fit"},
      {"y = 1 // 0", "2:7: '//': division of a plain number by zero"},
      {"y = 1 \xe2\x88\x92 2", "2:7: unexpected character U+2212"},
      {"y = 1 < 2 < 3", "2:11: comparisons do not chain"},
      {"y = tanhh(1)", "2:5: unknown name 'tanhh'; did you mean 'tanh'?"},
      {"y = relu(1)", "2:5: unknown name 'relu'; did you mean 'nn.relu'?"},
      {"y = nn.sofmax", "; did you mean 'softmax'?"},
      {"y = sum(1, axes=0)", "2:5: sum: 'axes' is not a parameter of sum(x, axis=..."},
      {"y = exp()", "2:5: exp: 'x' is missing"},
      {"y = exp(1, 2)", "2:5: exp: 2 arguments are too many"},
      {"y = ones(2).sum()", "2:13: an array has no methods; write sum(x, ...)"},
      {"y = 1 if ones(2) else 0", "2:7: the value of an array is not known"},
      {"y = int8([1, 300])", "2:5: int8: 300 does not fit in int8"},
      {"y = int8([1])\ny[:] = [300]", "3:2: slice_update: 300 does not fit in int8"},
      {"y = asarray([[1], [2, 3]])", "2:5: asarray: the rows of an array must have one length"},
      {"y = [1][1]", "2:8: the index 1 is out of range for a list of 1"},
      {"a, b = [1, 2, 3]", "2:1: 2 names cannot share out a list of 3"},
      {"def f(x):\n  return x\noutput y = f(1)",
       "4:1: expected 'end' to close the 'def' on line 2"},
      {"def f(x):\n  y = x\nend", "4:1: expected 'return'"},
      {"inptu x: float32", "2:1: 'inptu' is not a declaration; did you mean 'input'?"},
      {"input x: flaot32", "2:10: expected a dtype such as float32, found 'flaot32'; did you mean"},
      {"input x: float32[2] = ones(3)", "2:7: 'x' is declared as float32(2,), but its value is"},
      {"input x: int8\ninput x: int8", "3:7: 'x' is declared already, on line 2"},
      {"data x: float32[5]", "2:17: data is cut into batches along its first axis"},
      {"dim N\ninput x: int8[N]", "2:5: 'N' has no size"},
      {"state s = 0", "2:7: the state 's' has no line 'next s = ...'"},
      {"state s = 0\nnext s = 0.5",
       "3:6: next s: the state is int64(), so its next value cannot be"},
      {"state s = [0]\nnext s = [[0]]", "3:6: next s: expected an array of int64() at .0, found a"},
      {"output y = exp", "2:8: 'y' must hold arrays and numbers, not the function exp"},
  };
  for (const auto& [body, expected] : cases)
    EXPECT_THAT(mistake(body), HasSubstr(expected)) << body;
}

TEST(Mistakes, AShapeErrorShowsTheLineAndItsCallers) {
  const std::string message =
      mistake("def f(x):\n\treturn x @ ones([10, 10])\nend\ny = f(ones([5, 2]))");
  EXPECT_THAT(message, testing::AllOf(StartsWith("p.fuse:3:11: matmul: "), HasSubstr("(5, 2)"),
                                      HasSubstr("(10, 10)")));
  EXPECT_THAT(message, testing::EndsWith("\n     return x @ ones([10, 10])\n              ^\n"
                                         "  called from p.fuse:5:5"));
}

TEST(Mistakes, GivenArraysMustFit) {
  const std::string body = "dim N\ninput a: float32[N]\ninput b: float32[N, 2]\ninput t = [1.0]";
  const Array a = ones(3);
  EXPECT_THAT(mistake(body, {{"a", a}, {"b", ones({4, 2})}}),
              HasSubstr("N is 4, but 'a' makes it 3"));
  EXPECT_THAT(mistake(body, {{"b", ones({4, 3})}}),
              HasSubstr("'b' must be float32(4, 2), but was given float32(4, 3)"));
  EXPECT_THAT(mistake(body, {{"a", ones(3, float64)}}), HasSubstr("but was given float64(3,)"));
  EXPECT_THAT(mistake(body, {{"c", a}}), HasSubstr("no input named 'c'; it has a, b, t"));
  EXPECT_THAT(mistake(body, {{"a", a}, {"t", a}}),
              HasSubstr("no array is named 't'; 't' holds t.0"));
}

TEST(Mistakes, TheVersionComesFirst) {
  const auto parse = [](const char* text) { return message_of([&] { Program::parse(text); }); };
  EXPECT_THAT(parse(""), StartsWith("<text>:1:1: expected 'fuse 1'"));
  EXPECT_THAT(parse("# note\nfuse 2\n$"),
              StartsWith("<text>:2:6: version 2 of the format needs a newer"));
}

TEST(Encodings, LineEndsMarksAndCommentsChangeNothing) {
  const std::string lines[] = {"# \xe6\x97\xa5\xe6\x9c\xac \xff\xfe (",
                               "fuse\t1",
                               "",
                               "\tx = [1.5, # ]",
                               "  2]  ",
                               "output y = x[0] + x[1] + "};
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    for (std::string text : {"", "\xef\xbb\xbf"}) {
      for (const std::string& line : lines) text += (&line == lines ? "" : end) + line;
      EXPECT_EQ(Program::parse(text + "1")({}).at("y").item(), 4.5);
      EXPECT_EQ(Program::parse(text + "1" + end + end)({}).at("y").item(), 4.5);
      EXPECT_THAT(message_of([&] { Program::parse(text + "$"); }), StartsWith("<text>:6:26: "));
    }
  }
}

TEST(Encodings, Utf16IsReadAndUtf32IsNamed) {
  const auto encode = [](std::u16string_view text, int width, bool big) {
    std::string bytes;
    for (const std::uint32_t unit : text) {
      for (int i = 0; i < width; ++i)
        bytes += static_cast<char>(unit >> (8 * (big ? width - 1 - i : i)));
    }
    return bytes;
  };
  const std::u16string_view marked = u"\ufefffuse 1 # \u0a0a\u0d00 \U0001f600\r\noutput y = 3";
  for (const bool big : {false, true}) {
    for (const std::u16string_view text : {marked, marked.substr(1)}) {
      EXPECT_EQ(Program::parse(encode(text, 2, big))({}).at("y").item(), 3);
      EXPECT_THAT(message_of([&] { Program::parse(encode(text, 4, big)); }), HasSubstr("UTF-32"));
    }
  }
}

TEST(Limits, AreRefusedOnASmallStack) {
  const std::pair<std::string, std::string> cases[] = {
      {"y = " + repeated("(", 100000), "limit of 64 levels"},
      {"y = " + repeated("-", 100000) + "1", "limit of 64 levels"},
      {"y = 1" + repeated(" ** 1", 100000), "limit of 64 levels"},
      {"y = x" + repeated(".T", 100000), "limit of 64 levels"},
      {"y = " + repeated("lambda: ", 100000), "limit of 64 levels"},
      {repeated("for i in x:\n", 100000), "limit of 64 levels"},
      {"f = lambda x: f(x)\ny = f(1)", "limit of 256 levels"},
      {"f = lambda x: grad(f)(x)\ny = f(1.0)", "limit of 256 levels"},
      {"x = []\nfor i in range(99):\nx = [x]\nend", "limit of 64 levels"},
      {"f = exp\nfor i in range(99):\nf = grad(f)\nend", "limit of 64 levels"},
      {"x = []\nfor i in range(50):\nx = [x, x]\nend", "limit of 10000000 items"},
      {"x = range(10 ** 12)", "limit of 10000000 items"},
      {"x = [0] * 10 ** 18", "limit of 10000000 items"},
      {"r = range(9999)\nfor i in r:\nfor j in r:\nend\nend", "limit of 10000000 steps"},
      {repeated("x", 201) + " = 1", "limit of 200 characters"},
  };
  harness::on_a_stack_of(kStack, [&] {
    for (const auto& [body, expected] : cases) {
      EXPECT_THAT(mistake(body), HasSubstr(expected)) << body.substr(0, 60);
    }
  });
  EXPECT_THAT(mistake(std::string(64 << 20, '\n')), HasSubstr("limit of 64 MiB"));
}

TEST(Limits, ALongSumIsNotDeep) {
  harness::on_a_stack_of(
      kStack, [] { EXPECT_THAT(value("0" + repeated(" + 1", 100000)), ElementsAre(100000)); });
}

}  // namespace
}  // namespace hotfuse
