# A script that writes OUTPUT, the definition of profile::page_template(), from the files here.

file(READ ${CMAKE_CURRENT_LIST_DIR}/page.css styles)
set(scripts "")
foreach(name IN ITEMS common timeline steps tables main)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name}.js script)
  string(APPEND scripts "${script}")
endforeach()
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(CONFIGURE "${page}" page @ONLY)

file(WRITE ${OUTPUT} "#include <string_view>
namespace hotfuse::profile {
std::string_view page_template() { return R\"page(${page})page\"; }
}
")
