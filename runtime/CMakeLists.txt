hotfuse_layer(runtime USES ir cache codegen FOLDERS gpu)
target_link_libraries(hotfuse_runtime PRIVATE ${CMAKE_DL_LIBS})

# Whatever links the runtime needs the compiler worker beside it.
add_dependencies(hotfuse_runtime hotfuse-compiler)
