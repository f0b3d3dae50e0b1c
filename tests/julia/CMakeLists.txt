find_program(HOTFUSE_TEST_JULIA julia HINTS ${PROJECT_SOURCE_DIR}/.julia/bin
  DOC "Julia 1.12 or later, for the tests of Hotfuse.jl")
if(NOT HOTFUSE_TEST_JULIA)
  message(STATUS "The Julia package's tests are left out: set HOTFUSE_TEST_JULIA")
  return()
endif()
hotfuse_standin_command_suite(julia
  HOTFUSE_TEST_JULIA=${HOTFUSE_TEST_JULIA} HOTFUSE_LIBRARY=$<TARGET_SONAME_FILE:hotfuse>)
