if(NOT TARGET hotfuse_llvm)
  message(FATAL_ERROR "The tests need a build with LLVM, and make one without it themselves.")
endif()
find_package(GTest REQUIRED)
include(GoogleTest)
include(VendorTools.cmake)

# One level down, like bin/ and lib/, so that a test finds the compiler worker as they do.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Optimising a test's own code takes far longer than it saves.
add_library(test_settings INTERFACE)
target_compile_options(test_settings INTERFACE $<$<CONFIG:Release>:-O0>)
target_link_libraries(test_settings INTERFACE GTest::gmock_main)

if(HOTFUSE_PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(test_headers PRIVATE test_settings)
  hotfuse_precompile(test_headers <gmock/gmock.h> <random>)
endif()

# hotfuse_suite(NAME LIBRARY...) builds this folder's *.cpp as NAME_tests.
function(hotfuse_suite name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE ${ARGN} test_settings)
  if(HOTFUSE_PRECOMPILE_HEADERS)
    target_precompile_headers(${name}_tests REUSE_FROM test_headers)
  endif()
  add_test(NAME ${name} COMMAND ${name}_tests)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_environment}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
