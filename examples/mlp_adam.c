/* mlp_adam.cpp in C: fits sin(x0 * x1) with a small ReLU network and Adam. */
#include <hotfuse/hotfuse.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 100000, BATCH = 500, EPOCHS = 10, MOST_TEMPORARIES = 256 };

typedef hotfuse_value* Value;

static void check(hotfuse_status status) {
  if (status == HOTFUSE_OK) return;
  fprintf(stderr, "mlp_adam: %s\n", hotfuse_last_error());
  exit(1);
}

/* Values that last until the next release_temporaries(), so that calls can nest. */
static Value temporaries[MOST_TEMPORARIES];
static size_t temporary_count;

static Value* temporary(void) {
  if (temporary_count == MOST_TEMPORARIES) abort();
  return &temporaries[temporary_count++];
}

static void release_temporaries(void) {
  while (temporary_count > 0) hotfuse_release(temporaries[--temporary_count]);
}

/* For a call that runs no callback, which would add temporaries of its own. */
static Value checked(hotfuse_status status) {
  check(status);
  return temporaries[temporary_count - 1];
}

#define ARGUMENTS(...) (Value[]){__VA_ARGS__}, sizeof((Value[]){__VA_ARGS__}) / sizeof(Value)
#define APPLY(name, ...) apply(name, ARGUMENTS(__VA_ARGS__))
#define CALL(function, ...) call(function, ARGUMENTS(__VA_ARGS__))

static Value apply(const char* name, const Value* arguments, size_t count) {
  Value* result = temporary();
  check(hotfuse_apply(name, arguments, NULL, count, result));
  return *result;
}
static Value call(Value function, const Value* arguments, size_t count) {
  Value* result = temporary();
  check(hotfuse_call(function, arguments, NULL, count, result));
  return *result;
}
static Value list(const Value* items, size_t count) {
  return checked(hotfuse_make_list(items, count, temporary()));
}
static Value item(Value items, size_t i) {
  return checked(hotfuse_get_item(items, i, temporary()));
}
static Value field(Value record, const char* key) {
  return checked(hotfuse_get_field(record, key, temporary()));
}
static Value integer(int64_t n) { return checked(hotfuse_make_integer(n, temporary())); }
static Value function(hotfuse_callback callback, void* context) {
  return checked(hotfuse_make_function(callback, NULL, context, temporary()));
}

/* A batch of rows, with no copy. */
static Value batch(float* rows, int64_t columns) {
  const int64_t shape[] = {BATCH, columns};
  const hotfuse_buffer buffer = {sizeof buffer, rows, HOTFUSE_FLOAT32, 2, shape};
  return checked(hotfuse_array_borrow(&buffer, 0, NULL, NULL, temporary()));
}

/* (layers, x, y) -> the mean squared error */
static hotfuse_status mse(void* context, const Value* in, const char* const* keywords, size_t count,
                          Value* result) {
  (void)context, (void)keywords, (void)count;
  hotfuse_info layers = {sizeof layers};
  check(hotfuse_get_info(in[0], &layers));
  Value x = in[1];
  for (size_t i = 0; i < layers.count; ++i) {
    x = CALL(item(in[0], i), i == 0 ? x : APPLY("nn.relu", x));
  }
  return hotfuse_apply("nn.mean_squared_error", (Value[]){x, in[2]}, NULL, 2, result);
}

/* (state, x, y) -> [the next state, the loss] */
static hotfuse_status train(void* adam, const Value* in, const char* const* keywords, size_t count,
                            Value* result) {
  (void)keywords, (void)count;
  Value slope = APPLY("value_and_grad", function(mse, NULL));
  Value both = CALL(slope, field(in[0], "params"), in[1], in[2]);
  Value next = CALL(field(adam, "update"), in[0], item(both, 1));
  *result = hotfuse_retain(list(ARGUMENTS(next, item(both, 0))));
  return HOTFUSE_OK;
}

int main(void) {
  static float x[SAMPLES][2], y[SAMPLES];
  Value shape = list(ARGUMENTS(integer(SAMPLES), integer(2)));
  check(hotfuse_array_read(APPLY("init.normal", shape), x, sizeof x));
  for (int i = 0; i < SAMPLES; ++i) y[i] = sinf(x[i][0] * x[i][1]);

  const int64_t widths[] = {2, 10, 10, 10, 10, 10, 10, 10, 1};
  Value sizes = checked(hotfuse_make_integers(widths, 9, temporary()));
  Value adam = hotfuse_retain(APPLY("optim.adam", checked(hotfuse_make_real(1e-3, temporary()))));
  Value init = checked(hotfuse_make_string("lecun", temporary()));
  Value layers = APPLY("nn.dense_layers", sizes, /*seed=*/integer(1), init);
  Value state = hotfuse_retain(CALL(field(adam, "init"), layers));
  Value step = hotfuse_retain(APPLY("jit", function(train, adam), /*donate_argnums=*/integer(0)));

  double mean_loss = 0;
  printf("epoch     loss  launches/step  compiles  allocations\n");
  for (int epoch = 1; epoch <= EPOCHS; ++epoch) {
    hotfuse_stats before = {sizeof before}, after = {sizeof after};
    check(hotfuse_get_stats(&before));
    mean_loss = 0;
    for (int i = 0; i < SAMPLES; i += BATCH) {
      release_temporaries();
      Value both = CALL(step, state, batch(x[i], 2), batch(&y[i], 1));
      hotfuse_release(state);
      state = hotfuse_retain(item(both, 0));
      float loss;
      check(hotfuse_array_read(item(both, 1), &loss, sizeof loss));
      mean_loss += (double)loss * BATCH / SAMPLES;
    }
    check(hotfuse_get_stats(&after));
    printf("%5d  %7.4f  %13d  %8d  %11d\n", epoch, mean_loss,
           (int)(after.launches - before.launches) / (SAMPLES / BATCH),
           (int)(after.compiles - before.compiles), (int)(after.allocations - before.allocations));
  }
  release_temporaries();
  hotfuse_release(step);
  hotfuse_release(state);
  hotfuse_release(adam);
  return mean_loss < 0.01 ? 0 : 1;
}
