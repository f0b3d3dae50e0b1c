#pragma once

/// Marks what libhotfuse exports. Everything else in it is hidden.
#define HOTFUSE_API __attribute__((visibility("default")))
