// nn, optim, ode, random and the data loader, on flat lists of arrays.
#include "convert.hpp"
#include "hotfuse/data.hpp"
#include "hotfuse/nn.hpp"
#include "hotfuse/ode.hpp"
#include "hotfuse/optim.hpp"
#include "hotfuse/random.hpp"

namespace hotfuse::python {
namespace {

using optim::Optimizer;
using Rate = std::function<Array(const Array&)>;
using State = optim::State<Arrays>;

nb::object layers_to_python(const std::vector<nn::Dense>& layers) {
  nb::list list;
  for (const nn::Dense& layer : layers) list.append(to_tuple(layer.weight, layer.bias));
  return list;
}

void bind_nn(nb::module_& module) {
  define(
      module, "dense",
      +[](std::int64_t inputs, std::int64_t outputs, std::uint64_t seed, nn::Init init,
          DType dtype) {
        return layers_to_python({nn::dense(inputs, outputs, seed, init, dtype)});
      });
  define(
      module, "dense_layers",
      +[](const std::vector<std::int64_t>& widths, std::uint64_t seed, nn::Init init, DType dtype) {
        return layers_to_python(nn::dense_layers(widths, seed, init, dtype));
      });
  define(
      module, "Dense", +[](const Array& weight, const Array& bias, const Array& x) {
        return nn::Dense{weight, bias}(x);
      });
  define(
      module, "embedding",
      +[](std::int64_t count, std::int64_t features, std::uint64_t seed, DType dtype) {
        return nn::embedding(count, features, seed, dtype).table;
      });
  define(
      module, "Embedding",
      +[](const Array& table, const Array& ids) { return nn::Embedding{table}(ids); });
  define(module, "dropout", nn::dropout);
  define(module, "leaky_relu", nn::leaky_relu);
  define(module, "elu", nn::elu);
  define(module, "gelu", nn::gelu);
  define(module, "softmax", nn::softmax);
  define(module, "log_softmax", nn::log_softmax);
  define(module, "logsumexp", nn::logsumexp);
  define(module, "layer_norm", nn::layer_norm);
  define(module, "one_hot", nn::one_hot);
  define(module, "mean_squared_error", nn::mean_squared_error);
  define(module, "binary_cross_entropy", nn::binary_cross_entropy);
  define(module, "softmax_cross_entropy", nn::softmax_cross_entropy);
}

nb::object state_to_python(const State& state) {
  nb::list moments;
  for (const Arrays& moment : state.moments) moments.append(to_python(moment));
  return to_tuple(state.params, moments, state.step);
}

/// `prepare(step, dtype)` returns the rule, which gives the next parameter and then its moments.
Optimizer custom_optimizer(const std::string& name, std::size_t moments, nb::handle prepare) {
  return {name, moments,
          [owner = keep(prepare)](const Array& step, DType dtype) -> Optimizer::Rule {
            const auto rule = as<std::function<Arrays(Array, Array, Leaves)>>(
                call(kept(owner.get()), step, dtype), "Optimizer");
            return [rule](const Array& param, const Array& grad, std::span<Array> own) {
              const Arrays next = rule(param, grad, own);
              for (std::size_t i = 0; i < own.size(); ++i) own[i] = next.at(i + 1);
              return next.at(0);
            };
          }};
}

const Optimizer& optimizer_in(nb::handle object) { return nb::cast<const Optimizer&>(object); }

void bind_optim(nb::module_& module) {
  const nb::class_<Optimizer> type(module, "Optimizer");
  using A = const Array&;
  using R = const Rate&;
  define(
      module, "sgd", +[](R rate, const std::optional<Array>& momentum, bool nesterov) {
        return nb::cast(optim::sgd(rate, {momentum, nesterov}));
      });
  define(
      module, "rmsprop",
      +[](R rate, A decay, A eps) { return nb::cast(optim::rmsprop(rate, {decay, eps})); });
  define(module, "adagrad", +[](R rate, A eps) { return nb::cast(optim::adagrad(rate, {eps})); });
  define(
      module, "adam",
      +[](R rate, A b1, A b2, A eps) { return nb::cast(optim::adam(rate, {b1, b2, eps})); });
  define(
      module, "adamw", +[](R rate, A b1, A b2, A eps, A decay) {
        return nb::cast(optim::adamw(rate, {b1, b2, eps, decay}));
      });
  define(
      module, "lion",
      +[](R rate, A b1, A b2, A decay) { return nb::cast(optim::lion(rate, {b1, b2, decay})); });
  define(
      module, "custom_optimizer", +[](const std::string& name, std::size_t count, nb::handle rule) {
        return nb::cast(custom_optimizer(name, count, rule));
      });
  define(
      module, "init", +[](nb::handle optimizer, const Arrays& params) {
        return state_to_python(optimizer_in(optimizer).init(params));
      });
  define(
      module, "update",
      +[](nb::handle optimizer, const Arrays& params, const std::vector<Arrays>& moments, A step,
          const Arrays& grads) {
        return state_to_python(optimizer_in(optimizer).update(State{params, moments, step}, grads));
      });

  // Each schedule takes the step last.
  define(
      module, "linear_schedule", +[](A start, A end, A steps, A step) {
        return optim::linear_schedule(start, end, steps)(step);
      });
  define(
      module, "exponential_decay", +[](A start, A steps, A decay, bool staircase, A step) {
        return optim::exponential_decay(start, steps, decay, staircase)(step);
      });
  define(
      module, "cosine_decay", +[](A start, A steps, A end, A step) {
        return optim::cosine_decay(start, steps, end)(step);
      });
  define(
      module, "warmup",
      +[](A steps, R after, A step) { return optim::warmup(steps, after)(step); });
  define(module, "global_norm", +[](const Arrays& leaves) { return optim::global_norm(leaves); });
  define(
      module, "clip_by_global_norm",
      +[](const Arrays& leaves, A most) { return optim::clip_by_global_norm(leaves, most); });
}

nb::object solution_to_python(const ode::Solution& solution) {
  return to_tuple(solution.ys, solution.status, solution.steps);
}

template <auto Solver>
nb::object adaptive(const ode::Field& field, const Array& y0, const Array& saveat,
                    const Array& rtol, const Array& atol, std::int64_t max_steps,
                    const std::optional<Array>& first_step,
                    const std::optional<Array>& largest_step) {
  return solution_to_python(
      Solver(field, y0, saveat, {rtol, atol, max_steps, first_step, largest_step}));
}

void bind_ode(nb::module_& module) {
  define(
      module, "rk4",
      +[](const ode::Field& field, const Array& y0, const Array& saveat, std::int64_t steps) {
        return solution_to_python(ode::rk4(field, y0, saveat, steps));
      });
  define(module, "tsit5", adaptive<ode::tsit5>);
  define(module, "rodas4", adaptive<ode::rodas4>);
  define(module, "check", ode::check);
}

void bind_random(nb::module_& module) {
  define(module, "key", random::key);
  define(module, "split", random::split);
  define(module, "fold_in", random::fold_in);
  define(module, "bits", random::bits);
  define(module, "uniform", random::uniform);
  define(module, "normal", random::normal);
  define(module, "bernoulli", random::bernoulli);
  define(module, "integers", random::integers);
  define(
      module, "permutation", +[](const Array& key, std::int64_t n, const std::optional<Array>& at) {
        return at ? random::permutation(key, n, *at) : random::permutation(key, n);
      });
}

detail::BatchRows rows_of(nb::handle batch) {
  const auto array = [&](const char* name) { return as_array(batch.attr(name), "Batch"); };
  const auto integer = [&](const char* name) { return as_integer(batch.attr(name), "Batch"); };
  return {array("_seed"),  array("_epoch"),   array("_first"),
          integer("size"), integer("_total"), integer("_shuffle") != 0};
}

void bind_data(nb::module_& module) {
  define(
      module, "DataLoader", +[](const Arrays& data, std::int64_t batch_size, bool drop_last) {
        return detail::count_rows(data, batch_size, drop_last);
      });
  define(module, "batch_indices", +[](nb::handle batch) { return rows_of(batch).indices(); });
  define(module, "batch_key", +[](nb::handle batch) { return rows_of(batch).key(); });
  define(
      module, "batch_load",
      +[](nb::handle batch, const Arrays& data) { return rows_of(batch).take(data); });
}

}  // namespace

void bind_libraries(nb::module_& module) {
  bind_nn(module);
  bind_optim(module);
  bind_ode(module);
  bind_random(module);
  bind_data(module);
}

}  // namespace hotfuse::python
