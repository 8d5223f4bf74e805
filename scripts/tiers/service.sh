# The service behind nginx and HAProxy, from Go and grpcurl, and its proto under buf.
# shellcheck shell=bash

build_programs
need service
need_python test
# Debian's nginx would start a web server.
need_conda nginx grpcurl buf ||
  say "There is no micromamba, so checks that need programs from conda-forge will be skipped"
run_pytest tests/service
