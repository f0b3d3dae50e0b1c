hotfuse_suite(host hotfuse_frontend)
target_include_directories(host_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_compile_definitions(host_tests PRIVATE HOTFUSE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
