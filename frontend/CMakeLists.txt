hotfuse_layer(frontend USES runtime FOLDERS text)
