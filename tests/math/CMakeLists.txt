find_library(MPFR_LIBRARY mpfr REQUIRED)
hotfuse_suite(math hotfuse_reference ${MPFR_LIBRARY})
