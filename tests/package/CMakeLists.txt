# The command and the worker as a build without LLVM has them. That differs only in two sources, so
# these are linked from the objects of this one.
add_custom_command(OUTPUT build_id.cpp
  COMMAND ${CMAKE_COMMAND} -D OUTPUT=${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp -D LLVM_VERSION=0
    -P ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake)
add_library(id_without_llvm OBJECT build_id.cpp)
set(without_llvm ${PROJECT_BINARY_DIR}/tests/without_llvm)

add_executable(worker_without_llvm ${PROJECT_SOURCE_DIR}/codegen/worker/without_llvm.cpp)
target_link_libraries(worker_without_llvm PRIVATE id_without_llvm hotfuse_worker)
set_target_properties(worker_without_llvm PROPERTIES
  OUTPUT_NAME hotfuse-compiler RUNTIME_OUTPUT_DIRECTORY ${without_llvm}/libexec/hotfuse)

add_executable(command_without_llvm $<TARGET_OBJECTS:hotfuse_command>)
target_link_libraries(command_without_llvm PRIVATE id_without_llvm hotfuse_frontend)
add_dependencies(command_without_llvm worker_without_llvm)
set_target_properties(command_without_llvm PROPERTIES
  OUTPUT_NAME hotfuse RUNTIME_OUTPUT_DIRECTORY ${without_llvm}/bin)

hotfuse_standin_command_suite(package
  HOTFUSE_BUILD=${PROJECT_BINARY_DIR} HOTFUSE_LIBDIR=${CMAKE_INSTALL_LIBDIR}
  CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} "HOTFUSE_FLAGS=${CMAKE_CXX_FLAGS}")
