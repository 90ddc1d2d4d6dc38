# Turns the normal build into one for $SANITIZER. Compile time counts for more than speed here.
set(sanitizer "$ENV{SANITIZER}")
set(flags -Og -g1 -fno-omit-frame-pointer -fsanitize=${sanitizer})
if(sanitizer STREQUAL "address")
  # A null pointer faults by itself, and a band's pointer lies before its buffer on purpose.
  list(APPEND flags -fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all
    -fno-sanitize=null,pointer-overflow,object-size -fno-sanitize-address-use-after-scope
    --param=asan-instrumentation-with-call-threshold=0)
  # From GCC 13 on locals move to the heap, where AVX-512 code then finds them misaligned.
  list(APPEND flags --param=asan-use-after-return=0)
endif()
list(JOIN flags " " CMAKE_C_FLAGS_RELEASE)

function(leave_out target)
  if(TARGET ${target})
    set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL ON)
    get_property(objects TARGET kernels PROPERTY INTERFACE_SOURCES)
    list(REMOVE_ITEM objects "$<TARGET_OBJECTS:${target}>")
    set_property(TARGET kernels PROPERTY INTERFACE_SOURCES "${objects}")
  endif()
endfunction()

# Only the instruction sets that will run.
function(trim_targets)
  file(READ /proc/cpuinfo cpu)
  if("$ENV{NNAPI_SHIM_ISA}" MATCHES "portable|avx2|avxvnni" OR NOT cpu MATCHES " avx512_vnni")
    leave_out(kernels_avx512)
    leave_out(kernels_amx)
  endif()
  if("$ENV{NNAPI_SHIM_ISA}" MATCHES "portable|avx2" OR NOT cpu MATCHES " avx_vnni")
    leave_out(kernels_avxvnni)
  endif()
  if("$ENV{NNAPI_SHIM_ISA}" STREQUAL "portable")
    leave_out(kernels_avx2)
  endif()
  target_compile_options(_native PRIVATE -O0)
endfunction()

cmake_language(DEFER CALL trim_targets)
