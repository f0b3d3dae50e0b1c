hotfuse_layer(runtime USES ir cache codegen)
target_link_libraries(hotfuse_runtime PRIVATE ${CMAKE_DL_LIBS})
