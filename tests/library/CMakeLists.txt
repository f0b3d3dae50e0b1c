hotfuse_suite(library hotfuse_frontend)

# The stand-in GPUs are slow, so they run only the short solves and draws.
foreach(device cuda hip)
  hotfuse_test(${device}_library COMMAND library_tests
    --gtest_filter=Rk4.*:*NanInA*:*AFailure*:Random.Bits*:Random.Deriving*:DataLoader.AddsNo*
    ENVIRONMENT ${test_environment}
      LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standins HOTFUSE_DEVICE=${device}:0)
endforeach()
