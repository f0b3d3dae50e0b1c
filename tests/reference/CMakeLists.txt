file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hotfuse_reference STATIC ${sources})
target_include_directories(hotfuse_reference PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(hotfuse_reference PUBLIC hotfuse_ir)
