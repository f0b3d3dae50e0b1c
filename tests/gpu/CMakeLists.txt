# One test body serves every device: HOTFUSE_DEVICE chooses it, and LD_LIBRARY_PATH the stand-ins.
add_executable(gpu_tests arrays_test.cpp)
target_include_directories(gpu_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(gpu_tests PRIVATE hotfuse_frontend GTest::gmock_main)
add_dependencies(gpu_tests standins)

add_subdirectory(driver)

# gpu_suites(NAME GRAPHS VARIABLE=VALUE...) runs these tests, that many random graphs and the
# promises about values, with those settings.
function(gpu_suites name graphs)
  add_test(NAME ${name}_arrays COMMAND gpu_tests)
  add_test(NAME ${name}_graphs COMMAND engine_tests --gtest_filter=*RandomGraphs*)
  add_test(NAME ${name}_semantics COMMAND frontend_tests --gtest_filter=Values.*:CompileCost.*:WholeStep.*)
  set_property(TEST ${name}_arrays ${name}_graphs ${name}_semantics
    PROPERTY ENVIRONMENT ${test_environment} HOTFUSE_TEST_GRAPHS=${graphs} ${ARGN})
endfunction()

set(standins LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standins)
set(vendor HOTFUSE_GPU_COMPILER=vendor)
gpu_suites(cuda 100 ${standins} HOTFUSE_DEVICE=cuda:0)
gpu_suites(hip 100 ${standins} HOTFUSE_DEVICE=hip:0)

# A real GPU, where the kernel has a driver for one.
if(EXISTS /dev/nvidiactl OR EXISTS /dev/kfd)
  gpu_suites(hardware 300 HOTFUSE_DEVICE=auto)
  gpu_suites(hardware_vendor 100 HOTFUSE_DEVICE=auto ${vendor})
endif()

