hotfuse_suite(codegen hotfuse_llvm hotfuse_runtime hotfuse_reference codegen_checks)

# The catalogue and the tools serve the tests of the vendors' compilers too.
add_library(codegen_checks STATIC catalogue.cpp tools.cpp)
target_link_libraries(codegen_checks PUBLIC hotfuse_codegen hotfuse_reference GTest::gtest)
get_target_property(sources codegen_tests SOURCES)
list(FILTER sources EXCLUDE REGEX "/(catalogue|tools)\\.cpp$")
set_property(TARGET codegen_tests PROPERTY SOURCES ${sources})

# The tools that check code for other machines. Without one, the tests that need it fail and say so.
find_program(HOTFUSE_PTXAS ptxas PATHS /usr/local/cuda/bin)
find_program(HOTFUSE_QEMU_AARCH64 NAMES qemu-aarch64 qemu-aarch64-static)
target_compile_definitions(codegen_checks PRIVATE
  HOTFUSE_PTXAS="${HOTFUSE_PTXAS}"
  HOTFUSE_QEMU_AARCH64="${HOTFUSE_QEMU_AARCH64}"
  HOTFUSE_LLVM_TOOLS="$<TARGET_PROPERTY:hotfuse_llvm,LLVM_TOOLS>"
  HOTFUSE_AARCH64_RUNNER="${CMAKE_CURRENT_SOURCE_DIR}/aarch64_runner.s")
