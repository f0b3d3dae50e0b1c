file(GLOB interpreter CONFIGURE_DEPENDS ptx/*.cpp)
standin_library(standin_cuda cuda 1 devices.cpp modules.cpp streams.cpp ${interpreter})
# A warp's lanes become the host's vectors. The library only ever runs where it was built.
set_source_files_properties(ptx/arithmetic.cpp ptx/builder.cpp ptx/execute.cpp PROPERTIES
  COMPILE_OPTIONS "-march=native;-fno-strict-aliasing;-fno-math-errno;-fno-trapping-math")

standin_library(standin_cublas cublas 13 cublas.cpp)
target_link_libraries(standin_cublas PRIVATE standin_cuda)

if(HOTFUSE_BUILD_TESTS)
  add_subdirectory(test)
endif()
