/* A user of every function of the C API. Its argument is this folder. It is built with today's
 * header, and with the copy in include/, as a program that was compiled for 0.1.0 would have been.
 */
#include <hotfuse/hotfuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(holds) ((holds) ? (void)0 : fail(__LINE__))
#define OK(call) EXPECT((call) == HOTFUSE_OK)
/* Calls a function whose last parameter receives a value, which is kept until the end. */
#define GET(function, ...) (OK(function(__VA_ARGS__, &latest)), keep(latest))

typedef hotfuse_value* value;

static value latest, kept[200];
static size_t kept_count;
static int releases;

static void fail(int line) {
  fprintf(stderr, "program.c:%d: wrong; the last error was: %s\n", line, hotfuse_last_error());
  exit(1);
}

static value keep(value given) {
  EXPECT(kept_count < sizeof kept / sizeof kept[0]);
  return kept[kept_count++] = given;
}

static void count_release(void* context) { ++*(int*)context; }

static hotfuse_buffer vector(void* data, hotfuse_dtype dtype, const int64_t* length) {
  const hotfuse_buffer buffer = {sizeof buffer, data, dtype, 1, length, NULL, {HOTFUSE_CPU, 0}, 0};
  return buffer;
}

static hotfuse_info info(value of) {
  hotfuse_info about = {.struct_size = sizeof about};
  OK(hotfuse_get_info(of, &about));
  return about;
}

static int holds(value array, const float* expected, size_t count) {
  float found[4];
  OK(hotfuse_array_read(array, found, count * sizeof(float)));
  return memcmp(found, expected, count * sizeof(float)) == 0;
}

static hotfuse_status square(void* context, const value* x, const char* const* keywords,
                             size_t count, value* result) {
  (void)context;
  if (count != 1 || keywords[0] != NULL) return hotfuse_fail(HOTFUSE_ERROR_TYPE, "one argument");
  OK(hotfuse_set_location("host.txt", 1));
  return hotfuse_apply("multiply", (value[]){x[0], x[0]}, NULL, 2, result);
}

static void check_values(void) {
  value items[6];
  const char* text = NULL;
  OK(hotfuse_make_none(&latest));
  items[0] = keep(latest);
  items[1] = GET(hotfuse_make_bool, 1);
  items[2] = GET(hotfuse_make_integer, -3);
  items[3] = GET(hotfuse_make_real, 0.5);
  items[4] = GET(hotfuse_make_string, "word");
  items[5] = GET(hotfuse_make_dtype, HOTFUSE_BFLOAT16);
  const value list = GET(hotfuse_make_list, items, 6);
  EXPECT(info(list).kind == HOTFUSE_KIND_LIST && info(list).count == 6);
  EXPECT(info(items[0]).kind == HOTFUSE_KIND_NONE && info(items[1]).kind == HOTFUSE_KIND_BOOL);
  EXPECT(info(GET(hotfuse_get_item, list, 2)).integer == -3 && info(items[3]).real == 0.5);
  EXPECT(strcmp(info(items[4]).string, "word") == 0);
  OK(hotfuse_to_string(items[5], &text));
  EXPECT(strstr(text, "bfloat16") != NULL);

  const value record = keep(hotfuse_retain(GET(hotfuse_make_record, &text, &list, 1)));
  OK(hotfuse_get_key(record, 0, &text));
  EXPECT(info(GET(hotfuse_get_field, record, text)).count == 6);
  EXPECT(hotfuse_get_item(list, 6, &latest) == HOTFUSE_ERROR_INDEX);
}

static void check_functions(void) {
  static float numbers[] = {1, 2, 3};
  const int64_t three = 3, backwards = -1;
  const hotfuse_buffer input = vector(numbers, HOTFUSE_FLOAT32, &three);
  const value x = GET(hotfuse_array_borrow, &input, 0, count_release, &releases);
  hotfuse_buffer view = {.struct_size = sizeof view};
  OK(hotfuse_array_view(x, &view));
  EXPECT(view.data == numbers && view.dtype == HOTFUSE_FLOAT32 && view.shape[0] == 3);

  const value f = GET(hotfuse_make_function, square, count_release, &releases);
  const value slope = GET(hotfuse_call, GET(hotfuse_builtin, "grad"), &f, NULL, 1);
  const value slopes = GET(hotfuse_apply, "vmap", &slope, NULL, 1);
  const value jitted = GET(hotfuse_apply, "jit", &slopes, NULL, 1);
  EXPECT(holds(GET(hotfuse_call, jitted, &x, NULL, 1), (float[]){2, 4, 6}, 3));
  EXPECT(hotfuse_call(f, NULL, NULL, 0, &latest) == HOTFUSE_ERROR_TYPE);
  EXPECT(strstr(hotfuse_last_error(), "one argument") != NULL);

  const value summed[] = {x, GET(hotfuse_make_integers, &backwards, 1)};
  const char* const keywords[] = {NULL, "axis"};
  EXPECT(holds(GET(hotfuse_apply, "sum", summed, keywords, 2), (float[]){6}, 1));

  const char* source = NULL;
  const char* const name = "x0";
  OK(hotfuse_to_fuse(f, &x, 1, &source));
  const value printed = GET(hotfuse_parse_program, source, strlen(source), NULL, 0);
  const value outputs = GET(hotfuse_call, printed, &x, &name, 1);
  EXPECT(holds(GET(hotfuse_get_field, outputs, "y0"), (float[]){1, 4, 9}, 3));

  hotfuse_buffer reversed = vector(&numbers[2], HOTFUSE_FLOAT32, &three);
  reversed.strides = &backwards;
  hotfuse_run_options options = {.struct_size = sizeof options};
  OK(hotfuse_own_stream(input.device, &options.stream));
  OK(hotfuse_wait_for_stream(input.device, options.stream));
  OK(hotfuse_compile(jitted, &input, 1, &reversed, 1));
  OK(hotfuse_run(jitted, &input, 1, &reversed, 1, &options));
  OK(hotfuse_make_stream_wait(input.device, options.stream));
  EXPECT(numbers[0] == 6 && numbers[1] == 4 && numbers[2] == 2);
}

static void check_files(const char* folder) {
  static char path[4096], bytes[1 << 20];
  snprintf(path, sizeof path, "%s/train.fuse", folder);
  const value initialize = GET(hotfuse_get_field, GET(hotfuse_load_program, path, 0), "initialize");
  const value inputs = GET(hotfuse_call, initialize, NULL, NULL, 0);
  EXPECT(holds(GET(hotfuse_get_field, inputs, "rate"), (float[]){0.1F}, 1));

  snprintf(path, sizeof path, "%s/scaled.hfb", folder);
  EXPECT(info(GET(hotfuse_get_field, GET(hotfuse_load_bundle, path), "targets")).count == 2);
  FILE* file = fopen(path, "rb");
  EXPECT(file != NULL);
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  const value bundle = GET(hotfuse_bundle_from_bytes, bytes, size, "app");
  const value name = GET(hotfuse_make_string, "scaled");
  const value find = GET(hotfuse_get_field, bundle, "function");
  const value scaled = GET(hotfuse_call, find, &name, NULL, 1);

  int32_t integers[] = {7, -3, 0, 12};
  const int64_t four = 4;
  const hotfuse_buffer k = vector(integers, HOTFUSE_INT32, &four);
  value arguments[3];
  arguments[0] = GET(hotfuse_array_copy, &k);
  arguments[1] = GET(hotfuse_make_integer, 3);
  arguments[2] = GET(hotfuse_make_real, 0.5);
  const char* const keywords[] = {"k", "offset", "scale"};
  const value outputs = GET(hotfuse_call, scaled, arguments, keywords, 3);
  EXPECT(holds(GET(hotfuse_get_field, outputs, "y"), (float[]){5, 0, 4.5F, 30}, 4));
}

static void show(void* context, const char* message) { (void)context, puts(message); }

int main(int argc, char** argv) {
  const char* text = NULL;
  uint64_t range = 0;
  hotfuse_stats stats = {.struct_size = sizeof stats};
  EXPECT(argc == 2 && strchr(hotfuse_version(), '.') != NULL);
  OK(hotfuse_set_log_callback(show, NULL, NULL));
  OK(hotfuse_set_option("threads", "1"));
  OK(hotfuse_get_option("threads", &text));
  EXPECT(strcmp(text, "1") == 0);

  OK(hotfuse_profile_range_begin("checks", &range));
  check_values();
  check_functions();
  check_files(argv[1]);
  hotfuse_profile_range_end(range);

  OK(hotfuse_wait_for_compiles());
  OK(hotfuse_get_stats(&stats));
  EXPECT(stats.traces > 0 && stats.launches > 0 && stats.launches >= stats.interpreted_launches);
  while (kept_count > 0) hotfuse_release(kept[--kept_count]);
  EXPECT(releases == 2);
  return 0;
}
