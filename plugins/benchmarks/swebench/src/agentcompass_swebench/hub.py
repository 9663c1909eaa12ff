"""Fetch a data set from Hugging Face, once."""

from __future__ import annotations

from pathlib import Path

from agentcompass.api import InputError, log

_FILES = "data/test-*.parquet"


def download(dataset: str, revision: str, data_dir: Path) -> list[Path]:
    """A copy in the cache is used as it is, so that the tasks do not shift between runs."""
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    cache = data_dir / "huggingface"
    done = cache / "complete" / dataset.replace("/", "--") / revision.replace("/", "--")
    if done.is_file() and (files := _files(cache, done.read_text().split())):
        return files

    log.info(f"downloading {dataset} into {cache}", progress=True)
    try:
        with disable_progress_bars():
            folder = huggingface_hub.snapshot_download(
                dataset,
                repo_type="dataset",
                revision=revision,
                allow_patterns=_FILES,
                cache_dir=cache,
            )
        files = sorted(Path(str(folder)).glob(_FILES))
        if not files:
            raise FileNotFoundError(f"it has no file like {_FILES}")
        done.parent.mkdir(parents=True, exist_ok=True)
        root = cache.resolve()
        done.write_text(
            "\n".join(str((f.parent.resolve() / f.name).relative_to(root)) for f in files)
        )
    except Exception as error:  # The client lets those of its HTTP library through.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"cannot download {dataset} from Hugging Face: {reason}",
            hint='Check the network, HF_ENDPOINT and --data-dir, or give a local copy as "path" '
            "in --benchmark-params.",
        ) from None
    return files


def _files(cache: Path, names: list[str]) -> list[Path]:
    files = [cache / name for name in names]
    return files if all(file.is_file() for file in files) else []
