# Fails unless LIBRARY exports the public API and nothing else. Its C functions must be exactly
# those in the checked-in list, which may only grow, and those that the header declares.
execute_process(COMMAND ${NM} --dynamic --defined-only --demangle ${LIBRARY}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)

foreach(name "hotfuse::matmul(" "hotfuse::stats(" "hotfuse::set_options(" "hotfuse::name("
    "hotfuse::optim::adam(" "typeinfo for hotfuse::Error")
  string(FIND "${listing}" " ${name}" place)
  if(place EQUAL -1)
    message(SEND_ERROR "not exported: ${name}")
  endif()
endforeach()

string(REGEX REPLACE "[][;]|[0-9a-f]+ A HOTFUSE_C[^\n]*" "" listing "${listing}")
string(REGEX MATCHALL "[^\n]+" lines "${listing}")
foreach(line IN LISTS lines)
  if(line MATCHES "^[0-9a-f]+ T (hotfuse_[a-z_0-9]+)@@HOTFUSE_C$")
    list(APPEND exported ${CMAKE_MATCH_1})
  elseif(NOT line MATCHES "^[0-9a-f]+ . ([a-z ]+ for )?hotfuse::"
      OR line MATCHES "^[0-9a-f]+ . ([a-z ]+ for )?hotfuse::(ir|codegen|cache|runtime|frontend)::")
    message(SEND_ERROR "exported, but not public: ${line}")
  endif()
endforeach()

# An unwind entry that covers no code can hide the next one from an exception.
execute_process(COMMAND ${READELF} --debug-dump=frames ${LIBRARY}
  OUTPUT_VARIABLE frames COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "pc=[0-9a-f]+\\.\\.+[0-9a-f]+" ranges "${frames}")
if(NOT ranges)
  message(SEND_ERROR "readelf shows no unwind entries")
endif()
foreach(range IN LISTS ranges)
  string(REGEX MATCH "=([0-9a-f]+)\\.+([0-9a-f]+)" range ${range})
  if(CMAKE_MATCH_1 STREQUAL CMAKE_MATCH_2)
    message(SEND_ERROR "an empty unwind entry at ${CMAKE_MATCH_1}")
  endif()
endforeach()

file(READ ${FRONTEND}/include/hotfuse/hotfuse.h header)
string(REGEX MATCHALL "\nHOTFUSE_C_API [^(]*" declared "${header}")
list(TRANSFORM declared REPLACE ".* " "")
file(STRINGS ${FRONTEND}/c/symbols.txt listed)
foreach(name IN LISTS exported declared listed)
  foreach(place exported declared listed)
    list(FIND ${place} ${name} found)
    if(found EQUAL -1)
      message(SEND_ERROR "not ${place}: ${name}")
    endif()
  endforeach()
endforeach()
