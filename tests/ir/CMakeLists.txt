hotfuse_suite(ir hotfuse_reference)
