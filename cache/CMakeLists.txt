hotfuse_layer(cache USES support)

# hotfuse_cache_needs(NAME HEADER FUNCTION) links a library. It takes the static form if that can go
# into a shared library, so that libhotfuse loads, and can be deployed, without it.
include(CheckCSourceCompiles)
function(hotfuse_cache_needs name header function)
  find_path(HOTFUSE_${name}_HEADERS ${header} REQUIRED)
  find_library(HOTFUSE_${name}_STATIC lib${name}.a)
  # With its symbols hidden, an archive that was compiled for programs may do too.
  set(hidden LINKER:--exclude-libs=lib${name}.a)
  if(HOTFUSE_${name}_STATIC)
    set(CMAKE_REQUIRED_QUIET ON)
    set(CMAKE_REQUIRED_FLAGS -fPIC)
    set(CMAKE_REQUIRED_LINK_OPTIONS -shared ${hidden})
    set(CMAKE_REQUIRED_LIBRARIES ${HOTFUSE_${name}_STATIC})
    check_c_source_compiles("int ${function}(void); int main(void) { return ${function}(); }"
      HOTFUSE_${name}_STATIC_FITS)
  endif()
  if(HOTFUSE_${name}_STATIC_FITS)
    target_link_libraries(hotfuse_cache PRIVATE ${HOTFUSE_${name}_STATIC})
    target_link_options(hotfuse_cache INTERFACE ${hidden})
  else()
    find_library(HOTFUSE_${name}_SHARED ${name} REQUIRED)
    target_link_libraries(hotfuse_cache PRIVATE ${HOTFUSE_${name}_SHARED})
  endif()
  target_include_directories(hotfuse_cache SYSTEM PRIVATE ${HOTFUSE_${name}_HEADERS})
endfunction()

hotfuse_cache_needs(hiredis hiredis/hiredis.h redisReaderCreate)
hotfuse_cache_needs(mbedcrypto mbedtls/md.h mbedtls_md_hmac)
