import pytest

from sparkboost.cli.main import main


@pytest.fixture
def run(spark, capsys):
    def run(*words, status=0):
        capsys.readouterr()
        found = main([str(word) for word in words])
        printed = capsys.readouterr()
        assert found == status, printed.err
        assert "Traceback" not in printed.err
        return printed

    return run
