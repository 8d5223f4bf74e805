# The plug-in for AMD's GPUs. It is not linked with HIP's runtime, but takes those symbols from the
# ROCm that is loaded when it runs. So it needs only Clang, HIP's headers and the device libraries,
# where CMake's own support for HIP asks for a whole installation.

find_path(SAMESEED_ROCM include/hip/hip_runtime.h HINTS ENV ROCM_PATH PATHS /opt/rocm NO_DEFAULT_PATH)
find_program(SAMESEED_HIP_CLANG clang++ PATHS "${SAMESEED_ROCM}" PATH_SUFFIXES llvm/bin bin NO_DEFAULT_PATH)
find_path(SAMESEED_HIP_BITCODE ocml.bc PATHS "${SAMESEED_ROCM}" PATH_SUFFIXES amdgcn/bitcode lib/amdgcn/bitcode
          NO_DEFAULT_PATH)
if(NOT (SAMESEED_ROCM AND SAMESEED_HIP_CLANG AND SAMESEED_HIP_BITCODE))
  message(FATAL_ERROR "SAMESEED_HIP is on, but ROCm was not found: install ROCm 6 or later, and set ROCM_PATH")
endif()

if(NOT SAMESEED_HIP_TARGETS)
  execute_process(COMMAND "${SAMESEED_HIP_CLANG}" --target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus
                  OUTPUT_QUIET ERROR_VARIABLE known)
  string(REGEX MATCHALL "gfx90a|gfx942|gfx950" targets "${known}")
  if(NOT targets)
    message(FATAL_ERROR "${SAMESEED_HIP_CLANG} knows none of gfx90a, gfx942 and gfx950:\n${known}")
  endif()
  set(SAMESEED_HIP_TARGETS ${targets} CACHE STRING "AMD's names for the GPUs to compile for" FORCE)
endif()
list(TRANSFORM SAMESEED_HIP_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE hip_targets)

file(STRINGS "${PROJECT_SOURCE_DIR}/core/backend/gpu/hip_flags.txt" hip_flags REGEX "^-")

# The object must see the C++ library of the compiler that links it.
list(TRANSFORM CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE system_headers)
list(FILTER system_headers EXCLUDE REGEX "/gcc/[^/]+/[^/]+/include(-fixed)?$")

# Both ROCm 6 and ROCm 7 load version 5 of the code object.
set(hip_object "${PROJECT_BINARY_DIR}/device.hip.o")
add_custom_command(
  OUTPUT "${hip_object}"
  COMMAND "${SAMESEED_HIP_CLANG}" -x hip -std=c++17 -O2 -DNDEBUG -fPIC -fvisibility=hidden
          ${hip_flags} ${hip_targets} -mcode-object-version=5 -nostdlibinc ${system_headers}
          "--rocm-path=${SAMESEED_ROCM}" "--rocm-device-lib-path=${SAMESEED_HIP_BITCODE}"
          -I "${PROJECT_SOURCE_DIR}" -MD -MF "${hip_object}.d"
          -c "${PROJECT_SOURCE_DIR}/core/backend/gpu/device.cu" -o "${hip_object}"
  DEPFILE "${hip_object}.d" VERBATIM)
sameseed_plugin(hip "${hip_object}")
install(FILES cmake/hip-notice.txt DESTINATION "${notice_destination}")
