# Compiler settings, the layout of the build tree, and the function that declares a layer.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The worker is found from these. An expression keeps a generator from adding a folder for each
# configuration.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib>)

# An enclosing project's flags reach this one. Fast math would change values and, once linked, the
# floating-point mode of the whole process. Its lack of a build type should not make Hotfuse slow.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_compile_options(-fno-fast-math "$<$<CONFIG:>:-O2;-DNDEBUG>")
  add_link_options(-fno-fast-math -fno-unsafe-math-optimizations -O2)
endif()

# Constant folding must round as kernels do, so the host compiler may not contract a*b+c.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# GCC can split an empty cold part off a function. lld takes its unwind entry for that of the next
# function, and an exception that passes through that one aborts.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition>)
# Once it has inlined std::string, GCC 12 sees overlaps and overflows in "literal" + string.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict -Wno-stringop-overflow)
endif()

# hotfuse_precompile(TARGET [HEADER...]) precompiles these system headers and the common ones. That
# costs about three sources and saves a third of each, so a small target goes without.
function(hotfuse_precompile target)
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources count)
  if(HOTFUSE_PRECOMPILE_HEADERS AND (ARGN OR count GREATER 5))
    target_precompile_headers(${target} PRIVATE ${ARGN} <algorithm> <array> <atomic> <cmath>
      <functional> <map> <memory> <memory_resource> <numeric> <optional> <span> <string>
      <unordered_map> <variant> <vector>)
  endif()
endfunction()

# hotfuse_layer(NAME [USES layer...]) builds the sources directly inside this folder as
# hotfuse_NAME. Its include path holds links to its own folder and to those it uses, and nothing
# else, so an include that points the wrong way does not compile.
function(hotfuse_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;FOLDERS")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  foreach(folder IN LISTS arg_FOLDERS)
    file(GLOB more CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(APPEND sources ${more})
  endforeach()
  add_library(hotfuse_${name} STATIC ${sources})
  set_target_properties(hotfuse_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE CXX)
  hotfuse_precompile(hotfuse_${name})

  set(links ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${links})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${links}/${name} SYMBOLIC)
  target_include_directories(hotfuse_${name} PUBLIC ${links})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(hotfuse_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  list(TRANSFORM arg_USES PREPEND hotfuse_)
  target_link_libraries(hotfuse_${name} PUBLIC ${arg_USES})
endfunction()
