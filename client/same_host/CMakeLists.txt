sluice_library(same_host
  SOURCES bulk.cpp burst.cpp catalog.cpp door.cpp format.cpp link.cpp peer_process.cpp same_host_route.cpp
          shared_copy.cpp switchboard.cpp visits.cpp
  USES sluice_ipc absl::flat_hash_map)

# The fences order memory that another process writes, which ThreadSanitizer does not follow anyway.
if(SLUICE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(burst.cpp same_host_route.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()
