# A sample of PEFT's own tests, unedited, with sameseed's tiny models in place of its downloads.
# shellcheck shell=bash

need_stack peft 3.12 current test
version=$(sed -n 's/^peft==//p' scripts/requirements/peft.txt)
suite=$ROOT/$BUILD/peft-$version
"$STACK/bin/pip" download -q --no-deps --no-binary peft -d "$BUILD" "peft==$version"
tar -xf "$suite.tar.gz" -C "$BUILD"
cp tests/peft_suite/sameseed-models.toml "$suite"
(
  cd "$suite" || exit
  HF_HUB_DISABLE_TELEMETRY=1 PYTHONPATH=$ROOT/tests/peft_suite "$STACK/bin/python" -m pytest -q -p sample \
    -o addopts= --import-mode=importlib --tb=line --disable-warnings \
    tests/test_{decoder_models,encoder_decoder_models,feature_extraction_models,seq_classifier}.py
)
