/* Loads the libraries that it is given, in order and with their symbols global. It then uses each
 * of Hotfuse and hipRTC, closes Hotfuse, and uses it again. */
#include <dlfcn.h>
#include <hotfuse/hotfuse.h>
#include <stdio.h>
#include <stdlib.h>

static void* everything;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

#define CALL(function, ...)                                                                      \
  require((__extension__(__typeof__(function)*) dlsym(everything, #function))(__VA_ARGS__) == 0, \
          #function)

int hiprtcCreateProgram(void**, const char*, const char*, int, const char**, const char**);
int hiprtcCompileProgram(void*, int, const char**);
int hiprtcDestroyProgram(void**);

static void use_hiprtc(void) {
  void* program = NULL;
  const char* target = "--offload-arch=gfx906";
  CALL(hiprtcCreateProgram, &program, "__global__ void k(float* x) { *x *= 2; }", "k", 0, 0, 0);
  CALL(hiprtcCompileProgram, program, 1, &target);
  CALL(hiprtcDestroyProgram, &program);
}

static void use_hotfuse(const char* operation) {
  static hotfuse_value *builtin, *jitted;
  float x = 9;
  const hotfuse_buffer buffer = {sizeof buffer, &x, HOTFUSE_FLOAT32};
  CALL(hotfuse_builtin, operation, &builtin);
  CALL(hotfuse_apply, "jit", &builtin, NULL, 1, &jitted);
  CALL(hotfuse_run, jitted, &buffer, 1, &buffer, 1, NULL);
  printf("%g\n", x);
  void (*release)(hotfuse_value*) =
      __extension__(void (*)(hotfuse_value*)) dlsym(everything, "hotfuse_release");
  release(builtin);
  release(jitted);
}

int main(int count, char** paths) {
  void* libraries[2];
  require(count == 3, "two libraries are named");
  everything = dlopen(NULL, RTLD_NOW);
  for (int i = 0; i < 2; ++i) {
    libraries[i] = dlopen(paths[i + 1], RTLD_NOW | RTLD_GLOBAL);
    require(libraries[i] != NULL, paths[i + 1]);
  }
  use_hotfuse("sqrt");
  use_hiprtc();
  for (int i = 0; i < 2; ++i) {
    if (dlsym(libraries[i], "hotfuse_run") != NULL) dlclose(libraries[i]);
  }
  use_hotfuse("square");
  return 0;
}
