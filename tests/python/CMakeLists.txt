if(NOT HOTFUSE_BUILD_PYTHON)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

# A test for each file, so that they run side by side.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REPLACE test_ python_ name ${name})
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${file})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${test_environment}
    PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  set_property(TEST ${name} PROPERTY FAIL_REGULAR_EXPRESSION "[0-9]+ (skipped|xfailed).* in [0-9.]+s")
endforeach()
