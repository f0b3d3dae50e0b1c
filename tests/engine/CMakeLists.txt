hotfuse_suite(engine hotfuse_frontend hotfuse_reference)
# It walks every element of every random program.
set_source_files_properties(harness.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>
  SKIP_PRECOMPILE_HEADERS ON)
