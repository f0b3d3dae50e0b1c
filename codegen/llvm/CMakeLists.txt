# hotfuse_llvm: the back end, with LLVM and lld linked statically. Only the worker and tests use it.

# Debian and Ubuntu keep each LLVM in a folder of its own. Take the newest that has lld's libraries.
file(GLOB lld_folders /usr/lib/llvm-*/lib/cmake/lld)
list(SORT lld_folders COMPARE NATURAL ORDER DESCENDING)
if(NOT CMAKE_DISABLE_FIND_PACKAGE_LLVM)
  find_package(LLD CONFIG QUIET HINTS ${LLVM_DIR}/../lld ${lld_folders})
endif()
if(NOT LLD_FOUND OR LLVM_VERSION_MAJOR LESS 19)
  string(CONCAT advice
    "Hotfuse's compiler needs the libraries of LLVM and lld, version 19 or newer, such as the "
    "packages llvm-22-dev, liblld-22-dev and lld-22. ./dev installs them; -DLLD_DIR=FOLDER chooses "
    "others. With -DHOTFUSE_LLVM=OFF it runs on its interpreter, bundles, NVRTC and hipRTC.")
  if(NOT HOTFUSE_LLVM STREQUAL "AUTO")
    message(FATAL_ERROR "${advice}")
  endif()
  message(WARNING "Building without LLVM, so CPU kernels will be interpreted. ${advice}")
  return()
endif()
message(STATUS "Using LLVM ${LLVM_PACKAGE_VERSION} in ${LLVM_INSTALL_PREFIX}")
set(HOTFUSE_LLVM_VERSION ${LLVM_PACKAGE_VERSION} PARENT_SCOPE)

# Distributions link lld to the shared LLVM, and LLVM to libraries that a code generator never
# calls. Each shared library would add to the worker's start-up time and to what users must install.
find_library(HOTFUSE_ZLIB NAMES libz.a z)
find_library(HOTFUSE_ZSTD NAMES libzstd.a zstd)
mark_as_advanced(HOTFUSE_ZLIB HOTFUSE_ZSTD)
function(relink target)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX "^LLVM$|^Polly$|z3")
  list(TRANSFORM libraries REPLACE "^ZLIB::.*" ${HOTFUSE_ZLIB})
  list(TRANSFORM libraries REPLACE "^zstd::.*" ${HOTFUSE_ZSTD})
  set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES ${libraries} ${ARGN})
endfunction()
relink(LLVMSupport)
relink(LLVMExtensions)
relink(lldCommon LLVMCodeGen LLVMDebugInfoDWARF LLVMOption)
relink(lldELF LLVMLTO LLVMPasses)
if(TARGET LLVMDTLTO)
  relink(lldELF LLVMDTLTO)
endif()

# lld begins by initialising every back end, and its link-time optimiser refers to the Polly
# plug-in. It needs neither to link machine code, so those calls are redirected to empty functions.
set(unwanted _Z18getPollyPluginInfov)
foreach(backend IN LISTS LLVM_TARGETS_TO_BUILD)
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    list(APPEND unwanted LLVMInitialize${backend}${part})
  endforeach()
endforeach()
list(TRANSFORM unwanted REPLACE "(.+)" "extern \"C\" void __wrap_\\1() {}\n" OUTPUT_VARIABLE stubs)
list(TRANSFORM unwanted PREPEND LINKER:--wrap= OUTPUT_VARIABLE wraps)
string(JOIN "" stubs ${stubs})
file(CONFIGURE OUTPUT unwanted.cpp CONTENT "${stubs}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hotfuse_llvm STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/unwanted.cpp)
hotfuse_precompile(hotfuse_llvm <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)
set_property(TARGET hotfuse_llvm PROPERTY LLVM_TOOLS ${LLVM_TOOLS_BINARY_DIR})  # For the tests.
target_include_directories(hotfuse_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS})
# LLVM's inline allocators poison memory under a sanitizer, which its prebuilt half then trips over.
target_compile_options(hotfuse_llvm PRIVATE
  -fno-sanitize=all $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)
target_link_libraries(hotfuse_llvm PUBLIC hotfuse_codegen PRIVATE lldELF LLVMBitWriter)
foreach(backend X86 AArch64 NVPTX AMDGPU)
  target_link_libraries(hotfuse_llvm PRIVATE LLVM${backend}CodeGen)
endforeach()
target_link_options(hotfuse_llvm INTERFACE ${wraps} LINKER:--gc-sections)

# lld links these libraries several times sooner than the system's linker, and can group the code
# that runs at start-up, so that fewer pages are touched.
include(CheckLinkerFlag)
set(use_lld -B${LLVM_TOOLS_BINARY_DIR} -fuse-ld=lld)
check_linker_flag(CXX "${use_lld}" HOTFUSE_HAS_LLD)
if(HOTFUSE_HAS_LLD)
  target_link_options(hotfuse_llvm INTERFACE ${use_lld} LINKER:-z,keep-text-section-prefix)
endif()
