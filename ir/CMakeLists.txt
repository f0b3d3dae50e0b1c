hotfuse_layer(ir USES support FOLDERS fusion loops math)
if(HOTFUSE_VERIFY OR CMAKE_BUILD_TYPE STREQUAL "Debug")
  set_property(SOURCE pipeline.cpp PROPERTY COMPILE_DEFINITIONS HOTFUSE_VERIFY)
endif()
