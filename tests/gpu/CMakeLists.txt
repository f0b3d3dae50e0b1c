# One test body serves every device: HOTFUSE_DEVICE chooses it, and LD_LIBRARY_PATH the stand-ins.
add_executable(gpu_tests arrays_test.cpp)
target_include_directories(gpu_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(gpu_tests PRIVATE hotfuse_frontend test_settings)
add_dependencies(gpu_tests standins)

add_subdirectory(driver)

# gpu_test(NAME PROGRAM FILTER VARIABLE=VALUE...)
function(gpu_test name program filter)
  hotfuse_test(${name} COMMAND ${program} --gtest_filter=${filter}
    ENVIRONMENT ${test_environment} ${ARGN})
endfunction()

# tools/gpu-pack-run runs the same tests.
function(gpu_suites name)
  gpu_test(${name}_arrays gpu_tests * ${ARGN})
  gpu_test(${name}_graphs engine_tests RandomGraphs.*:*LongSums* ${ARGN})
  gpu_test(${name}_semantics frontend_tests Values.*:CompileCost.*:WholeStep.* ${ARGN})
endfunction()

set(standins LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standins)
set(cuda ${standins} HOTFUSE_DEVICE=cuda:0)
set(hip ${standins} HOTFUSE_DEVICE=hip:0)
set(vendor HOTFUSE_GPU_COMPILER=vendor)
gpu_suites(cuda ${cuda} HOTFUSE_TEST_GRAPHS=60)
gpu_suites(hip ${hip} HOTFUSE_TEST_GRAPHS=60 HOTFUSE_TEST_SEED=10000)

# gpu_slice(NAME GRAPHS SEED PROMISES VARIABLE=VALUE...) is for a wave of 32 and the slower compilers.
function(gpu_slice name graphs seed promises)
  gpu_test(${name}_graphs engine_tests *AgreeWithTheScalarReference*
    HOTFUSE_TEST_GRAPHS=${graphs} HOTFUSE_TEST_SEED=${seed} ${ARGN})
  gpu_test(${name}_semantics frontend_tests ${promises} ${ARGN})
endfunction()
gpu_slice(hip_wave32 60 20000 Values.* ${hip} STANDIN_ARCH=gfx1100)
gpu_slice(nvrtc 20 30000 Values.* ${cuda} ${vendor})
gpu_slice(hiprtc 4 40000 Values.Fusion*:Values.Subnormals* ${hip} ${vendor})

# A real GPU, where the kernel has a driver for one.
foreach(pair cuda:nvidiactl hip:kfd)
  string(REPLACE : ";" pair ${pair})
  list(POP_FRONT pair kind node)
  if(EXISTS /dev/${node})
    gpu_suites(real_${kind} HOTFUSE_DEVICE=${kind}:0)
    gpu_suites(real_${kind}_vendor HOTFUSE_DEVICE=${kind}:0 HOTFUSE_TEST_GRAPHS=60 ${vendor})
  endif()
endforeach()

hotfuse_standin_command_suite(gpu_command)
