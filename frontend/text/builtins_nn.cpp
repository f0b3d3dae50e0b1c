// The built-ins of nn.hpp.
#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "hotfuse/nn.hpp"

namespace hotfuse::text {
namespace {

/// A record {weight, bias} that can be called.
Value layer_value(const nn::Dense& layer) {
  const auto apply = [](Call& call) {
    const Value& self = call.callee();
    return nn::Dense{to_array(call.name(), *self.field("weight")),
                     to_array(call.name(), *self.field("bias"))}(call.array("x"));
  };
  return Value::record({"weight", "bias"}, {layer.weight, layer.bias},
                       std::make_shared<const Function>(make_function("layer", "x", apply)));
}

std::uint64_t seed_of(const Call& call) {
  return call.has("seed") ? static_cast<std::uint64_t>(call.integer("seed"))
                          : call.interpreter().next_seed();
}

/// A record {table} that can be called.
Value make_embedding(Call& call) {
  const auto look_up = [](Call& inner) {
    return nn::Embedding{to_array(inner.name(), *inner.callee().field("table"))}(
        inner.array("ids"));
  };
  const nn::Embedding layer = nn::embedding(call.integer("count"), call.integer("features"),
                                            seed_of(call), call.dtype().value_or(float32));
  return Value::record({"table"}, {layer.table},
                       std::make_shared<const Function>(make_function("layer", "ids", look_up)));
}

Values make_layers(const Call& call, const std::vector<std::int64_t>& widths) {
  constexpr nn::Init kInits[] = {nn::Init::He, nn::Init::Glorot, nn::Init::LeCun};
  const nn::Init init = kInits[call.choice("init", {"he", "glorot", "lecun"})];
  const DType dtype = call.dtype().value_or(float32);
  const std::uint64_t seed = seed_of(call);
  Values layers;
  if (call.interpreter().skips_draws) {
    for (std::size_t i = 1; i < widths.size(); ++i) {
      layers.push_back(
          layer_value({zeros({widths[i - 1], widths[i]}, dtype), zeros(widths[i], dtype)}));
    }
  } else if (call.name() == "nn.dense") {
    layers.push_back(layer_value(nn::dense(widths[0], widths[1], seed, init, dtype)));
  } else {
    for (const nn::Dense& layer : nn::dense_layers(widths, seed, init, dtype)) {
      layers.push_back(layer_value(layer));
    }
  }
  return layers;
}

void add_layers(Builtins& table) {
  table.add("nn.dense", "inputs, outputs, seed=, init=, dtype=", [](Call& c) {
    return make_layers(c, {c.integer("inputs"), c.integer("outputs")}).front();
  });
  table.add("nn.dense_layers", "widths, seed=, init=, dtype=", [](Call& c) {
    std::vector<std::int64_t> widths;
    for (const Value& width : c.list("widths")) {
      if (width.as<std::int64_t>() == nullptr) c.refuse("widths", "a list of integers");
      widths.push_back(width.integer());
    }
    return Value::list(make_layers(c, widths));
  });
  table.add("nn.embedding", "count, features, seed=, dtype=", make_embedding);
  table.add("nn.dropout", "key, x, rate",
            [](Call& c) { return nn::dropout(c.array("key"), c.array("x"), c.array("rate")); });
  table.add("nn.layer_norm", "x, scale=, bias=, eps=", [](Call& c) {
    const Array x = c.array("x");
    const std::optional<Array> scale = c.optional_array("scale");
    const std::optional<Array> bias = c.optional_array("bias");
    return c.has("eps") ? nn::layer_norm(x, scale, bias, c.array("eps"))
                        : nn::layer_norm(x, scale, bias);
  });
  table.add("nn.one_hot", "x, num_classes, dtype=", [](Call& c) {
    return nn::one_hot(c.array("x"), c.integer("num_classes"), c.dtype().value_or(float32));
  });
}

void add_activations(Builtins& table) {
  table.add("nn.relu", nn::relu);
  table.add("nn.sigmoid", nn::sigmoid);
  table.add("nn.log_sigmoid", nn::log_sigmoid);
  table.add("nn.softplus", nn::softplus);
  table.add("nn.swish", nn::swish);
  table.add("nn.leaky_relu", "x, negative_slope=", [](Call& c) {
    return c.has("negative_slope") ? nn::leaky_relu(c.array("x"), c.array("negative_slope"))
                                   : nn::leaky_relu(c.array("x"));
  });
  table.add("nn.elu",
            "x, alpha=", [](Call& c) { return nn::elu(c.array("x"), c.array("alpha", 1.0)); });
  table.add("nn.gelu", "x, approximate=", [](Call& c) {
    return nn::gelu(c.array("x"), c.flag("approximate", true));
  });
  table.add("nn.softmax",
            "x, axis=", [](Call& c) { return nn::softmax(c.array("x"), c.axes("axis", -1)); });
  table.add("nn.log_softmax",
            "x, axis=", [](Call& c) { return nn::log_softmax(c.array("x"), c.axes("axis", -1)); });
  table.add("nn.logsumexp", "x, axis=, keepdims=", [](Call& c) {
    return nn::logsumexp(c.array("x"), c.axes(), c.flag("keepdims"));
  });
}

nn::Reduction reduction(const Call& call) {
  constexpr nn::Reduction kReductions[] = {nn::Reduction::Mean, nn::Reduction::Sum,
                                           nn::Reduction::None};
  return kReductions[call.choice("reduction", {"mean", "sum", "none"})];
}

void add_losses(Builtins& table) {
  table.add("nn.mean_squared_error", "predictions, targets, reduction=", [](Call& c) {
    return nn::mean_squared_error(c.array("predictions"), c.array("targets"), reduction(c));
  });
  table.add("nn.binary_cross_entropy", "logits, labels, reduction=", [](Call& c) {
    return nn::binary_cross_entropy(c.array("logits"), c.array("labels"), reduction(c));
  });
  table.add("nn.softmax_cross_entropy", "logits, labels, reduction=", [](Call& c) {
    return nn::softmax_cross_entropy(c.array("logits"), c.array("labels"), reduction(c));
  });
}

}  // namespace

void add_nn_builtins(Builtins& table) {
  add_layers(table);
  add_activations(table);
  add_losses(table);
}

}  // namespace hotfuse::text
