# Two folders that stand in for a GPU when one is first in LD_LIBRARY_PATH: emulated/cuda and
# emulated/hip. Both run the PTX of device.cu, under the plug-ins' own host code.

set(emulated "${PROJECT_BINARY_DIR}/emulated")

# sm_75 has no instruction that rounds to 16 bits, so its code differs.
foreach(architecture 75 90)
  set(ptx "${emulated}/sm_${architecture}.ptx")
  add_custom_command(
    OUTPUT "${ptx}"
    COMMAND "${CMAKE_CUDA_COMPILER}" -ccbin "${CMAKE_CXX_COMPILER}" -std=c++17 -O3 -DNDEBUG ${nvcc_flags}
            -arch=sm_${architecture} -ptx -I "${PROJECT_SOURCE_DIR}" -MD -MF "${ptx}.d"
            "${PROJECT_SOURCE_DIR}/core/backend/gpu/device.cu" -o "${ptx}"
    DEPFILE "${ptx}.d" VERBATIM)
endforeach()
add_custom_target(emulator DEPENDS "${emulated}/sm_75.ptx" "${emulated}/sm_90.ptx")
add_dependencies(emulator plugins)

add_library(emulated_machine STATIC
  allocations.cc block_memory.cc interpreter.cc machine.cc operations.cc ptx.cc)
target_include_directories(emulated_machine PUBLIC "${PROJECT_SOURCE_DIR}")
target_compile_options(emulated_machine PRIVATE -O3 -march=native -fno-strict-aliasing)

set_source_files_properties(runtime.cu PROPERTIES LANGUAGE CXX)
function(emulated_runtime api name version headers)
  add_library(emulated_${api} SHARED runtime.cu)
  set_target_properties(emulated_${api} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY "${emulated}/${api}")
  target_include_directories(emulated_${api} SYSTEM PRIVATE ${headers})
  target_compile_definitions(emulated_${api} PRIVATE ${ARGN} SAMESEED_PTX="${emulated}/sm_90.ptx")
  target_link_libraries(emulated_${api} PRIVATE emulated_machine)
  add_dependencies(emulator emulated_${api})
endfunction()

# The real plug-in has CUDA's runtime inside it, so its object is linked again.
emulated_runtime(cuda cuda 1 "${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}")
add_library(emulated_plugin SHARED $<TARGET_OBJECTS:sameseed_cuda_code>)
set_target_properties(emulated_plugin PROPERTIES
  OUTPUT_NAME sameseed-cuda-${PROJECT_VERSION} LIBRARY_OUTPUT_DIRECTORY "${emulated}/cuda"
  LINKER_LANGUAGE CXX CUDA_RUNTIME_LIBRARY None)
target_link_libraries(emulated_plugin PRIVATE emulated_cuda ${CMAKE_DL_LIBS})
add_dependencies(emulator emulated_plugin)

if(SAMESEED_HIP)
  emulated_runtime(hip amdhip64 7 "${SAMESEED_ROCM}/include" __HIP_PLATFORM_AMD__)
endif()
