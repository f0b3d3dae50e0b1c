if(NOT HOTFUSE_CUDA_HEADERS)
  add_test(NAME standin_cuda COMMAND sh -c "echo 'cuda.h was not found; run ./dev test'; exit 1")
  return()
endif()

# It calls the stand-in through NVIDIA's own header. DT_RPATH keeps a real driver from answering.
hotfuse_suite(standin_cuda standin_cuda standin_cublas standin_control hotfuse_runtime
  codegen_checks)
target_compile_options(standin_cuda_tests PRIVATE -idirafter${HOTFUSE_CUDA_HEADERS})
target_link_options(standin_cuda_tests PRIVATE LINKER:--disable-new-dtags)
add_dependencies(standin_cuda_tests hotfuse-compiler)
