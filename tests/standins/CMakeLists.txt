# Stand-in GPU drivers. With build/tests/standins on LD_LIBRARY_PATH, any program has a GPU.

# What tests of any layer need to steer a stand-in: "standins/common/control.hpp".
add_library(standin_control INTERFACE)
target_include_directories(standin_control INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_definitions(standin_control INTERFACE STANDIN_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(standin_control INTERFACE ${CMAKE_DL_LIBS})

# Builds every stand-in.
add_custom_target(standins)

# A sanitized build may take them from another build, uninstrumented as real drivers are.
if(HOTFUSE_STANDINS_FROM)
  set(built ${HOTFUSE_STANDINS_FROM}/tests/standins)
  file(GLOB drivers RELATIVE ${built} ${built}/*.so* ${built}/rocm* ${built}/hiprtc-bitcode)
  foreach(driver IN LISTS drivers)
    file(CREATE_LINK ${built}/${driver} ${CMAKE_CURRENT_BINARY_DIR}/${driver} SYMBOLIC)
  endforeach()
  return()
endif()

# Each driver links its own hidden copy, so two drivers in one process share nothing.
file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(standin_core STATIC ${sources})
set_target_properties(standin_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(standin_core PRIVATE -O2)
target_link_libraries(standin_core PUBLIC standin_control fmt::fmt Threads::Threads)

set(STANDIN_DIR ${CMAKE_CURRENT_BINARY_DIR})

# standin_library(TARGET NAME MAJOR SOURCE...) builds libNAME.so.MAJOR. It is optimised in every
# build type, because it executes kernels.
function(standin_library target name major)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${major}
    LIBRARY_OUTPUT_DIRECTORY ${STANDIN_DIR})
  target_compile_options(${target} PRIVATE -O2)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
  target_link_libraries(${target} PRIVATE standin_core)
  add_dependencies(standins ${target})
endfunction()

add_subdirectory(cuda)
# Without the tests, this folder is built for bench/gpu_code.py.
if(HOTFUSE_BUILD_TESTS)
  add_subdirectory(hip)
endif()
