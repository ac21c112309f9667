from tests.running import ROOT

DEPLOY = ROOT / "deploy"
