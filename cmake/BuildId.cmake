# A script that writes OUTPUT, the definitions of codegen::build_id() and codegen::llvm_major(), from
# LLVM_VERSION, which is 0 for none, and the contents of SOURCES. Their paths are relative, so the id
# does not depend on the checkout's place.

set(hashes "")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes "${hash} ${source}\n")
endforeach()
string(SHA256 id "${hashes}")
string(SUBSTRING ${id} 0 24 id)

string(REGEX MATCH "^[0-9]+" major ${LLVM_VERSION})
set(llvm "LLVM ${LLVM_VERSION}")
if(major EQUAL 0)
  set(llvm "no LLVM")
endif()

file(WRITE ${OUTPUT} "#include <string_view>
namespace hotfuse::codegen {
std::string_view build_id() { return \"${llvm}, build ${id}\"; }
int llvm_major() { return ${major}; }
}
")
