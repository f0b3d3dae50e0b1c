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

# hotfuse_test(NAME COMMAND WORD... [ENVIRONMENT VARIABLE=VALUE...]) adds a test. GoogleTest and
# pytest succeed when they skip a case, and the former when a filter matches none. This does not.
function(hotfuse_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${arg_ENVIRONMENT})
  set_property(TEST ${name} PROPERTY FAIL_REGULAR_EXPRESSION
    "  SKIPPED " "YOU HAVE [0-9]+ DISABLED" "Running 0 tests"
    "[0-9]+ (skipped|xfailed).* in [0-9.]+s")
endfunction()

# hotfuse_suite(NAME LIBRARY...) builds this folder's *.cpp as NAME_tests.
function(hotfuse_suite name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE ${ARGN} test_settings)
  if(HOTFUSE_PRECOMPILE_HEADERS)
    target_precompile_headers(${name}_tests REUSE_FROM test_headers)
  endif()
  hotfuse_test(${name} COMMAND ${name}_tests ENVIRONMENT ${test_environment})
endfunction()

# NumPy writes and reads the files, as it does for users, so the tests need a Python that has it.
function(has_numpy result python)
  execute_process(COMMAND ${python} -c "import numpy" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(HOTFUSE_TEST_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin VALIDATOR has_numpy
  DOC "A Python with NumPy and pytest, for the tests of the command")
if(NOT HOTFUSE_TEST_PYTHON)
  message(WARNING "The command's tests will fail: set HOTFUSE_TEST_PYTHON to a Python with NumPy")
endif()

set(pytest -B -m pytest -q -p no:cacheprovider)

# hotfuse_standin_command_suite(NAME [VARIABLE=VALUE...]) runs this folder's test_*.py, which use
# the command and the stand-in drivers.
function(hotfuse_standin_command_suite name)
  hotfuse_test(${name} COMMAND ${HOTFUSE_TEST_PYTHON} ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}
    ENVIRONMENT ${test_environment}
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/command
      HOTFUSE_COMMAND=$<TARGET_FILE:hotfuse_command>
      HOTFUSE_STANDINS=${PROJECT_BINARY_DIR}/tests/standins
      ${ARGN})
endfunction()

# hotfuse_pytest_suite(PREFIX) runs this folder's test_*.py, which use the Python package. Each file
# is a test, so that they run side by side.
function(hotfuse_pytest_suite prefix)
  if(NOT HOTFUSE_BUILD_PYTHON)
    return()
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(REPLACE test_ ${prefix}_ name ${name})
    hotfuse_test(${name} COMMAND ${Python_EXECUTABLE} ${pytest} ${file}
      ENVIRONMENT ${test_environment} ${python_environment}
        PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/python)
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
