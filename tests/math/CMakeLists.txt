find_library(MPFR_LIBRARY mpfr REQUIRED)
hotfuse_suite(math hotfuse_frontend hotfuse_reference ${MPFR_LIBRARY})
# Their loops see every float32.
set_source_files_properties(functions.cpp sweep.cpp
  PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
