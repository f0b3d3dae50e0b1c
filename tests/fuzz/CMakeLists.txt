file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
add_library(fuzz_targets OBJECT ${sources})
target_include_directories(fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_definitions(fuzz_targets PRIVATE HOTFUSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC hotfuse_frontend PRIVATE test_settings)
if(HOTFUSE_PRECOMPILE_HEADERS)
  target_precompile_headers(fuzz_targets REUSE_FROM test_headers)
endif()

hotfuse_suite(fuzz fuzz_targets)

if(HOTFUSE_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets GTest::gtest)
  # libFuzzer would put the C++ library before a shared runtime, which must come first.
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)
endif()
