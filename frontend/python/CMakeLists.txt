# The Python package. It can be imported from python/ in the build tree. The install component
# "python" is what a wheel holds.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED HINTS ${nanobind_hint})

set(package ${PROJECT_BINARY_DIR}/python/hotfuse)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(hotfuse_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN hotfuse
  ${sources})
if(TARGET nanobind-static)
  target_compile_options(nanobind-static PRIVATE -w)
endif()
hotfuse_precompile(hotfuse_python <nanobind/nanobind.h>)
set_target_properties(hotfuse_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY $<1:${package}>
  INSTALL_RPATH $ORIGIN/lib)
target_link_libraries(hotfuse_python PRIVATE hotfuse::hotfuse)
set_property(SOURCE module.cpp PROPERTY COMPILE_DEFINITIONS HOTFUSE_VERSION="${PROJECT_VERSION}")
# A template's static members would otherwise be shared with other modules of the process.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };\n")
target_link_options(hotfuse_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)

file(GLOB files CONFIGURE_DEPENDS hotfuse/*.py hotfuse/*.pyi hotfuse/py.typed)
file(MAKE_DIRECTORY ${package})
set(subpackages ${CMAKE_CURRENT_SOURCE_DIR}/hotfuse/torch)
foreach(file IN LISTS files subpackages ITEMS ${PROJECT_BINARY_DIR}/bin)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

# The entry point of pyproject.toml, for the build tree. Under the project's own name, pip would
# take the package for installed.
set(metadata ${PROJECT_BINARY_DIR}/python/hotfuse_build_tree-0.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA
  CONTENT "Metadata-Version: 2.1\nName: hotfuse-build-tree\nVersion: 0\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
  CONTENT "[torch_dynamo_backends]\nhotfuse = hotfuse.torch:backend\n")

# A wheel holds no links, so the library goes in once, under the name that the module asks for.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS hotfuse_python LIBRARY DESTINATION hotfuse ${in_wheel})
install(FILES ${files} DESTINATION hotfuse ${in_wheel})
install(DIRECTORY ${subpackages} DESTINATION hotfuse ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(PROGRAMS $<TARGET_FILE:hotfuse> RENAME $<TARGET_SONAME_FILE_NAME:hotfuse>
  DESTINATION hotfuse/lib ${in_wheel})
install(PROGRAMS $<TARGET_FILE:hotfuse_command> DESTINATION hotfuse/bin ${in_wheel})
install(PROGRAMS $<TARGET_FILE:hotfuse-compiler> DESTINATION hotfuse/libexec/hotfuse ${in_wheel})
