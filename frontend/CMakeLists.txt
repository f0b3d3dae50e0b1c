hotfuse_layer(frontend USES runtime FOLDERS bundle c calls files library ops profile text transforms)
target_link_options(hotfuse_frontend INTERFACE LINKER:--undefined=hotfuse_prepare_profiling)
set_property(SOURCE c/process.cpp PROPERTY COMPILE_DEFINITIONS HOTFUSE_VERSION="${PROJECT_VERSION}")

find_package(nlohmann_json 3.11 REQUIRED)
target_link_libraries(hotfuse_frontend PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_property(SOURCE profile/report.cpp
  PROPERTY COMPILE_DEFINITIONS HOTFUSE_VERSION="${PROJECT_VERSION}")

file(GLOB page_parts CONFIGURE_DEPENDS profile/page/*)
set(page ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)
add_custom_command(OUTPUT ${page} DEPENDS ${page_parts} VERBATIM
  COMMAND ${CMAKE_COMMAND} -D OUTPUT=${page} -P ${CMAKE_CURRENT_SOURCE_DIR}/profile/page/Embed.cmake)
target_sources(hotfuse_frontend PRIVATE ${page})

# The library that users link. It takes every object of the layers that have public headers, and
# what those need from the others.
add_library(hotfuse SHARED $<TARGET_OBJECTS:hotfuse_frontend> $<TARGET_OBJECTS:hotfuse_support>)
add_library(hotfuse::hotfuse ALIAS hotfuse)
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
configure_file(exports.map.in ${exports} @ONLY)
set_target_properties(hotfuse PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION 0  # Whatever the version: every later release serves the C programs of an earlier one.
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${exports})
target_link_libraries(hotfuse PRIVATE hotfuse_frontend)
# nodelete: its threads and its fork handlers outlive a dlclose.
target_link_options(hotfuse PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
# CMake refuses to give this to a project that has not enabled C++.
target_compile_features(hotfuse PUBLIC $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
target_include_directories(hotfuse PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/support/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/hotfuse)
write_basic_package_version_file(hotfuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS hotfuse EXPORT hotfuse
  LIBRARY COMPONENT hotfuse_runtime NAMELINK_COMPONENT hotfuse_development)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME hotfuse_development)
# The headers left out serve only the bindings in this tree.
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/support/include/ TYPE INCLUDE
  REGEX "/(host|openmp|plan_key|replace)[.]hpp$" EXCLUDE)
install(EXPORT hotfuse NAMESPACE hotfuse:: FILE hotfuseConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotfuseConfigVersion.cmake DESTINATION ${package})
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE headers_from_library)
configure_file(${PROJECT_SOURCE_DIR}/cmake/hotfuse.pc.in hotfuse.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/hotfuse.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/command/CMakeLists.txt)
  add_subdirectory(command)
endif()
if(PROJECT_IS_TOP_LEVEL AND EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)
endif()
