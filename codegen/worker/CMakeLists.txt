# The compiler worker. A cache miss waits for it to start, so it has no relocations to apply and
# loads only the C library, which stays shared so that the worker can load other compilers.
add_executable(hotfuse-compiler main.cpp answer.cpp)
target_link_libraries(hotfuse-compiler PRIVATE hotfuse_llvm hotfuse_vendor)
# hipRTC brings an LLVM of its own, which crashes if it finds any symbol of ours.
target_link_options(hotfuse-compiler PRIVATE
  -no-pie -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL
  $<$<CONFIG:Release,MinSizeRel>:LINKER:--strip-all>)

# The library looks for it at ../libexec/hotfuse from its own folder.
set_target_properties(hotfuse-compiler PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/hotfuse)
cmake_path(GET CMAKE_INSTALL_LIBDIR PARENT_PATH above_library)
cmake_path(APPEND above_library libexec hotfuse OUTPUT_VARIABLE destination)
install(TARGETS hotfuse-compiler RUNTIME DESTINATION ${destination})
