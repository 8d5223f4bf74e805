# All 2^32 words through each distribution on each CPU target.
# shellcheck shell=bash

build_tests sweep
"$BUILD/bin/sweep"
