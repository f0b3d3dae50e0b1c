// Warnings, which are all that the library ever prints.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hotfuse {

/// Unless `topic` has had its warning, writes "hotfuse: warning: MESSAGE" to standard error, or
/// runs the user's callback. So call it under no lock, or else inside a `HeldWarnings`.
void warn_once(std::string_view topic, std::string_view message);

/// Keeps this thread's warnings back until the outermost of these ends. It surrounds work that the
/// user's callback must not find half done, since that may call Hotfuse.
class HeldWarnings {
 public:
  HeldWarnings();
  HeldWarnings(const HeldWarnings&) = delete;
  HeldWarnings& operator=(const HeldWarnings&) = delete;
  ~HeldWarnings();

 private:
  std::vector<std::string> messages_;
};

}  // namespace hotfuse
