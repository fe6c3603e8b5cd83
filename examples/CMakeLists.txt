if(NOT TARGET sluice)
  return()
endif()

foreach(example ping_pong echo_server)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE sluice)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
