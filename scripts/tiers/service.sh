# The service behind nginx and HAProxy, from Go and grpcurl, and its proto under buf.
# shellcheck shell=bash

build_programs
need service
need_python test
# Debian's nginx would start a web server.
need_conda nginx grpcurl buf || die "This tier needs micromamba, for buf, grpcurl and nginx"
run_pytest tests/service
