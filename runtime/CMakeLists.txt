hotfuse_layer(runtime USES ir cache codegen FOLDERS code cpu gpu interpreter)

# The interpreter's loops are vectorised in every build type. None of these flags changes a value.
set_source_files_properties(interpreter/plain_loops.cpp interpreter/wide_loops.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-fopenmp-simd;-fno-sanitize=float-cast-overflow"
  SKIP_PRECOMPILE_HEADERS ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE interpreter/wide_loops.cpp APPEND PROPERTY COMPILE_OPTIONS -march=x86-64-v3)
endif()
target_link_libraries(hotfuse_runtime PRIVATE ${CMAKE_DL_LIBS})

# Whatever links the runtime needs the compiler worker beside it.
add_dependencies(hotfuse_runtime hotfuse-compiler)

set_property(SOURCE code/bundled_code.cpp
  PROPERTY COMPILE_DEFINITIONS HOTFUSE_RELEASE="${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}")
