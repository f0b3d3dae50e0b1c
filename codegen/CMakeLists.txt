hotfuse_layer(codegen USES ir)

set(HOTFUSE_LLVM_VERSION 0)
if(HOTFUSE_LLVM)
  add_subdirectory(llvm)
endif()
add_subdirectory(vendor)
add_subdirectory(worker)

# The compiler's build id, which is part of every cache key: a hash of the version of LLVM and of
# each source that has a say in the code generated for a Kernel.
file(GLOB_RECURSE sources_of_code CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  *.cpp *.hpp CMakeLists.txt
  ../ir/math/*.?pp ../ir/scalar*.?pp ../ir/kernel*.?pp ../ir/op*.?pp ../ir/machine.hpp
  ../support/dtype.?pp)
list(TRANSFORM sources_of_code PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE paths_of_code)
add_custom_command(OUTPUT build_id.cpp
  COMMAND ${CMAKE_COMMAND} -D OUTPUT=${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp
          -D LLVM_VERSION=${HOTFUSE_LLVM_VERSION} -D "SOURCES=${sources_of_code}"
          -P cmake/BuildId.cmake
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DEPENDS ${paths_of_code} ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  COMMENT "Hashing the compiler's sources"
  VERBATIM)
target_sources(hotfuse_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp)
# An object of its own, which tests/package links another in place of.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
