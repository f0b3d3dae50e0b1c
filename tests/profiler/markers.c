/* Stands in for NVTX and ROCTX, and prints each call. */
#include <stdint.h>
#include <stdio.h>

static int say(const char* call, const char* name) {
  printf("%s %s\n", call, name);
  return fflush(stdout);
}

static uint64_t start(const char* name) {
  say("start", name);
  return 77;
}

static void stop(uint64_t range) { say("stop", range == 77 ? "it" : "another"); }

int nvtxRangePushA(const char* name) { return say("push", name); }
int nvtxRangePop(void) { return say("pop", ""); }
uint64_t nvtxRangeStartA(const char* name) { return start(name); }
void nvtxRangeEnd(uint64_t range) { stop(range); }

int roctxRangePushA(const char* name) { return say("push", name); }
int roctxRangePop(void) { return say("pop", ""); }
uint64_t roctxRangeStartA(const char* name) { return start(name); }
void roctxRangeStop(uint64_t range) { stop(range); }
