# The plug-in for NVIDIA's GPUs. Unless told otherwise, it has code for every architecture from sm_75
# to sm_120 that the toolkit knows, and PTX of the newest for later GPUs.

if(NOT CMAKE_CUDA_COMPILER AND DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}")
elseif(NOT CMAKE_CUDA_COMPILER)
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin NO_CACHE)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  message(FATAL_ERROR "SAMESEED_CUDA is on, but nvcc was not found: install CUDA Toolkit 12 or later")
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known)
  # Code for an architecture also runs on later ones of its decade, as sm_86 does on sm_89.
  foreach(architecture 75 80 86 90 100 110 120)
    if(known MATCHES "sm_${architecture}\n")
      list(APPEND architectures "${architecture}-real")
      set(newest "${architecture}")
    endif()
  endforeach()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} "${newest}-virtual" CACHE STRING "")
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # So that a machine needs only the driver.
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "sameseed needs CUDA Toolkit 12 or later")
endif()

# The count of instructions compiles with the same flags.
file(STRINGS "${PROJECT_SOURCE_DIR}/core/backend/gpu/nvcc_flags.txt" nvcc_flags REGEX "^-")
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags};--threads=0>")

add_library(sameseed_cuda_code OBJECT core/backend/gpu/device.cu)
target_include_directories(sameseed_cuda_code PRIVATE "${PROJECT_SOURCE_DIR}")
set_target_properties(sameseed_cuda_code PROPERTIES CUDA_VISIBILITY_PRESET hidden)
sameseed_plugin(cuda $<TARGET_OBJECTS:sameseed_cuda_code>)
set_target_properties(sameseed_cuda PROPERTIES LINKER_LANGUAGE CUDA)
install(FILES cmake/cuda-runtime-notice.txt DESTINATION "${notice_destination}")
