add_library(hotfuse_worker OBJECT main.cpp answer.cpp)
target_link_libraries(hotfuse_worker PUBLIC hotfuse_vendor)
# A cache miss waits for the worker to start, so it has no relocations to apply and loads only the C
# library, which stays shared so that the worker can load other compilers. hipRTC brings an LLVM of
# its own, which crashes if it finds any symbol of ours.
target_link_options(hotfuse_worker INTERFACE
  -no-pie -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL
  $<$<CONFIG:Release,MinSizeRel>:LINKER:--strip-all>)

# A build that is only for testing may take the worker from another build of the same sources.
if(HOTFUSE_WORKER_FROM)
  set(worker libexec/hotfuse/hotfuse-compiler)
  add_executable(hotfuse-compiler IMPORTED GLOBAL)
  set_property(TARGET hotfuse-compiler PROPERTY IMPORTED_LOCATION ${HOTFUSE_WORKER_FROM}/${worker})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hotfuse)
  file(CREATE_LINK ${HOTFUSE_WORKER_FROM}/${worker} ${PROJECT_BINARY_DIR}/${worker} SYMBOLIC)
  return()
endif()

add_executable(hotfuse-compiler)
target_link_libraries(hotfuse-compiler PRIVATE hotfuse_worker)
if(TARGET hotfuse_llvm)
  target_link_libraries(hotfuse-compiler PRIVATE hotfuse_llvm)
else()
  target_sources(hotfuse-compiler PRIVATE without_llvm.cpp)
endif()

# The library and the command look for it at ../libexec/hotfuse from their own folders.
set_target_properties(hotfuse-compiler PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/libexec/hotfuse>)
foreach(folder LIBDIR BINDIR)
  cmake_path(GET CMAKE_INSTALL_${folder} PARENT_PATH above)
  cmake_path(APPEND above libexec hotfuse OUTPUT_VARIABLE from_${folder})
endforeach()
install(TARGETS hotfuse-compiler RUNTIME DESTINATION ${from_LIBDIR} COMPONENT hotfuse_runtime)
# With a library folder such as lib/x86_64-linux-gnu those are two places, and one gets a link.
if(NOT from_LIBDIR STREQUAL from_BINDIR)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE way)
  cmake_path(SET way NORMALIZE ../${way}/../libexec/hotfuse/hotfuse-compiler)
  file(CREATE_LINK ${way} ${CMAKE_CURRENT_BINARY_DIR}/link SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/link DESTINATION ${from_BINDIR}
    RENAME hotfuse-compiler COMPONENT hotfuse_runtime)
endif()
