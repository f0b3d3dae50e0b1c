// Which sanitizers this program has. GCC and Clang say so differently.
#pragma once

#ifdef __has_feature
#define HOTFUSE_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#define HOTFUSE_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define HOTFUSE_ADDRESS_SANITIZER __SANITIZE_ADDRESS__
#define HOTFUSE_SANITIZED (__SANITIZE_ADDRESS__ || __SANITIZE_THREAD__)
#endif
