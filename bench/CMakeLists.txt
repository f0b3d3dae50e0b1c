# One level down, like bin/ and lib/, so that these find the compiler worker as they do.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

# Hotfuse's side of run.py. It has only what users have: the public API and the shared library.
add_executable(workloads main.cpp workloads.cpp)
target_link_libraries(workloads PRIVATE hotfuse::hotfuse)
target_compile_definitions(workloads PRIVATE HOTFUSE_VERSION="${PROJECT_VERSION}")
add_dependencies(workloads hotfuse-compiler)

# It links the layers themselves, since it times the passes one at a time.
find_package(benchmark REQUIRED)
add_executable(engine_costs engine_costs.cpp)
target_link_libraries(engine_costs PRIVATE hotfuse_frontend benchmark::benchmark)
add_dependencies(engine_costs hotfuse-compiler)
