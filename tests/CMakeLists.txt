find_package(GTest REQUIRED)
include(GoogleTest)

# One level down, like bin/ and lib/, so that a test finds the compiler worker as they do.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# hotfuse_suite(NAME LIBRARY...) builds this folder's *.cpp as NAME_tests.
function(hotfuse_suite name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_tests)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT HOTFUSE_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
