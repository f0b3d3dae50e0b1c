# A script that writes OUTPUT, the definition of codegen::build_id(), from LLVM_VERSION and the
# contents of SOURCES. Their paths are relative, so the id does not depend on the checkout's place.

set(hashes "")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes "${hash} ${source}\n")
endforeach()
string(SHA256 id "${hashes}")
string(SUBSTRING ${id} 0 24 id)

file(WRITE ${OUTPUT} "#include <string_view>
namespace hotfuse::codegen {
std::string_view build_id() { return \"LLVM ${LLVM_VERSION}, build ${id}\"; }
}
")
