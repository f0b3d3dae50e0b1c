foreach(example logit_grad softmax_loss mlp_adam ode_classifier small_ode)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE hotfuse::hotfuse)
endforeach()
