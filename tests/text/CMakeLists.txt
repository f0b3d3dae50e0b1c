hotfuse_suite(text hotfuse_frontend)
