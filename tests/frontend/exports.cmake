# Fails unless LIBRARY exports the public API and nothing else.
execute_process(COMMAND ${NM} --dynamic --defined-only --demangle ${LIBRARY}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)

foreach(name "hotfuse::matmul(" "hotfuse::stats(" "hotfuse::set_options(" "hotfuse::name("
    "hotfuse::optim::adam(" "typeinfo for hotfuse::Error")
  string(FIND "${listing}" " ${name}" place)
  if(place EQUAL -1)
    message(SEND_ERROR "not exported: ${name}")
  endif()
endforeach()

string(REGEX REPLACE "[][;]" "" listing "${listing}")
string(REGEX MATCHALL "[^\n]+" lines "${listing}")
foreach(line IN LISTS lines)
  if(NOT line MATCHES "^[0-9a-f]+ . ([a-z ]+ for )?hotfuse::"
      OR line MATCHES "^[0-9a-f]+ . ([a-z ]+ for )?hotfuse::(ir|codegen|cache|runtime|frontend)::")
    message(SEND_ERROR "exported, but not public: ${line}")
  endif()
endforeach()
