# A *.simd.c file is compiled once for each instruction set, a *.amx.c file for AMX alone, and any
# other file once.
file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS *.c)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS *.simd.c)
file(GLOB_RECURSE amx_sources CONFIGURE_DEPENDS *.amx.c)
list(FILTER plain_sources EXCLUDE REGEX "\\.(simd|amx)\\.c$")

set(CMAKE_C_VISIBILITY_PRESET hidden)

# Kernels register through a linker section, which an archive would drop: link the objects.
add_library(kernels INTERFACE)
target_link_libraries(kernels INTERFACE Threads::Threads m)

function(add_kernel_objects name sources)
  add_library(${name} OBJECT ${sources})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_sources(kernels INTERFACE $<TARGET_OBJECTS:${name}>)
endfunction()

include(CheckCSourceCompiles)

# Builds the sources for NK_ISA_<isa> with the remaining arguments as flags, unless the compiler
# lacks a flag or the assembler the instruction. isa.c gets a case that asks the CPU for every -m
# flag, by a macro named after it. So a flag that has no probe fails the build.
function(add_isa isa sources instruction)
  list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
  check_c_source_compiles("int main(void) { __asm__(\"${instruction}\"); }" CAN_BUILD_${isa})
  if(NOT CAN_BUILD_${isa})
    return()
  endif()
  string(TOLOWER kernels_${isa} name)
  add_kernel_objects(${name} "${sources}" -DNK_BUILD_${isa} ${ARGN})
  list(FILTER ARGN INCLUDE REGEX "^-m")
  string(APPEND isa_cases "case NK_ISA_${isa}: return true")
  foreach(flag ${ARGN})
    string(MAKE_C_IDENTIFIER HAS${flag} probe)
    string(APPEND isa_cases " && ${probe}")
  endforeach()
  set(isa_cases "${isa_cases};\n" PARENT_SCOPE)
endfunction()

add_kernel_objects(kernels_portable "${plain_sources};${simd_sources}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  add_isa(AVX2 "${simd_sources}" "vpaddd %ymm0, %ymm0, %ymm0" ${avx2})
  add_isa(AVXVNNI "${simd_sources}" "{vex} vpdpbusd %ymm0, %ymm0, %ymm0"
    -DNK_BUILD_AVX2 ${avx2} -mavxvnni)
  add_isa(AVX512 "${simd_sources}" "vpdpbusd %zmm0, %zmm0, %zmm0" ${avx512})
  add_isa(AMX "${amx_sources}" "tilerelease" -DNK_BUILD_AVX512 ${avx512} -mamx-tile -mamx-int8)
else()
  add_isa(NEON "${simd_sources}" "nop")
  add_isa(NEON_DOT "${simd_sources}" "sdot v0.4s, v0.16b, v0.16b"
    -DNK_BUILD_NEON -march=armv8.2-a+dotprod)
endif()

file(CONFIGURE OUTPUT isa_cases.h CONTENT "${isa_cases}")
set_source_files_properties(isa.c PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
