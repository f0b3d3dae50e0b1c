add_executable(mlp_adam mlp_adam.cpp)
target_link_libraries(mlp_adam PRIVATE hotfuse::hotfuse)
