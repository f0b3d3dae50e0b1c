// A user of the C++ API. Its argument is this folder; run it in an empty one. The expected values
// come from <cmath>, or are worked out by hand.
#include <algorithm>
#include <cmath>
#include <hotfuse/hotfuse.hpp>
#include <iostream>

namespace {

namespace hf = hotfuse;
using hf::Array;
using Numbers = std::vector<double>;

int failures = 0;

void expect(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::cerr << "program.cpp:" << line << ": wrong\n";
  ++failures;
}

void expect(const Array& found, const Numbers& expected, int line = __builtin_LINE()) {
  const auto near = [](double a, double b) { return std::abs(a - b) <= 1e-5 * (1 + std::abs(b)); };
  expect(std::ranges::equal(found.to_vector<double>(), expected, near), line);
}

Array matrix() { return hf::asarray({1.F, 2.F, 3.F, 4.F, 5.F, 6.F}, {2, 3}); }

void check_elementwise() {
  const Array a = hf::asarray(0.5);
  const Array b = hf::asarray(2.0);
#define UNARY(name) expect(hf::name(a), {std::name(0.5)})
  UNARY(abs), UNARY(sqrt), UNARY(floor), UNARY(ceil), UNARY(trunc), UNARY(exp), UNARY(expm1);
  UNARY(log), UNARY(log1p), UNARY(log2), UNARY(log10), UNARY(erf), UNARY(erfc), UNARY(sin);
  UNARY(cos), UNARY(tan), UNARY(asin), UNARY(acos), UNARY(atan), UNARY(sinh), UNARY(cosh);
  UNARY(tanh), UNARY(asinh), UNARY(atanh);
#define BINARY(name) expect(hf::name(a, b), {std::name(0.5, 2.0)})
  BINARY(pow), BINARY(atan2), BINARY(hypot), BINARY(copysign), BINARY(nextafter);
  expect(hf::stack({hf::positive(a), hf::negative(a), hf::sign(a), hf::square(a), hf::round(a),
                    hf::reciprocal(a), hf::acosh(b), hf::logaddexp(a, a), hf::clip(b, 0, 1)}),
         {0.5, -0.5, 1, 0.25, 0, 2, std::acosh(2.0), 0.5 + std::log(2.0), 1});
  expect(hf::stack({a + b, a - b, a * b, a / b, -a % b, hf::floor_divide(b, a), hf::maximum(a, b),
                    hf::minimum(a, b), hf::where(a < b && !(a == b), a, b)}),
         {2.5, -1.5, 1, 0.25, 1.5, 4, 2, 0.5, 0.5});
  expect(hf::stack({hf::isnan(a), hf::isinf(a), hf::isfinite(a), hf::signbit(a), a >= b || a != b}),
         {0, 0, 1, 0, 1});
  const Array n = hf::astype(b * 3, hf::int8);
  expect(hf::stack({n & 3, n | 1, n ^ 2, ~n, n << 1, n >> 1}), {2, 7, 4, -7, 12, 3});
  expect(hf::result_type(hf::int8, hf::uint8) == hf::int16 && hf::name(n.dtype()) == "int8");
}

void check_arrays() {
  const Array x = matrix();
  expect(x.shape() == hf::Shape{2, 3} && x.ndim() == 2 && x.size() == 6 && !x.is_weak());
  expect(x.dtype() == hf::dtype_of<float>() && x.device() == hf::Device("cpu"));
  expect(x[{1, hf::Slice({}, {}, -1), hf::newaxis}], {6, 5, 4});
  expect(hf::slice_update(x, {hf::ellipsis, 0}, 0).T(), {0, 0, 2, 5, 3, 6});
  expect(hf::sum(x, 1, true, hf::float64), {6, 15});
  expect(hf::stack({hf::prod(x), hf::mean(x), hf::max(x), hf::min(x), hf::var(x, {}, false, 1)}),
         {720, 3.5, 6, 1, 3.5});
  expect(hf::std(x, 0), {1.5, 1.5, 1.5});
  expect(hf::stack({hf::argmax(x), hf::argmin(x), hf::count_nonzero(x)}), {5, 0, 6});
  expect(hf::any(x > 5) && !hf::all(x > 5), {1});
  expect(hf::diff(hf::cumsum(x, 1)), {2, 3, 5, 6});
  expect(hf::flip(hf::roll(hf::reshape(x, {-1}), 1)), {5, 4, 3, 2, 1, 6});
  expect(hf::moveaxis(hf::permute_dims(hf::transpose(x), {1, 0}), 0, 1), {1, 4, 2, 5, 3, 6});
  expect(hf::pad(hf::squeeze(hf::expand_dims(x[0])), {{.before = 1}}, 9), {9, 1, 2, 3});
  expect(hf::concat({hf::tile(x[0], 2), hf::repeat(x[0], 2)}),
         {1, 2, 3, 1, 2, 3, 1, 1, 2, 2, 3, 3});
  expect(hf::tril(x) + hf::triu(x, 1) - hf::broadcast_to(hf::unstack(x)[0], {2, 3}),
         {0, 0, 0, 3, 3, 3});
  expect(hf::meshgrid({hf::arange(2), hf::arange(2)}, hf::Indexing::Matrix)[0], {0, 0, 1, 1});
  const Array rows = hf::asarray({1, 1});
  expect(hf::take(x, rows, 1), {2, 2, 5, 5});
  expect(hf::take_along_axis(x[0], rows), {2, 2});
  expect(hf::scatter_add(x[0], rows, 1) + hf::scatter_set(x[0], rows, 0), {2, 4, 6});
  expect(hf::matmul(x, x.mT()) + hf::tensordot(x, x, 1, 1), {28, 64, 64, 154});
  expect(hf::solve(2 * hf::eye(2), hf::vecdot(x, x)), {7, 38.5});
  expect(hf::zeros(2) + hf::ones(2) + hf::full(2, 3) + hf::linspace(0, 1, 2), {4, 5});
  expect(hf::zeros_like(rows) + hf::ones_like(rows) + hf::full_like(rows, 2), {3, 3});

  float own[] = {1, 2, 3, 4};
  expect(hf::borrow(own, 2, 2), {1, 3});
  const Array lent = hf::borrow({.data = own, .writable = true}, hf::float32, 4);
  expect(hf::on_stream(hf::own_stream("cpu"), [&] { return lent + 1; }), {2, 3, 4, 5});
  try {
    static_cast<void>(hf::matmul(x, x));
    expect(false);
  } catch (const hf::Error& error) {
    expect(error.kind() == hf::ErrorKind::Value);
  }
}

struct Point {
  Array position;
  int power = 0;
};

void check_transforms() {
  const Array x = hf::asarray({1.F, 2.F});
  const auto raise =
      hf::jit([](const Point& p, int add) { return hf::pow(p.position, p.power) + add; },
              {.donate_argnums = {0}, .static_argnums = {1}, .name = "raise"});
  expect(raise(Point{x + 1, 2}, 1), {5, 10});
  expect(hf::fused([&] { return x * x; }), {1, 4});
  expect(hf::tree_leaves(hf::tree_map(hf::negative, Point{x}))[0], {-1, -2});

  const auto cube = [](const Array& v) { return hf::sum(v * v * v); };
  expect(hf::grad(cube)(x), {3, 12});
  expect(hf::value_and_grad<0>(cube)(x).first, {9});
  expect(hf::jvp(cube, x, x).second, {27});
  expect(std::get<0>(hf::vjp(cube, x).second(hf::asarray(2.0))), {6, 24});
  expect(hf::jacfwd(hf::square)(x) + hf::hessian(cube)(x), {8, 0, 0, 16});
  expect(hf::vmap(hf::multiply, {0, hf::unmapped}, 1)(x, x + 1), {2, 4, 3, 6});
  const auto forward = hf::custom_jvp(hf::floor, [](Array, Array dv) { return 2 * dv; });
  const auto reverse = hf::custom_vjp(
      hf::floor, [](Array v) { return std::pair{hf::floor(v), v}; },
      [](Array, Array g) { return 3 * g; });
  expect(hf::grad([&](Array v) { return forward(v) + reverse(v) + hf::stop_gradient(v); })(0.5),
         {5});

  const auto add = [](Array total, Array row) { return std::pair{total + row, total}; };
  expect(hf::scan(add, hf::zeros(3), matrix()).second, {0, 0, 0, 1, 2, 3});
  expect(hf::scan([](Array n) { return std::pair{n * 2, hf::Nothing()}; }, 1, 5).first, {32});
  expect(hf::while_loop([](Array n) { return n < 100; }, [](Array n) { return n * 3; }, 1, 9),
         {243});
  expect(hf::cond(x[0] > 1, hf::square, hf::negative, x), {-1, -2});
}

void check_libraries() {
  namespace nn = hf::nn;
  namespace optim = hf::optim;
  namespace random = hf::random;
  const Array v = hf::asarray(-1.0);
  const double s = 1 / (1 + std::exp(1.0));
  expect(hf::stack({nn::relu(v), nn::leaky_relu(v), nn::elu(v), nn::sigmoid(v), nn::log_sigmoid(v),
                    nn::softplus(v), nn::swish(v), nn::gelu(v, false)}),
         {0, -0.01, std::expm1(-1.0), s, std::log(s), -std::log(1 - s), -s,
          -std::erfc(std::sqrt(0.5)) / 2});
  const Array x = hf::asarray({0.F, 1.F});
  expect(nn::softmax(x) + nn::log_softmax(x) + nn::logsumexp(x), {s, 2 - s});
  expect(nn::layer_norm(x, 2, 1, 0), {-1, 3});
  expect(nn::softmax_cross_entropy(x, nn::one_hot(0, 2)), {-std::log(s)});
  expect(nn::binary_cross_entropy(v, 1, nn::Reduction::Sum), {-std::log(s)});
  expect(nn::mean_squared_error(nn::Dense{.weight = hf::eye(2), .bias = x}(x), 0), {2});
  expect(nn::dense_layers({2, 3}, 1, nn::Init::Glorot)[0](x * 0), {0, 0, 0});
  expect(nn::embedding(4, 3, 1)(hf::asarray({0, 1})).shape() == hf::Shape{2, 3});

  const auto moved = [](const optim::Optimizer& optimizer) {
    const optim::State<Array> state = optimizer.init(hf::ones({}));
    return 1 - optimizer.update(state, hf::asarray(0.5)).params;
  };
  expect(moved(optim::sgd(0.1, {.momentum = 0.5, .nesterov = true})), {0.075});
  expect(moved(optim::rmsprop(0.1, {.decay = 0.75, .eps = 0})), {0.2});
  expect(moved(optim::adagrad(optim::linear_schedule(0.1, 0, 5), {.eps = 0.5})), {0.05});
  expect(moved(optim::adam(optim::cosine_decay(0.1, 5), {.b1 = 0.5, .b2 = 0.5, .eps = 0})), {0.1});
  expect(moved(optim::adamw(optim::exponential_decay(0.1, 5, 0.5), {.weight_decay = 1})), {0.2});
  expect(moved(optim::lion(optim::warmup(5, 0.1), {.b1 = 0.5, .b2 = 0.5, .weight_decay = 1})), {0});
  expect(optim::global_norm(optim::clip_by_global_norm(Point{x}, 0.5)), {0.5});

  const hf::ode::Field decay = [](const Array&, const Array& y) { return -y; };
  const hf::ode::Options tight{
      .rtol = 1e-7, .atol = 1e-7, .max_steps = 500, .first_step = 0.1, .largest_step = 1};
  const Array one = hf::ones(1, hf::float64);
  for (const hf::ode::Solution& each :
       {hf::ode::rk4(decay, one, x, 32), hf::ode::tsit5(decay, one, x, tight),
        hf::ode::rodas4(decay, one, x, tight)}) {
    hf::ode::check(each.status);
    expect(each.status.item<int>() == hf::ode::kSuccess && each.steps.item() > 0);
    expect(each.ys, {1, std::exp(-1.0)});
  }

  // program.py has the draws themselves.
  const Array key = random::split(random::fold_in(random::key(7), 3))[1];
  expect(random::uniform(key, 1, hf::float32, 2, 2), {2});
  expect(random::integers(key, 1, 4, 5) + random::bernoulli(key, 1), {5});
  expect(hf::sum(random::permutation(key, 5)), {10});
  expect(random::bits(key, 2).dtype() == hf::uint32 && random::normal(key, 2).size() == 2);
  expect(nn::dropout(key, x, 0), {0, 1});
  const hf::DataLoader loader(matrix(), 1, {.seed = 1, .shuffle = false, .drop_last = true});
  Array total = 0;
  for (const hf::Batch<Array>& batch : loader.epoch(0)) total += batch.load() * batch.indices();
  expect(total, {4, 5, 6});
}

void check_files(const std::string& folder) {
  const hf::Program program = hf::Program::load(folder + "/train.fuse");
  expect(hf::jit(program)(program.initialize()).at("model.params"), {0.1, 0.1});
  const Array x = matrix()[0];
  expect(hf::Program::parse(hf::to_fuse(hf::square, x))({{"x0", x}}).at("y0"), {1, 4, 9});
  hf::save_npy("x.npy", x);
  expect(hf::load_npy("x.npy"), {1, 2, 3});

  const hf::BundledFunction scaled = hf::Bundle::load(folder + "/scaled.hfb").function("scaled");
  expect(scaled.inputs()[0].name == "k" && scaled.outputs()[0].dtype == hf::float32);
  expect(scaled({{"k", hf::asarray({7, -3, 0, 12})}, {"offset", 3}, {"scale", 0.5}}).at("y"),
         {5, 0, 4.5, 30});
  hf::Precompiler precompiler;
  precompiler.add_function("same", [](const hf::NamedArrays& given) { return given; }, {{"x", x}});
  precompiler.write("own.hfb", {"host"});
  expect(hf::Bundle::load("own.hfb").functions() == std::vector<std::string>{"same"});
}

void check_process() {
  hf::Options options = hf::options();
  options.threads = 1;
  options.compile = hf::CompileMode::Wait;
  hf::set_options(options);
  hf::set_log_callback([](std::string_view message) { std::cout << message << '\n'; });
  const hf::Stats before = hf::stats();
  hf::Profiler profiler;
  {
    const hf::ProfileRange range("epoch");
    expect(hf::to_device(matrix()[0], hf::default_device()).block_until_ready() * 7, {7, 14, 21});
  }
  profiler.stop();
  hf::wait_for_compiles();
  hf::trim_memory();
  expect(hf::stats().launches > before.launches && !hf::devices()[0].is_gpu());
  expect(profiler.json().find("epoch") != std::string::npos && !profiler.summary().empty());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  check_elementwise();
  check_arrays();
  check_transforms();
  check_libraries();
  check_files(argv[1]);
  check_process();
  return failures == 0 ? 0 : 1;
}
