/* The C API of Hotfuse, in C99. Any thread may call any function, and may use any value.
 *
 * A function that can fail returns a status. Unless that is HOTFUSE_OK, nothing was written to its
 * results, and hotfuse_last_error() says why. No pointer may be null unless its comment says so, or
 * it is to an array of no items.
 *
 * A struct that begins with `struct_size` may grow in a later release. Zero it, and set that member
 * to its sizeof. A later release may also add statuses, kinds of value, dtypes and kinds of device,
 * but renumbers none. */
#ifndef HOTFUSE_H
#define HOTFUSE_H

#include <stddef.h>
#include <stdint.h>

#define HOTFUSE_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef int32_t hotfuse_status;
enum {
  HOTFUSE_OK = 0,
  HOTFUSE_ERROR_VALUE = 1,    /* A null pointer, or a size, shape or setting that makes no sense. */
  HOTFUSE_ERROR_TYPE = 2,     /* A dtype or a kind of value that the operation does not take. */
  HOTFUSE_ERROR_INDEX = 3,    /* An index out of range, or a missing key. */
  HOTFUSE_ERROR_STATE = 4,    /* An array that cannot be used here: donated, or traced. */
  HOTFUSE_ERROR_LIMIT = 5,    /* Past a documented limit. */
  HOTFUSE_ERROR_MEMORY = 6,   /* Out of memory. */
  HOTFUSE_ERROR_IO = 7,       /* A file that cannot be read or written. */
  HOTFUSE_ERROR_COMPILE = 8,  /* A kernel that could not be compiled. */
  HOTFUSE_ERROR_DEVICE = 9,   /* A GPU that is missing or lost, or whose driver refused a call. */
  HOTFUSE_ERROR_STOPPED = 10, /* The host asked for the call to stop. */
  HOTFUSE_ERROR_INTERNAL = 11 /* A fault in Hotfuse. */
};

/* The message of this thread's latest failure. It lasts until the next. */
HOTFUSE_C_API const char* hotfuse_last_error(void);

/* For a callback that fails: sets the message, and returns `status`. */
HOTFUSE_C_API hotfuse_status hotfuse_fail(hotfuse_status status, const char* message);

/* ---- Values ---- */

/* An immutable value of any kind. Each one that you are given is yours to release. */
typedef struct hotfuse_value hotfuse_value;

typedef int32_t hotfuse_kind;
enum {
  HOTFUSE_KIND_NONE = 0,
  HOTFUSE_KIND_BOOL = 1,
  HOTFUSE_KIND_INTEGER = 2,
  HOTFUSE_KIND_REAL = 3,
  HOTFUSE_KIND_STRING = 4,
  HOTFUSE_KIND_DTYPE = 5,
  HOTFUSE_KIND_ARRAY = 6,
  HOTFUSE_KIND_LIST = 7,
  HOTFUSE_KIND_RECORD = 8, /* A layer or a program is one that can also be called. */
  HOTFUSE_KIND_FUNCTION = 9
};

typedef int32_t hotfuse_dtype;
enum {
  HOTFUSE_BOOL = 1, /* One byte, 0 or 1. */
  HOTFUSE_INT8 = 2,
  HOTFUSE_INT16 = 3,
  HOTFUSE_INT32 = 4,
  HOTFUSE_INT64 = 5,
  HOTFUSE_UINT8 = 6,
  HOTFUSE_UINT16 = 7,
  HOTFUSE_UINT32 = 8,
  HOTFUSE_UINT64 = 9,
  HOTFUSE_FLOAT16 = 10,
  HOTFUSE_BFLOAT16 = 11,
  HOTFUSE_FLOAT32 = 12,
  HOTFUSE_FLOAT64 = 13
};

HOTFUSE_C_API hotfuse_status hotfuse_make_none(hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_make_bool(int truth, hotfuse_value** result);
/* A number takes the dtype of the array that it meets. */
HOTFUSE_C_API hotfuse_status hotfuse_make_integer(int64_t integer, hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_make_real(double real, hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_make_string(const char* string, hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_make_dtype(hotfuse_dtype dtype, hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_make_list(hotfuse_value* const* items, size_t count,
                                               hotfuse_value** result);
/* A list of integers, such as a shape. */
HOTFUSE_C_API hotfuse_status hotfuse_make_integers(const int64_t* integers, size_t count,
                                                   hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_make_record(const char* const* keys,
                                                 hotfuse_value* const* items, size_t count,
                                                 hotfuse_value** result);

/* Adds a reference, and returns `value`. Null is ignored by both. */
HOTFUSE_C_API hotfuse_value* hotfuse_retain(hotfuse_value* value);
HOTFUSE_C_API void hotfuse_release(hotfuse_value* value);

/* Members that do not apply to a kind are zero. Pointers last as long as the value. */
typedef struct hotfuse_info {
  size_t struct_size;
  hotfuse_kind kind;
  hotfuse_dtype dtype; /* Of an array or a dtype. */
  int64_t integer;     /* Of an integer or a bool. */
  double real;         /* Of a real, an integer or a bool. */
  const char* string;
  size_t count;         /* The items of a list or a record, or the axes of an array. */
  const int64_t* shape; /* Of an array. */
  int32_t is_traced;    /* Whether an array only stands for one, while a function is traced. */
  int32_t is_weak;      /* Whether an array was computed from numbers alone, and promotes as one. */
} hotfuse_info;

HOTFUSE_C_API hotfuse_status hotfuse_get_info(const hotfuse_value* value, hotfuse_info* info);
/* Of a list or a record. */
HOTFUSE_C_API hotfuse_status hotfuse_get_item(const hotfuse_value* value, size_t index,
                                              hotfuse_value** result);
/* Of a record. The key lasts as long as that. */
HOTFUSE_C_API hotfuse_status hotfuse_get_key(const hotfuse_value* record, size_t index,
                                             const char** key);
HOTFUSE_C_API hotfuse_status hotfuse_get_field(const hotfuse_value* record, const char* key,
                                               hotfuse_value** result);
/* For people to read. Like all `text`, it lasts until this thread is given another. */
HOTFUSE_C_API hotfuse_status hotfuse_to_string(const hotfuse_value* value, const char** text);

/* ---- Arrays ---- */

enum { HOTFUSE_CPU = 0, HOTFUSE_CUDA = 1, HOTFUSE_HIP = 2 };

typedef struct hotfuse_device {
  int32_t kind;
  int32_t index;
} hotfuse_device;

/* A view of memory. */
typedef struct hotfuse_buffer {
  size_t struct_size;
  void* data; /* The element at index 0 of every axis, aligned for its dtype. */
  hotfuse_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements, of any sign. Null means row-major. */
  hotfuse_device device;
  const char* name; /* Only for hotfuse_run and hotfuse_compile, and may be null. */
} hotfuse_buffer;

/* Called once, on any thread, when Hotfuse has finished with `context`. It is not called if the
 * function that was given it failed. It may be null. */
typedef void (*hotfuse_release_callback)(void* context);

/* A dense copy, on the buffer's GPU or else on the default device. It is complete on return. */
HOTFUSE_C_API hotfuse_status hotfuse_array_copy(const hotfuse_buffer* buffer,
                                                hotfuse_value** result);
/* An array over the buffer's memory, which is read at each use. Only if it is `writable`, a call
 * that the array is donated to may write there. */
HOTFUSE_C_API hotfuse_status hotfuse_array_borrow(const hotfuse_buffer* buffer, int writable,
                                                  hotfuse_release_callback release, void* context,
                                                  hotfuse_value** result);
/* Where an array's elements are, until it is released or donated. It does not wait for a GPU. */
HOTFUSE_C_API hotfuse_status hotfuse_array_view(const hotfuse_value* array, hotfuse_buffer* buffer);
/* Copies the elements to the host in row-major order. `bytes` is exactly their size. */
HOTFUSE_C_API hotfuse_status hotfuse_array_read(const hotfuse_value* array, void* data,
                                                size_t bytes);

/* ---- Functions ---- */

/* `keywords` is null, or has for each argument its parameter's name or null. */
HOTFUSE_C_API hotfuse_status hotfuse_call(const hotfuse_value* function,
                                          hotfuse_value* const* arguments,
                                          const char* const* keywords, size_t count,
                                          hotfuse_value** result);

/* A built-in, such as "matmul", "scan" or "optim.adam". The manual lists them. */
HOTFUSE_C_API hotfuse_status hotfuse_builtin(const char* name, hotfuse_value** result);
/* Calls the built-in of that name. */
HOTFUSE_C_API hotfuse_status hotfuse_apply(const char* name, hotfuse_value* const* arguments,
                                           const char* const* keywords, size_t count,
                                           hotfuse_value** result);

/* A function of yours. It borrows the arguments, and if it succeeds, hands over one reference to
 * its result. `keywords` is never null. It must return: no longjmp or exception may leave it. */
typedef hotfuse_status (*hotfuse_callback)(void* context, hotfuse_value* const* arguments,
                                           const char* const* keywords, size_t count,
                                           hotfuse_value** result);

HOTFUSE_C_API hotfuse_status hotfuse_make_function(hotfuse_callback callback,
                                                   hotfuse_release_callback release, void* context,
                                                   hotfuse_value** result);

/* A .fuse program, as a record that can be called with its inputs as keywords. `name` stands for
 * the file in messages, and may be null. */
HOTFUSE_C_API hotfuse_status hotfuse_parse_program(const char* source, size_t bytes,
                                                   const char* name, uint64_t seed,
                                                   hotfuse_value** result);
HOTFUSE_C_API hotfuse_status hotfuse_load_program(const char* path, uint64_t seed,
                                                  hotfuse_value** result);
/* A .fuse program that gives the same bits as `function`, for arguments of these types. */
HOTFUSE_C_API hotfuse_status hotfuse_to_fuse(const hotfuse_value* function,
                                             hotfuse_value* const* arguments, size_t count,
                                             const char** text);

/* The operations that this thread traces from now on come from this line of the host's source. */
HOTFUSE_C_API hotfuse_status hotfuse_set_location(const char* file, uint32_t line);

/* ---- Bundles ---- */

/* A record {targets, functions, function}, whose last finds a function by name. The bundle's
 * kernels serve the whole process while that record, or a function from it, is held. */
HOTFUSE_C_API hotfuse_status hotfuse_load_bundle(const char* path, hotfuse_value** result);
/* The same, from bytes that are used in place and must outlive it. `name` is for messages, and may
 * be null. */
HOTFUSE_C_API hotfuse_status hotfuse_bundle_from_bytes(const void* data, size_t bytes,
                                                       const char* name, hotfuse_value** result);

/* ---- Running on your own memory ---- */

typedef struct hotfuse_run_options {
  size_t struct_size;
  void* stream; /* A CUstream or hipStream_t. Null is the default stream. */
} hotfuse_run_options;

/* Calls `function`, which the built-in "jit" made, and writes its results to `outputs`.
 *
 * Each input is an argument: a keyword if it has a name. The outputs are all the arrays of the
 * result in order, or else each names its own by its path, such as "params.0.weight". They may
 * overlap the inputs in any way, but not each other. The call runs on their device. On a GPU it
 * returns once the work is queued, in the order of the stream. `options` may be null. */
HOTFUSE_C_API hotfuse_status hotfuse_run(const hotfuse_value* function,
                                         const hotfuse_buffer* inputs, size_t input_count,
                                         const hotfuse_buffer* outputs, size_t output_count,
                                         const hotfuse_run_options* options);

/* Does all that the first such run would, but touches no buffer, and waits for the compiler. */
HOTFUSE_C_API hotfuse_status hotfuse_compile(const hotfuse_value* function,
                                             const hotfuse_buffer* inputs, size_t input_count,
                                             const hotfuse_buffer* outputs, size_t output_count);

/* Every other function queues GPU work on Hotfuse's own stream. None of these three blocks. */
HOTFUSE_C_API hotfuse_status hotfuse_own_stream(hotfuse_device device, void** stream);
/* What Hotfuse queues from now on runs after what `stream` holds now. */
HOTFUSE_C_API hotfuse_status hotfuse_wait_for_stream(hotfuse_device device, void* stream);
/* What `stream` is given from now on runs after what Hotfuse has queued. */
HOTFUSE_C_API hotfuse_status hotfuse_make_stream_wait(hotfuse_device device, void* stream);

/* ---- The process ---- */

/* Of the library that was loaded, such as "0.1.0". */
HOTFUSE_C_API const char* hotfuse_version(void);

/* A setting such as "threads", in the words of its environment variable. */
HOTFUSE_C_API hotfuse_status hotfuse_set_option(const char* name, const char* text);
HOTFUSE_C_API hotfuse_status hotfuse_get_option(const char* name, const char** text);

/* Counts since the process began. */
typedef struct hotfuse_stats {
  size_t struct_size;
  uint64_t traces;
  uint64_t compiles;
  uint64_t cache_hits;
  uint64_t cache_misses;
  uint64_t launches;
  uint64_t interpreted_launches;
  uint64_t allocations;
} hotfuse_stats;

HOTFUSE_C_API hotfuse_status hotfuse_get_stats(hotfuse_stats* stats);

/* Returns once no compile is pending. */
HOTFUSE_C_API hotfuse_status hotfuse_wait_for_compiles(void);

/* Marks a range, such as an epoch, for a profiler. It may end on any thread. */
HOTFUSE_C_API hotfuse_status hotfuse_profile_range_begin(const char* name, uint64_t* range);
HOTFUSE_C_API void hotfuse_profile_range_end(uint64_t range);

typedef void (*hotfuse_log_callback)(void* context, const char* message);

/* Sends warnings to `callback` in place of standard error. Null undoes that. It may be called on
 * any thread, Hotfuse's own included, and from several at once. */
HOTFUSE_C_API hotfuse_status hotfuse_set_log_callback(hotfuse_log_callback callback,
                                                      hotfuse_release_callback release,
                                                      void* context);

#ifdef __cplusplus
}
#endif

#endif
