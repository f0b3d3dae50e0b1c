# One program as a user builds it to debug and to release, beside the command.
foreach(level 0 2)
  add_executable(planted_O${level} planted.cpp)
  target_compile_options(planted_O${level} PRIVATE -g -O${level})
  target_link_libraries(planted_O${level} PRIVATE hotfuse::hotfuse)
endforeach()
hotfuse_pytest_suite(causes)
