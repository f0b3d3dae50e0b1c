hotfuse_suite(bundle hotfuse_frontend)
target_include_directories(bundle_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)

hotfuse_standin_command_suite(bundle_command)
