"""No tier is left for someone to remember."""

import re

import yaml

from programs import ROOT


def test_ci_or_the_weekly_workflow_runs_every_tier_in_every_setting():
    workflow = yaml.safe_load((ROOT / ".github/workflows/tests.yml").read_text())
    weekly = workflow["jobs"]["weekly"]["strategy"]["matrix"]["tiers"]
    in_ci = re.findall(r"scripts/test ([a-z: ]+)", (ROOT / ".ci/run").read_text())
    named = set(" ".join([*weekly, *in_ci]).split())
    every = set()
    for tier in (ROOT / "scripts/tiers").glob("*.sh"):
        settings = "".join(re.findall(r"(?m)^# Settings: (.*)", tier.read_text())).split()
        every |= {tier.stem, *(f"{tier.stem}:{setting}" for setting in settings[1:])}
    assert named | {"ordinary", "lint:quick"} == every  # `lint` includes `lint:quick`.
