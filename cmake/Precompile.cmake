# Compiles cmake/precompiled.hpp once for the product and once for the tests, which halves the build.

# A compiler cache does better without, and what follows is for GCC.
if(CMAKE_CXX_COMPILER_LAUNCHER OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(SLUICE_PRECOMPILE OFF)
endif()

# At a plain -include, clang-tidy and clangd would try to read GCC's precompiled file.
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xpreprocessor -include -Xpreprocessor <PCH_HEADER>)
set(CMAKE_CXX_COMPILE_OPTIONS_INVALID_PCH -Winvalid-pch -Wno-error=invalid-pch)

# sluice_kind(KIND): declares a kind of code. Give its flags and libraries to the target sluice_KIND_code.
function(sluice_kind kind)
  add_library(sluice_${kind}_code INTERFACE)
  if(SLUICE_PRECOMPILE)
    # The header serves only files with the same flags, be they for a program or a library.
    target_compile_options(sluice_${kind}_code INTERFACE -fPIC)
    target_link_libraries(sluice_${kind}_code INTERFACE fmt::fmt)
    file(CONFIGURE OUTPUT empty.cpp CONTENT "")
    add_library(precompiled_${kind} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
    target_link_libraries(precompiled_${kind} PRIVATE sluice_${kind}_code)
    target_precompile_headers(precompiled_${kind} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)
  endif()
endfunction()

# sluice_compile_as(TARGET KIND)
function(sluice_compile_as target kind)
  target_link_libraries(${target} PRIVATE sluice_${kind}_code)
  if(SLUICE_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM precompiled_${kind})
  endif()
endfunction()

sluice_kind(product)

# For code that is never hot. JSON and CLI11 take several times as long to compile when optimised.
sluice_kind(plain)
target_compile_options(sluice_plain_code INTERFACE -O0)
target_compile_definitions(sluice_plain_code INTERFACE SLUICE_PLAIN_CODE)
