# The GPU vendors' compilers and headers: those that ./dev test installs, or else the system's. The
# build does without them, and a test that needs one fails and says so.

file(GLOB wheels ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13)
set(cuda HINTS ${wheels} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda)
set(rocm HINTS ${PROJECT_SOURCE_DIR}/.rocm ENV ROCM_PATH PATHS /opt/rocm)
set(in_lib PATH_SUFFIXES lib64 lib)

find_library(HOTFUSE_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 NAMES_PER_DIR ${cuda} ${in_lib})
find_library(HOTFUSE_NVJITLINK NAMES libnvJitLink.so.13 libnvJitLink.so.12 NAMES_PER_DIR
  ${cuda} ${in_lib})
# Debian 12 has hipRTC inside HIP's own library.
find_library(HOTFUSE_HIPRTC NAMES libhiprtc.so.7 libhiprtc.so.6 libhiprtc.so.5 libamdhip64.so.5
  NAMES_PER_DIR ${rocm} ${in_lib})
find_path(HOTFUSE_CUDA_HEADERS cuda.h ${cuda} PATH_SUFFIXES include)
find_path(HOTFUSE_HIP_HEADERS hip/hip_runtime_api.h ${rocm} PATH_SUFFIXES include)

# The variables that every suite is run with.
set(test_environment HOTFUSE_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache HOTFUSE_COMPILE=wait)
foreach(library HOTFUSE_NVRTC HOTFUSE_NVJITLINK HOTFUSE_HIPRTC)
  if(${library})
    list(APPEND test_environment ${library}=${${library}})
  endif()
endforeach()
