hotfuse_layer(support FOLDERS timeline)
target_link_libraries(hotfuse_support PUBLIC fmt::fmt Threads::Threads PRIVATE PkgConfig::xxhash)
# Only the headers of fmt and xxHash are used, so their shared libraries drop out.
target_link_options(hotfuse_support INTERFACE LINKER:--as-needed)
