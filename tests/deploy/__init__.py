from testbed.running import ROOT

DEPLOY = ROOT / "deploy"
