hotfuse_suite(frontend hotfuse_frontend)
add_subdirectory(malloc)

# With no cache there is no code to find, so the interpreter must keep the same promises.
hotfuse_test(interpreted_semantics
  COMMAND frontend_tests --gtest_filter=Values.*:CompileCost.*/x86_64:CompileCost.*/aarch64
  ENVIRONMENT HOTFUSE_COMPILE=off HOTFUSE_CACHE_SIZE=0)

# llvm-nm does not demangle a symbol that has a version.
find_program(GNU_NM nm REQUIRED)
hotfuse_test(exports COMMAND ${CMAKE_COMMAND}
  -DNM=${GNU_NM} -DREADELF=${CMAKE_READELF} -DLIBRARY=$<TARGET_FILE:hotfuse>
  -DFRONTEND=${PROJECT_SOURCE_DIR}/frontend -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
if(TARGET mlp_adam)
  hotfuse_test(mlp_adam COMMAND mlp_adam
    ENVIRONMENT HOTFUSE_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/kernel-cache)
endif()
