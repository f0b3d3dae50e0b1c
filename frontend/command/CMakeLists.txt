find_package(CLI11 2 REQUIRED)

# It links the layers themselves, since explain, cache and doctor look beneath the public API.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hotfuse_command ${sources})
hotfuse_precompile(hotfuse_command)
add_executable(hotfuse::command ALIAS hotfuse_command)
set_target_properties(hotfuse_command PROPERTIES OUTPUT_NAME hotfuse EXPORT_NAME command)
target_link_libraries(hotfuse_command PRIVATE hotfuse_frontend CLI11::CLI11)
set_property(SOURCE main.cpp doctor.cpp
  PROPERTY COMPILE_DEFINITIONS HOTFUSE_VERSION="${PROJECT_VERSION}")
install(TARGETS hotfuse_command EXPORT hotfuse COMPONENT hotfuse_command)
