// Times one workload alone, or serves run.py in the protocol that contender.py describes.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>

#include "hotfuse/compile.hpp"
#include "hotfuse/npy.hpp"
#include "hotfuse/stats.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Timing {
  double seconds;   ///< Of the median call.
  double launches;  ///< In a call.
};

Timing time_calls(const Case& work, double budget) {
  std::vector<double> times;
  const std::uint64_t launches = hotfuse::stats().launches;
  const auto began = Clock::now();
  while (times.empty() || seconds_since(began) < budget) {
    const auto start = Clock::now();
    work.call();
    times.push_back(seconds_since(start));
  }
  std::ranges::sort(times);
  return {(times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2,
          static_cast<double>(hotfuse::stats().launches - launches) /
              static_cast<double>(times.size())};
}

/// A first stretch, not counted, wakes the threads and fills the caches.
Timing time_warm(const Case& work, double budget) {
  time_calls(work, budget);
  hotfuse::wait_for_compiles();
  return time_calls(work, budget);
}

std::string file_name(const std::string& folder, std::size_t index) {
  return folder + "/" + std::to_string(index) + ".npy";
}

void save(const std::string& folder, const Arrays& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    hotfuse::save_npy(file_name(folder, i), arrays[i]);
  }
}

Arrays load(const std::string& folder) {
  Arrays arrays;
  while (std::filesystem::exists(file_name(folder, arrays.size()))) {
    arrays.push_back(hotfuse::load_npy(file_name(folder, arrays.size())));
  }
  return arrays;
}

template <class T = std::string>
T next(std::istream& words) {
  T word{};
  if (!(words >> word)) throw std::invalid_argument("an argument is missing or malformed");
  return word;
}

std::string answer(std::istream& request, std::map<std::string, Case>& cases) {
  std::ostringstream reply;
  const std::string verb = next(request);
  if (verb == "version") {
    reply << HOTFUSE_VERSION;
  } else if (verb == "inputs") {
    save("inputs", find(workloads(), next(request)).make_inputs());
  } else if (verb == "forms") {
    for (const Form& form : find(workloads(), next(request)).forms) reply << form.name << ' ';
  } else if (verb == "load") {
    const Workload& workload = find(workloads(), next(request));
    const Form& form = find(workload.forms, next(request));
    const int calls = next<int>(request);
    const Case& work = cases[form.name] = form.bind(load("inputs"));
    const hotfuse::Stats before = hotfuse::stats();
    const auto start = Clock::now();
    work.call();
    reply << seconds_since(start) << ' ' << hotfuse::stats().compiles - before.compiles << ' '
          << hotfuse::stats().interpreted_launches - before.interpreted_launches;
    for (int i = 1; i < calls; ++i) work.call();
    save("outputs", work.outputs());
  } else if (verb == "time") {
    const Case& work = cases.at(next(request));
    const Timing timing = time_warm(work, next<double>(request));
    reply << timing.seconds << ' ' << timing.launches;
  } else if (verb == "clear") {
    cases.clear();
  } else {
    throw std::invalid_argument("there is no request '" + verb + "'");
  }
  return reply.str();
}

void serve() {
  std::map<std::string, Case> cases;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream request(line);
    std::string reply;
    try {
      reply = "ok " + answer(request, cases);
    } catch (const std::exception& error) {
      reply = std::string("error ") + error.what();
    }
    std::ranges::replace(reply, '\n', ' ');
    std::cout << reply << '\n' << std::flush;
  }
}

void run_alone(const std::vector<std::string>& arguments) {
  const Workload& workload = find(workloads(), arguments[0]);
  const Form& form = arguments.size() > 2 ? find(workload.forms, arguments[2]) : workload.forms[0];
  std::istringstream budget(arguments.size() > 1 ? arguments[1] : "1");
  const auto seconds = next<double>(budget);
  const Case work = form.bind(workload.make_inputs());
  const Timing timing = time_warm(work, seconds);
  std::cout << workload.name << ' ' << form.name << ": median " << timing.seconds * 1e3
            << " ms a call, launches " << timing.launches << '\n';
}

void print_usage() {
  std::cerr << "usage: workloads WORKLOAD [SECONDS [FORM]]\n\n";
  for (const Workload& workload : workloads()) {
    std::cerr << "  " << workload.name << ':';
    for (const Form& form : workload.forms) std::cerr << ' ' << form.name;
    std::cerr << '\n';
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() == 1 && arguments[0] == "--serve") {
      bench::serve();
    } else if (arguments.empty() || arguments.size() > 3 || arguments[0].starts_with('-')) {
      bench::print_usage();
      return 2;
    } else {
      bench::run_alone(arguments);
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "workloads: " << error.what() << '\n';
    return 1;
  }
}
