add_test(NAME command
  COMMAND ${HOTFUSE_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(command PROPERTIES ENVIRONMENT HOTFUSE_COMMAND=$<TARGET_FILE:hotfuse_command>)
