hotfuse_layer(frontend USES runtime FOLDERS text)

# The library that users link. It takes every object of the layers that have public headers, and
# what those need from the others.
add_library(hotfuse SHARED $<TARGET_OBJECTS:hotfuse_frontend> $<TARGET_OBJECTS:hotfuse_support>)
add_library(hotfuse::hotfuse ALIAS hotfuse)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hotfuse PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports})
target_link_libraries(hotfuse PRIVATE hotfuse_frontend)
# nodelete: its threads and its fork handlers outlive a dlclose.
target_link_options(hotfuse PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
target_compile_features(hotfuse PUBLIC cxx_std_20)
target_include_directories(hotfuse PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/support/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/hotfuse)
write_basic_package_version_file(hotfuseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS hotfuse EXPORT hotfuse)
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/support/include/ TYPE INCLUDE)
install(EXPORT hotfuse NAMESPACE hotfuse:: FILE hotfuseConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotfuseConfigVersion.cmake DESTINATION ${package})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/command/CMakeLists.txt)
  add_subdirectory(command)
endif()
if(PROJECT_IS_TOP_LEVEL AND EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)
endif()
