# Stands in for the project when a test makes a wheel, and installs what is already built in BUILT.
cmake_minimum_required(VERSION 3.25)
project(prebuilt NONE)
foreach(target hotfuse_python hotfuse_command hotfuse-compiler)
  add_custom_target(${target})
endforeach()
install(SCRIPT ${BUILT}/frontend/python/cmake_install.cmake COMPONENT python)
