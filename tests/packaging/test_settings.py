import tomllib

from support.backends import ROOT


def test_every_folder_of_the_package_is_listed():
    """setuptools cannot find them itself, since they install from three places."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {
        ".".join([package, *path.parent.relative_to(ROOT / source).parts])
        for package, source in settings["package-dir"].items()
        for path in (ROOT / source).rglob("[!.]*.*")
        if "__pycache__" not in path.parts
    }
    assert folders == set(settings["packages"])
