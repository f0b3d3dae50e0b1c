hotfuse_suite(tiers hotfuse_frontend)
