# A program of its own, since it replaces malloc. It links the shared library, as users do.
hotfuse_suite(malloc hotfuse::hotfuse)
