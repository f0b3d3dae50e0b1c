# All of HIP is in one library, which hides the LLVM that reads its kernels. Each release of ROCm is
# a thin library in front of it, with that release's name and symbols.
find_package(LLVM CONFIG REQUIRED QUIET HINTS ${LLD_DIR}/../llvm)

file(GLOB executor CONFIGURE_DEPENDS executor/*.cpp)
standin_library(standin_hip standin_hip 1
  api.cpp code_object.cpp launch.cpp runtime.cpp source.cpp ${executor})
target_include_directories(standin_hip SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(standin_hip PRIVATE LLVMBitReader)
target_link_options(standin_hip PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed)
# LLVM's inline allocators poison memory under a sanitizer, which its prebuilt half then trips over.
set_source_files_properties(code_object.cpp executor/decode.cpp executor/decode_instructions.cpp
  PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all")
set_source_files_properties(executor/arithmetic.cpp executor/execute.cpp executor/places.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-fno-math-errno;-fno-trapping-math")

add_executable(hiprtc-bitcode hiprtc_bitcode.cpp)
set_target_properties(hiprtc-bitcode PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${STANDIN_DIR})
target_link_libraries(hiprtc-bitcode PRIVATE hotfuse_runtime ${CMAKE_DL_LIBS})
add_dependencies(standin_hip hiprtc-bitcode)

add_library(standin_rocblas OBJECT rocblas.cpp)
set_target_properties(standin_rocblas PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(standin_rocblas PRIVATE standin_core)

function(rocm_release major version blas_major folder)
  set(STANDIN_DIR ${STANDIN_DIR}${folder})
  standin_library(standin_amdhip${major} amdhip64 ${major} release.cpp)
  standin_library(standin_rocblas${major} rocblas ${blas_major} $<TARGET_OBJECTS:standin_rocblas>)
  target_compile_definitions(standin_amdhip${major} PRIVATE ROCM_VERSION=${version})
  target_link_libraries(standin_amdhip${major} PRIVATE standin_hip)
  target_link_libraries(standin_rocblas${major} PRIVATE standin_hip)
endfunction()
# The newest is the default, so that a program which asks for the newest first finds no real one.
rocm_release(7 70051831 5 "")
rocm_release(6 60342134 4 /rocm6)
rocm_release(5 50221153 0 /rocm5)

add_subdirectory(test)
