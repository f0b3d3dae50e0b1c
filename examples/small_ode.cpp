// A small network learns the differential equation behind one trajectory, and the fit is plotted.
#include <getopt.h>

#include <cstdio>
#include <hotfuse/hotfuse.hpp>

#include "series.hpp"

namespace {

using namespace hotfuse;
using Layers = std::vector<nn::Dense>;

constexpr const char* kUsage =
    "usage: small_ode [DATA.csv] [--solver rk4|tsit5|rodas4] [--iterations 300] [--plot fit.svg]\n"
    "Each line of DATA.csv is a time and its values. With no file, two damped oscillators serve.\n";

struct Settings {
  std::string solver = "rk4";
  long iterations = 300;
  std::string plot = "fit.svg";
};

Series oscillators() {
  Series series;
  for (int i = 0; i <= 3000; ++i) {
    const double t = series.times.emplace_back(i / 1000.0);
    for (const double speed : {1.0, 2.0}) {
      const double size = std::exp(-0.2 * speed * t);
      series.values.insert(series.values.end(), {size * cos(speed * t), size * sin(speed * t)});
    }
  }
  return series;
}

ode::Solution predict(const Layers& layers, const std::string& solver, const Array& y0,
                      const Array& times) {
  const auto field = [&](const Array& /*t*/, Array y) {
    for (std::size_t i = 0; i + 1 < layers.size(); ++i) y = nn::swish(layers[i](y));
    return layers.back()(y);
  };
  if (solver == "rk4") return ode::rk4(field, y0, times);
  const auto adaptive = solver == "tsit5" ? ode::tsit5 : ode::rodas4;
  return adaptive(field, y0, times, {.rtol = 1e-4, .atol = 1e-5, .max_steps = 500});
}

void fit(const Series& data, const Settings& settings) {
  // The network sees times from 0 to 1, and each column with a mean of 0 and a variance of 1.
  const auto width = static_cast<std::int64_t>(data.width());
  const Array clock = asarray(data.times);
  const Array values = asarray(data.values, {clock.size(), width});
  const auto [times, observed, centre, spread] = fused([&] {
    const Array middle = mean(values, 0);
    const Array deviation = hotfuse::std(values, 0);
    const Array unit = where(deviation > 0, deviation, 1);
    return std::tuple{astype((clock - clock[0]) / (clock[-1] - clock[0]), float32),
                      astype((values - middle) / unit, float32), middle, unit};
  });

  const auto misfit = [&](const Layers& layers, const Array& t, const Array& y) {
    const ode::Solution solution = predict(layers, settings.solver, y[0], t);
    return std::pair{sum(square(solution.ys - y)), solution};
  };
  const auto adam = optim::adam(optim::cosine_decay(0.02, settings.iterations));
  const auto step = jit(
      [&](optim::State<Layers> state, const Array& t, const Array& y) {
        auto [result, grads] = value_and_grad(misfit)(state.params, t, y);
        return std::tuple{adam.update(std::move(state), grads), result.first, result.second};
      },
      {.donate_argnums = {0}});

  auto state = adam.init(nn::dense_layers({width, 32, 16, 8, width}, 1, nn::Init::LeCun));
  ode::Solution solution;
  for (long i = 1; i <= settings.iterations; ++i) {
    const std::uint64_t before = stats().launches;
    auto [next, loss, solved] = step(std::move(state), times, observed);
    state = std::move(next);
    solution = solved;
    const auto launches = static_cast<int>(stats().launches - before);
    ode::check(solution.status);
    if (i > 1 && i % 25 != 0 && i < settings.iterations) continue;
    std::printf("iteration %ld/%ld: mean squared error %.3g, %d solver steps, %d launches\n", i,
                settings.iterations, loss.item() / static_cast<double>(values.size()),
                solution.steps.item<int>(), launches);
    std::fflush(stdout);
  }
  write_plot(settings.plot, data, ((solution.ys * spread) + centre).to_vector<double>());
  std::printf("the plot is in %s\n", settings.plot.c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  const option flags[] = {{"solver", required_argument, nullptr, 's'},
                          {"iterations", required_argument, nullptr, 'i'},
                          {"plot", required_argument, nullptr, 'p'},
                          {"help", no_argument, nullptr, 'h'},
                          {}};
  Settings settings;
  bool is_wrong = false;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", flags, nullptr)) != -1;) {
    char* rest = nullptr;
    if (flag == 'h') return std::fputs(kUsage, stdout) < 0 ? 1 : 0;
    if (flag == 's') settings.solver = optarg;
    if (flag == 'i') settings.iterations = std::strtol(optarg, &rest, 10);
    if (flag == 'p') settings.plot = optarg;
    is_wrong |= flag == '?' || (rest != nullptr && *rest != 0);
  }
  if (is_wrong || argc > optind + 1 || settings.iterations < 1 ||
      (settings.solver != "rk4" && settings.solver != "tsit5" && settings.solver != "rodas4")) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  const Series data = optind < argc ? read_series(argv[optind]) : oscillators();
  if (!std::ofstream(settings.plot, std::ios::app))
    throw std::runtime_error("cannot write " + settings.plot);
  fit(data, settings);
} catch (const std::exception& error) {
  std::fprintf(stderr, "small_ode: %s\n", error.what());
  return 1;
}
