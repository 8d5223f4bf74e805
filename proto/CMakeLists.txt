# The generated code, and conversions between its messages and core's types.

# This much needs no protobuf, and the Python extension has it too.
add_library(sameseed_request_writer STATIC request_writer.cc)
target_link_libraries(sameseed_request_writer PUBLIC sameseed_spec)
if(NOT SAMESEED_PROGRAMS)
  return()
endif()

find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/sameseed/v1/sameseed")
add_custom_command(
  OUTPUT "${generated}.pb.cc" "${generated}.pb.h" "${generated}.grpc.pb.cc" "${generated}.grpc.pb.h"
  COMMAND "${PROTOC}" -I "${CMAKE_CURRENT_SOURCE_DIR}" --cpp_out=. --grpc_out=.
          "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}" sameseed/v1/sameseed.proto
  DEPENDS sameseed/v1/sameseed.proto
  COMMENT "Generating code from sameseed.proto")

add_library(sameseed_proto STATIC "${generated}.pb.cc" grpc_log.cc request.cc request_size.cc response.cc spec.cc)
target_include_directories(sameseed_proto SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>")
target_link_libraries(sameseed_proto PUBLIC sameseed_library sameseed_request_writer PkgConfig::SAMESEED_GRPC)
if(SAMESEED_GRPC_grpc++_VERSION VERSION_GREATER_EQUAL 1.65)
  set_source_files_properties(grpc_log.cc PROPERTIES COMPILE_DEFINITIONS SAMESEED_GRPC_LOGS_TO_ABSEIL)
  target_link_libraries(sameseed_proto PRIVATE absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()

# Only the server needs the generated service.
add_library(sameseed_service_stub STATIC "${generated}.grpc.pb.cc")
target_link_libraries(sameseed_service_stub PUBLIC sameseed_proto)
# It only registers methods, and optimizing it takes longer than compiling the kernels does.
target_compile_options(sameseed_service_stub PRIVATE -O0)
