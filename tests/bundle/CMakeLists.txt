hotfuse_suite(bundle hotfuse_frontend)
target_include_directories(bundle_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)

add_test(NAME bundle_command
  COMMAND ${HOTFUSE_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST bundle_command PROPERTY ENVIRONMENT ${test_environment}
  PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/../command
  HOTFUSE_COMMAND=$<TARGET_FILE:hotfuse_command>
  HOTFUSE_STANDINS=${PROJECT_BINARY_DIR}/tests/standins)
