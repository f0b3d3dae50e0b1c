hotfuse_layer(support FOLDERS timeline)
target_link_libraries(hotfuse_support PUBLIC fmt::fmt Threads::Threads PRIVATE PkgConfig::xxhash)
# Only the headers of fmt and xxHash are used, so their shared libraries drop out.
target_link_options(hotfuse_support INTERFACE LINKER:--as-needed)

# libbacktrace comes with GCC, among headers that another compiler must not see.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libbacktrace.a
  OUTPUT_VARIABLE beside_compiler OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET beside_compiler PARENT_PATH beside_compiler)
find_library(HOTFUSE_BACKTRACE libbacktrace.a HINTS ${beside_compiler})
find_file(HOTFUSE_BACKTRACE_HEADER backtrace.h HINTS ${beside_compiler}/include)
if(HOTFUSE_BACKTRACE AND HOTFUSE_BACKTRACE_HEADER)
  target_link_libraries(hotfuse_support PRIVATE ${HOTFUSE_BACKTRACE})
  target_link_options(hotfuse_support INTERFACE LINKER:--wrap=backtrace_open)
  set_property(SOURCE stack.cpp
    PROPERTY COMPILE_DEFINITIONS HOTFUSE_BACKTRACE_HEADER="${HOTFUSE_BACKTRACE_HEADER}")
else()
  message(STATUS "No libbacktrace: a profile of C++ gives each jit's line, and no operation's")
endif()
