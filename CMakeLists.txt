cmake_minimum_required(VERSION 3.25)
project(hotfuse VERSION 0.1.0 DESCRIPTION "A JIT-compiling kernel fusion engine" LANGUAGES C CXX)

option(HOTFUSE_BUILD_TESTS "Build the tests" OFF)
option(HOTFUSE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(HOTFUSE_VERIFY "Check the IR after each pass, as debug builds do" OFF)
option(HOTFUSE_PRECOMPILE_HEADERS "Precompile the system's headers, for a quicker build" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Layer.cmake)

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)

add_subdirectory(support)
add_subdirectory(ir)
add_subdirectory(codegen)
add_subdirectory(cache)
add_subdirectory(runtime)
add_subdirectory(frontend)

if(HOTFUSE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(HOTFUSE_BUILD_BENCHMARKS AND EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
  add_subdirectory(bench)
endif()
