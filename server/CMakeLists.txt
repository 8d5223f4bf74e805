pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core prometheus-cpp-pull)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
find_package(CLI11 REQUIRED)

# Everything that has no gRPC in it.
add_library(sameseed_jobs STATIC
  admission.cc
  batch_run.cc
  buffer_pool.cc
  checksum_cache.cc
  job.cc
  job_reports.cc
  listener.cc
  log.cc
  question.cc
  reported_model.cc
  secrets.cc
  shared_jobs.cc
  turn_queue.cc)
target_link_libraries(sameseed_jobs PUBLIC sameseed_net sameseed_proto PRIVATE OpenSSL::Crypto)

add_library(sameseed_server STATIC metrics.cc server.cc)
target_link_libraries(sameseed_server
  PUBLIC sameseed_jobs
  PRIVATE sameseed_service_stub "${GRPC_REFLECTION}" PkgConfig::PROMETHEUS)

add_executable(sameseed-server main.cc)
target_link_libraries(sameseed-server PRIVATE sameseed_server CLI11::CLI11)
target_compile_options(sameseed-server PRIVATE -O1)  # As for the CLI's main.cc.
