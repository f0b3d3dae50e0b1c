# One level down, like bin/ and lib/, so that these find the compiler worker as they do.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

# Hotfuse's side of run.py. It has only what users have: the public API and the shared library.
add_library(workload_table OBJECT workloads.cpp)
target_link_libraries(workload_table PRIVATE hotfuse::hotfuse)
add_executable(workloads main.cpp $<TARGET_OBJECTS:workload_table>)
target_link_libraries(workloads PRIVATE hotfuse::hotfuse)
target_compile_definitions(workloads PRIVATE HOTFUSE_VERSION="${PROJECT_VERSION}")
add_dependencies(workloads hotfuse-compiler)

add_executable(limits limits.cpp)
target_compile_options(limits PRIVATE -O3 -march=native -ffp-contract=fast)
target_link_libraries(limits PRIVATE Threads::Threads)

# These link the layers themselves, since they time a part of a call.
add_executable(gpu_compile gpu_compile.cpp $<TARGET_OBJECTS:workload_table>)
target_link_libraries(gpu_compile PRIVATE hotfuse_frontend)
add_dependencies(gpu_compile hotfuse-compiler)

# gpu_code.py runs kernels on the tests' stand-in for NVIDIA's driver.
if(NOT HOTFUSE_BUILD_TESTS)
  add_subdirectory(../tests/standins ${PROJECT_BINARY_DIR}/tests/standins)
endif()

find_package(benchmark REQUIRED)
add_executable(engine_costs engine_costs.cpp code_costs.cpp)
target_link_libraries(engine_costs PRIVATE hotfuse_frontend benchmark::benchmark)
add_dependencies(engine_costs hotfuse-compiler)
