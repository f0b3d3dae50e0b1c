hotfuse_suite(cache hotfuse_cache)
