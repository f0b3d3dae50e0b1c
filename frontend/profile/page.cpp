#include "frontend/profile/page.hpp"

#include "frontend/profile/json.hpp"

namespace hotfuse::profile {

/// page/page.html with its styles and scripts inside, which the build makes.
std::string_view page_template();

std::string page(const Report& report) {
  constexpr std::string_view kMark = "{{profile}}";
  const std::string_view whole = page_template();
  const std::size_t at = whole.find(kMark);
  std::string html(whole.substr(0, at));
  // Inside a script element only '<' can begin markup, and JSON has it only in strings.
  for (const char c : to_json(report)) {
    if (c == '<') {
      html += "\\u003c";
    } else {
      html += c;
    }
  }
  html += whole.substr(at + kMark.size());
  return html;
}

}  // namespace hotfuse::profile
