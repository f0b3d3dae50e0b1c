# What the presets asan and tsan add to the project, as its CMAKE_PROJECT_INCLUDE. It needs Clang.

set(HOTFUSE_SANITIZER "" CACHE STRING "address, which checks undefined behaviour too, or thread")
option(HOTFUSE_FUZZ "Link tests/fuzz to libFuzzer, and show it the layers' branches" OFF)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The sanitizers need Clang. Choose it with CC and CXX, in a new build folder.")
endif()

if(HOTFUSE_SANITIZER STREQUAL "address")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
    -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/ignored.txt)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Python must preload the shared runtime, and the programs that it starts inherit that.
  execute_process(OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
  cmake_path(GET runtime PARENT_PATH runtimes)
  add_link_options(-fsanitize=address,undefined -shared-libsan LINKER:-rpath,${runtimes})
  # The runtime looks for `throw` as it starts, and Python frees little at exit.
  set(python_environment LD_PRELOAD=${runtime}:libstdc++.so.6 LSAN_OPTIONS=detect_leaks=0
    # hipRTC crashes under the preloaded runtime, with or without Hotfuse.
    "PYTEST_ADDOPTS=-k 'not from_hiprtc and not before_and_after_others'")
elseif(HOTFUSE_SANITIZER STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
else()
  message(FATAL_ERROR "HOTFUSE_SANITIZER is '${HOTFUSE_SANITIZER}', and must be address or thread")
endif()

# A batch instantiates and instruments the standard library's templates once for all its sources.
if(CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
  set(CMAKE_CXX_COMPILER_LAUNCHER python3 ${CMAKE_CURRENT_LIST_DIR}/unity.py)
endif()

function(hotfuse_tune_for_sanitizers)
  foreach(layer support ir codegen cache runtime frontend)
    if(HOTFUSE_PRECOMPILE_HEADERS)
      target_precompile_headers(hotfuse_${layer} PRIVATE <fmt/format.h> <mutex> <set>)
    endif()
    if(HOTFUSE_FUZZ)
      target_compile_options(hotfuse_${layer} PRIVATE -fsanitize=fuzzer-no-link
        -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/not_fuzzed.txt)
    endif()
  endforeach()

  # Instrumented loops are not vectorised, so -O3 would only take long.
  foreach(source plain_loops wide_loops)
    set(loops ${PROJECT_SOURCE_DIR}/runtime/interpreter/${source}.cpp TARGET_DIRECTORY hotfuse_runtime)
    get_property(options SOURCE ${loops} PROPERTY COMPILE_OPTIONS)
    list(REMOVE_ITEM options -O3 -fopenmp-simd)
    set_property(SOURCE ${loops} PROPERTY COMPILE_OPTIONS ${options})
  endforeach()

  foreach(target hotfuse_command hotfuse_llvm hotfuse_python codegen_checks)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -O0)
    endif()
  endforeach()
  if(TARGET test_settings)
    target_compile_options(test_settings INTERFACE -O0)
  endif()
endfunction()
cmake_language(DEFER CALL hotfuse_tune_for_sanitizers)
