#include "frontend/library/ode_methods.hpp"

#include "hotfuse/elementwise.hpp"
#include "hotfuse/linalg.hpp"
#include "hotfuse/ops.hpp"
#include "hotfuse/vmap.hpp"

namespace hotfuse::ode {
namespace {

using Stages = std::vector<Array>;

/// The sum of each stage so far times its weight.
Array combine(std::span<const double> weights, const Stages& stages) {
  Array total = weights[0] * stages[0];
  for (std::size_t i = 1; i < std::min(weights.size(), stages.size()); ++i) {
    total += weights[i] * stages[i];
  }
  return total;
}

// Ch. Tsitouras, "Runge-Kutta pairs of order 5(4) satisfying only the first column simplifying
// assumption", Computers & Mathematics with Applications 62 (2011), with the digits and the
// expanded interpolant that OrdinaryDiffEq.jl lists.
namespace tsitouras {

constexpr double kTimes[6] = {0.161, 0.327, 0.9, 0.9800255409045097, 1, 1};
constexpr double kStates[6][6] = {
    {0.161},
    {-0.008480655492356989, 0.335480655492357},
    {2.8971530571054935, -6.359448489975075, 4.3622954328695815},
    {5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525},
    {5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
     -0.028269050394068383},
    {0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
     2.324710524099774}};
constexpr double kError[7] = {-0.00178001105222577714,
                              -0.0008164344596567469,
                              0.007880878010261995,
                              -0.1447110071732629,
                              0.5823571654525552,
                              -0.45808210592918697,
                              1.0 / 66};
/// Each stage's weight in the interpolant: its terms in s^4, s^3 and s^2.
constexpr double kDense[3][7] = {
    {-1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
     -34.87065786149661, 2.5},
    {2.9132554618219126, -0.2234, -5.941033872131505, 30.33818863028232, -88.1789048947664,
     65.09189467479366, -4},
    {-2.763706197274826, 0.1317, 3.9302962368947516, -12.411077166933676, 37.50931341651104,
     -27.896526289197286, 1.5}};

Step step(const Field& field, const Array& t, const Point& start, const Array& h) {
  Stages slopes{start.slope};
  Array y;
  for (std::size_t i = 0; i < std::size(kTimes); ++i) {
    y = start.y + (h * combine(kStates[i], slopes));
    slopes.push_back(field(t + (kTimes[i] * h), y));
  }
  Step result{{y, slopes.back()}, {}, h * combine(kError, slopes)};
  // Dividing the interpolant, less the chord, by s (1 - s) leaves these running sums.
  std::array<double, 7> weights{};
  for (const auto& terms : kDense) {
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] -= terms[i];
    result.bend.push_back(h * combine(weights, slopes));
  }
  return result;
}

}  // namespace tsitouras

// The first set of coefficients in Hairer and Wanner's RODAS, from "Solving Ordinary Differential
// Equations II". Their stages are h times those here, so that nothing is divided by h.
namespace rodas {

constexpr double kGamma = 0.25;
constexpr double kTimes[5] = {0.386, 0.21, 0.63, 1, 1};
constexpr double kDrifts[4] = {0.25, -0.1043, 0.1035, -0.0362};
constexpr double kStates[5][5] = {
    {1.544},
    {0.9466785280815826, 0.2557011698983284},
    {3.314825187068521, 2.896124015972201, 0.9986419139977817},
    {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895},
    {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1}};
constexpr double kCouplings[5][5] = {
    {-5.6688},
    {-2.430093356833875, -0.2063599157091915},
    {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
    {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616},
    {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054}};
constexpr double kBend[2][5] = {{-0.6762803392801253, 6.087714651680015, 16.43084320892478,
                                 24.76722511418386, -6.594389125716872},
                                {10.12623508344586, -7.487995877610167, -34.80091861555747,
                                 -7.992771707568823, 1.025137723295662}};

Step step(const Field& field, const Array& t, const Point& start, const Array& h) {
  const std::int64_t n = start.y.size();
  const Array jacobian = reshape(jacfwd<1>(field)(t, start.y), {n, n});
  const Array drift =
      h * jvp([&](const Array& time) { return field(time, start.y); }, t, ones_like(t)).second;

  // Six systems share the matrix, so it is inverted once. Solving for the inverse's rows, and not
  // for its columns, makes the products with it as accurate as solving each system.
  const Array identity = eye(n, {}, 0, h.dtype());
  const Array rows = solve((identity - (kGamma * h * jacobian)).mT(), kGamma * identity);
  const auto solved = [&](const Array& right) {
    return reshape(sum(rows * reshape(right, {n, 1}), 0), right.shape());
  };

  Stages stages{solved(start.slope + (kDrifts[0] * drift))};
  Array y;
  for (std::size_t i = 0; i < std::size(kTimes); ++i) {
    y = start.y + (h * combine(kStates[i], stages));
    Array right = field(t + (kTimes[i] * h), y) + combine(kCouplings[i], stages);
    if (i + 1 < std::size(kDrifts)) right += kDrifts[i + 1] * drift;
    stages.push_back(solved(right));
  }
  const Array error = h * stages.back();
  y += error;
  return {
      {y, field(t + h, y)}, {h * combine(kBend[0], stages), h * combine(kBend[1], stages)}, error};
}

}  // namespace rodas

}  // namespace

const Method kTsit5{"tsit5", tsitouras::step, std::size(tsitouras::kDense), 5};
const Method kRodas4{"rodas4", rodas::step, std::size(rodas::kBend), 4};

}  // namespace hotfuse::ode
