hotfuse_layer(cache USES support)
