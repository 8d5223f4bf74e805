# How requests are divided and retried. It has no gRPC in it, so that Python can have it too.
add_library(sameseed_policy STATIC cpp/diagnosis.cc cpp/failover.cc cpp/portions.cc)
target_link_libraries(sameseed_policy PUBLIC sameseed_net PRIVATE absl::cleanup OpenSSL::SSL)

if(NOT SKBUILD)
  add_subdirectory(c)
endif()

if(SAMESEED_PROGRAMS)
  add_library(sameseed_client STATIC
    cpp/client.cc
    cpp/connection.cc
    cpp/download.cc
    cpp/operation.cc
    cpp/replicas.cc)
  target_link_libraries(sameseed_client PUBLIC sameseed_engine PRIVATE sameseed_policy sameseed_proto)

  find_package(CLI11 REQUIRED)
  add_executable(sameseed
    cli/bench.cc
    cli/gen.cc
    cli/info.cc
    cli/lock.cc
    cli/main.cc
    cli/progress_bar.cc
    cli/report.cc
    cli/session.cc
    cli/stats.cc
    cli/verify.cc)
  target_link_libraries(sameseed PRIVATE sameseed_client sameseed_library CLI11::CLI11)
  if(TARGET sameseed_c)
    add_dependencies(sameseed sameseed_c)  # So that building the programs is enough to install.
  endif()
  # CLI11 takes long to optimize. At -O0, though, the linker would give the whole program this
  # file's slow copies of std::string's functions.
  set_source_files_properties(cli/main.cc PROPERTIES COMPILE_OPTIONS -O1)
endif()

if(SAMESEED_PYTHON)
  add_subdirectory(python)
endif()
