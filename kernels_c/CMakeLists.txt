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

add_kernel_objects(kernels_portable "${plain_sources};${simd_sources}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2 -mavx2 -mfma -mf16c)
  add_kernel_objects(kernels_avx2 "${simd_sources}" -DNK_BUILD_AVX2 ${avx2})
  set(avx512 -DNK_BUILD_AVX512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  add_kernel_objects(kernels_avx512 "${simd_sources}" ${avx512})
  add_kernel_objects(kernels_amx "${amx_sources}" -DNK_BUILD_AMX ${avx512} -mamx-tile -mamx-int8)
else()
  add_kernel_objects(kernels_neon "${simd_sources}" -DNK_BUILD_NEON)
  add_kernel_objects(kernels_neon_dot "${simd_sources}"
    -DNK_BUILD_NEON -DNK_BUILD_NEON_DOT -march=armv8.2-a+dotprod)
endif()
