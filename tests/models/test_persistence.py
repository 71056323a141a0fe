import json
import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import mindcast
from mindcast.models.persistence import FORMAT_VERSION
from tests.monitoring.studies import fit_cohort_model, get_study_date, simulate_cohort


@pytest.fixture
def model_directory(tmp_path):
    return fit_cohort_model().save(tmp_path / "model")


def find_weights_file(model_directory):
    (path,) = model_directory.glob("*.safetensors")
    return path


def edit_manifest(model_directory, **updates):
    path = model_directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | updates))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda model_directory: find_weights_file(model_directory).unlink(),
        lambda model_directory: find_weights_file(model_directory).write_bytes(
            find_weights_file(model_directory).read_bytes()[:-1] + b"!"
        ),
        lambda model_directory: find_weights_file(model_directory).write_bytes(b""),
        lambda model_directory: (model_directory / "manifest.json").write_text(
            '{"format": 1, "stu'
        ),
        lambda model_directory: (model_directory / "manifest.json").write_text("[]"),
        lambda model_directory: (model_directory / "manifest.json").write_bytes(b"\xff\x00"),
        lambda model_directory: edit_manifest(model_directory, window=14),
        lambda model_directory: edit_manifest(model_directory, checksum="../elsewhere"),
        lambda model_directory: edit_manifest(model_directory, format="one"),
    ],
)
def test_corrupted_directory_is_rejected(model_directory, corrupt):
    corrupt(model_directory)
    with pytest.raises(mindcast.InputError, match=r"is damaged: .* `mindcast fit` again"):
        mindcast.load_model(model_directory)
    assert mindcast.load_model(fit_cohort_model().save(model_directory)).validation.height == 15


def test_newer_format_error_asks_for_upgrade(model_directory):
    edit_manifest(model_directory, format=FORMAT_VERSION + 1)
    with pytest.raises(mindcast.InputError, match=rf"has format {FORMAT_VERSION + 1}.*Upgrade"):
        mindcast.load_model(model_directory)


def test_directory_has_no_participant_id_and_size_independent_of_cohort(model_directory, tmp_path):
    content = b"".join(path.read_bytes() for path in model_directory.iterdir())
    assert not any(
        participant.encode() in content for participant in simulate_cohort().people["id"]
    )
    larger = mindcast.fit(mindcast.simulate(40, 70, 5).study).save(tmp_path / "larger")
    assert (
        find_weights_file(larger).stat().st_size
        == find_weights_file(model_directory).stat().st_size
    )


def test_saving_again_replaces_only_model_files(model_directory):
    shutil.copy(find_weights_file(model_directory), model_directory / "mine.bin")
    fit_cohort_model("person").save(model_directory)
    assert "person fitted" in repr(mindcast.load_model(model_directory))
    assert find_weights_file(model_directory).exists() and (model_directory / "mine.bin").exists()


@pytest.mark.parametrize("completed_moves", [0, 1, 2])
def test_interrupted_save_leaves_a_loadable_model(model_directory, monkeypatch, completed_moves):
    original_replace = Path.replace
    remaining_moves = iter(range(completed_moves))

    def replace_or_interrupt(path, target):
        if next(remaining_moves, None) is None:
            raise KeyboardInterrupt
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_cohort_model("person").save(model_directory)
    expected_model = fit_cohort_model("person" if completed_moves == 2 else "personal")
    actual, expected = (
        mindcast.forecast(m, simulate_cohort().study, as_of=get_study_date(62))
        for m in (model_directory, expected_model)
    )
    assert_frame_equal(actual.forecasts, expected.forecasts)
