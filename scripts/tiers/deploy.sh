# The ways to install: the package, the .deb and the files under deploy/; pip from git and from the
# sdist; the Dockerfile's steps; and the README's two commands in a clean clone. The last two make
# Debian roots, and so need root. The last three each build everything again.
# Settings: files source_install image newcomer
# shellcheck shell=bash

need_python test
case $SETTING in
  files)
    build_programs
    need package deploy
    need_conda actionlint docker-compose kubernetes-helm kubernetes-server kubernetes-client etcd ||
      say "There is no micromamba, so checks that need programs from conda-forge will be skipped"
    run_pytest tests/deploy/test_packaging.py tests/deploy/test_kubernetes.py
    return
    ;;
  source_install) need build wheel ;;
  *) need image ;;
esac
run_pytest "tests/deploy/test_$SETTING.py"
