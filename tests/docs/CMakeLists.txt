add_test(NAME docs
  COMMAND ${HOTFUSE_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
