# A program of its own, since it replaces malloc.
hotfuse_suite(faults hotfuse_frontend)
target_include_directories(faults_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
foreach(function _Znwm mmap mprotect socketpair posix_spawn)
  target_link_options(faults_tests PRIVATE LINKER:--wrap=${function})
endforeach()

hotfuse_pytest_suite(faults)
