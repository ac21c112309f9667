import doctest

from tests.running import ROOT


def test_the_examples_give_what_they_show():
    result = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert result.attempted > 10
    assert result.failed == 0
