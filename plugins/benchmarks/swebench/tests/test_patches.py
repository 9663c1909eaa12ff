"""Collecting and applying patches, with real git."""

import pytest

from agentcompass.api import Forfeit, SetupFailed
from agentcompass.testing import Rig
from agentcompass_swebench import patches

GIT = "git -c user.name=test -c user.email="
REPOSITORY = f"""
git init -q; echo one > code.py; echo old > gone.py; echo '*.pyc' > .gitignore; echo a > tox.ini
printf 'a\\r\\nb\\r\\n' > windows.txt; git add -A; {GIT} commit -qm base
echo 'changed by the image' >> tox.ini; echo built > untracked.so
"""
STATE = (
    "find . -name .git -prune -o ! -name '*.pyc' -type f -printf '%m ' -exec md5sum {} \\; | sort"
)


@pytest.fixture
def repository(image):
    with Rig("docker", {"image": image("test-debian")}) as rig:

        def open_():
            box = rig.open()
            assert box.exec(REPOSITORY).ok
            rig.run(patches.record_baseline(box.env))
            return box

        yield open_


def collect(box):
    return box.rig.run(patches.collect_patch(box.env))


@pytest.mark.parametrize(
    "work",
    [
        "echo two >> code.py; rm gone.py; mkdir new; echo x > 'new/ä b.py'; chmod +x code.py",
        "head -c 5000 /dev/urandom > image.png; echo x > cache.pyc",
        "printf 'caf\\351\\n' >> code.py",
        "printf 'c\\r\\n' >> windows.txt",
        f"echo two >> code.py; git checkout -qb fix; {GIT} commit -qam fix; git gc -q",
        "echo 2 >> code.py; git config --global diff.noprefix true; git config color.ui always",
        "echo two >> code.py; touch .git/index.lock; git init -q scratch",
    ],
)
def test_the_patch_carries_the_work_to_a_fresh_copy(repository, work):
    task, verifier = repository(), repository()
    assert task.exec(work).ok
    patch = collect(task)
    assert "tox.ini" not in patch.decode()
    assert "untracked.so" not in patch.decode()
    verifier.write(patches.PATCH_FILE, patch)
    assert verifier.exec(patches.APPLY).ok
    assert verifier.exec(STATE).text == task.exec(STATE).text


@pytest.mark.parametrize(
    ("work", "flag"), [("true", "empty_patch"), ("rm -rf .git", "repository_destroyed")]
)
def test_nothing_to_grade_is_a_forfeit(repository, work, flag):
    box = repository()
    box.exec(work)
    with pytest.raises(Forfeit) as raised:
        collect(box)
    assert raised.value.flag == flag


def test_a_huge_patch_is_a_forfeit(repository, monkeypatch):
    monkeypatch.setattr(patches, "MAX_PATCH_BYTES", 1000)
    box = repository()
    box.exec("seq 1000 > numbers")
    with pytest.raises(Forfeit, match="the patch is over"):
        collect(box)


def test_an_image_without_the_repository_fails_its_setup(image):
    with Rig("docker", {"image": image("test-debian")}) as rig:
        env = rig.open().env
        with pytest.raises(SetupFailed, match="is not a git repository"):
            rig.run(patches.record_baseline(env))
