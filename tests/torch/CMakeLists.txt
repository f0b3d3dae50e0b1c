hotfuse_pytest_suite(torch)
