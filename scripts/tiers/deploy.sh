# The installed package, the .deb, the unit, the Compose file, the workflow and the Helm chart.
# shellcheck shell=bash

build_programs
need package deploy
need_python test
need_conda actionlint docker-compose kubernetes-helm kubernetes-server kubernetes-client etcd ||
  say "There is no micromamba, so checks that need programs from conda-forge will be skipped"
run_pytest tests/deploy/test_packaging.py tests/deploy/test_kubernetes.py
