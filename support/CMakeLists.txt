hotfuse_layer(support)
target_link_libraries(hotfuse_support PUBLIC fmt::fmt Threads::Threads PRIVATE PkgConfig::xxhash)
