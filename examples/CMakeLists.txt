foreach(example logit_grad softmax_loss mlp_adam ode_classifier small_ode)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE hotfuse::hotfuse)
endforeach()

add_executable(mlp_adam_c mlp_adam.c)
set_target_properties(mlp_adam_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(mlp_adam_c PRIVATE hotfuse::hotfuse m)
