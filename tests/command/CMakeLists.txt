# NumPy writes and reads the files, as it does for users, so this needs a Python that has it.
function(has_numpy result python)
  execute_process(COMMAND ${python} -c "import numpy" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(HOTFUSE_TEST_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin VALIDATOR has_numpy
  DOC "A Python with NumPy, for the tests of the command")
if(NOT HOTFUSE_TEST_PYTHON)
  message(WARNING "The command's tests will fail: set HOTFUSE_TEST_PYTHON to a Python with NumPy")
endif()

add_test(NAME command
  COMMAND ${HOTFUSE_TEST_PYTHON} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(command PROPERTIES ENVIRONMENT HOTFUSE_COMMAND=$<TARGET_FILE:hotfuse_command>)
