"""Whole files through the JVM, and folders that take each other's place."""

import os
from pathlib import Path
from unittest import mock

import pytest
from py4j import protocol

from sparkboost.cluster.storing import hadoop as module
from sparkboost.cluster.storing.hadoop import HadoopPath
from sparkboost.core.storage.replacing import PathTakenError, begin

pytestmark = pytest.mark.classic_only


@pytest.mark.parametrize("size", [0, 1, 999, 1000, 1001, 3000, 3500])
def test_any_bytes_cross_the_jvm_in_bounded_pieces(spark, tmp_path, monkeypatch, size):
    content = (b"\\n\\\\\r\n\\r" + bytes(range(256))) * 20
    content, path, sent = content[:size], tmp_path / "file", []
    encode = protocol.encode_bytearray
    monkeypatch.setattr(module, "_PIECE", 1000)
    monkeypatch.setattr(protocol, "encode_bytearray", lambda b: sent.append(len(b)) or encode(b))
    (stored := HadoopPath.of(spark, str(path))).write(content)
    assert (sum(sent), max(sent, default=0)) == (size, min(size, 1000))
    assert path.read_bytes() == stored.read() == content
    assert stored.read_start(2500) == content[:2500]


def test_a_stream_that_ends_early_is_an_error_and_not_a_short_file(spark, tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    cut_short = mock.patch.object(HadoopPath, "_read", return_value=b"123")
    with cut_short, pytest.raises(OSError, match="after 3 of 5 bytes"):
        HadoopPath.of(spark, str(tmp_path / "file")).read()


def fill(folder, text):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "model").write_text(text)


@pytest.mark.parametrize("starts_empty", [False, True])
def test_a_folder_that_is_filled_just_before_the_rename_is_kept(spark, tmp_path, starts_empty):
    target, real = tmp_path / "out", HadoopPath._move
    replacement, rivals = begin(HadoopPath.of(spark, str(target)), "folder", False), ["theirs"]
    fill(replacement.draft.uri.removeprefix("file:"), "ours")
    if starts_empty:
        target.mkdir()

    def rename(*arguments):
        if rivals:
            fill(target, rivals.pop())
        real(*arguments)

    with mock.patch.object(HadoopPath, "_move", rename), pytest.raises(PathTakenError):
        replacement.commit()
    assert [name for name in os.listdir(target) if not name.endswith(".crc")] == ["model"]
    assert (target / "model").read_text() == "theirs"
    assert (replacement.draft / "model").read() == b"ours"
    assert len(os.listdir(tmp_path)) == 2
