# In the default compile mode, as users run it.
hotfuse_standin_command_suite(command HOTFUSE_COMPILE=)
