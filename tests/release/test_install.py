"""Ingot as a dependency: installed from this build, or built inside another project."""

import json
import re
import shlex
import tomllib
from dataclasses import replace

import pytest

from programs import BUILD, ROOT, Program, on_lavapipe
from projects import (
    HEADERS,
    USER_PROJECT,
    build_project,
    configure,
    defined_names,
    greeting_prompt,
    needed_libraries,
    public_names,
    run,
)
from scenes import assert_replies

pytestmark = pytest.mark.heavy

NO_PACKAGES = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("PkgConfig", "SPIRV-Tools")]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards."""
    if "INGOT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized build is not for installing")
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.glob("lib*/**/libingot.a")).parent


def test_installed_programs_need_no_other_tools(prefix, random_model, tmp_path):
    ingotc, ingot = (Program(name, {"PATH": ""}, build=prefix) for name in ("ingotc", "ingot"))
    assert not any("ingot" in library for library in needed_libraries(ingotc.path))
    assert str(BUILD) not in run("ldd", ingot.path)
    ingotc("compile", random_model(layers=1, spare_rows=3), "-o", tmp_path / "pack", "--target", "portable")
    assert ingot.json("inspect", tmp_path / "pack", "--json")["variants"][0]["name"] == "portable"
    assert (
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
        in ingot("--version").stdout
    )


@pytest.mark.parametrize("name", HEADERS)
def test_libraries_define_only_their_public_names(libraries, name):
    assert defined_names(libraries / f"lib{name}.so", "--dynamic") == public_names(name)
    assert defined_names(libraries / f"lib{name}.a") == public_names(name)
    assert f"soname: [lib{name}.so.0]" in run("readelf", "--dynamic", libraries / f"lib{name}.so")


def test_find_package(prefix, ingot, tiny_pack, tmp_path):
    programs = ("prompt_chat", "prompt_chat_static")
    build_project(USER_PROJECT, tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", targets=programs)
    shared, static = (tmp_path / "bin" / name for name in programs)
    assert run(shared, tiny_pack) == run(static, tiny_pack) == greeting_prompt(ingot, tiny_pack)
    assert "libingot_chat.so.0" in needed_libraries(shared)
    assert set(needed_libraries(static)) <= {"libc.so.6", "libm.so.6"}


@pytest.mark.parametrize(
    ("compiler", "static"), [("cc -std=c99", False), ("c++ -xc++ -std=c++11", False), ("cc -static", True)]
)
def test_pkg_config_from_c_and_cpp(libraries, ingot, tiny_pack, tmp_path, compiler, static):
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "ingot-chat"]
    flags = shlex.split(run(*query, PKG_CONFIG_LIBDIR=libraries / "pkgconfig"))
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    run(*compiler.split(), *strict, USER_PROJECT / "prompt.c", "-o", tmp_path / "app", *flags)
    assert run(tmp_path / "app", tiny_pack, LD_LIBRARY_PATH=libraries) == greeting_prompt(ingot, tiny_pack)


def test_missing_libraries_are_named_as_debian_packages(tmp_path):
    hide = "-DCMAKE_DISABLE_FIND_PACKAGE_SPIRV-Tools=ON"
    message = configure(ROOT, tmp_path, hide, status=1, PKG_CONFIG_LIBDIR=tmp_path, PKG_CONFIG_PATH="")
    named = set(re.search("apt-get install (.*)", message)[1].split())
    listed = set(re.search(r"BUILD_PACKAGES=\((.*?)\)", (ROOT / "dev").read_text(), re.DOTALL)[1].split())
    assert {"libcurl4-openssl-dev", "libjansson-dev", "libyaml-dev", "spirv-tools"} <= named <= listed


def test_the_runtime_builds_alone(ingot, tiny_pack, tmp_path):
    options = ("-DINGOT_PROGRAMS=OFF", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_COMPILER=false", *NO_PACKAGES)
    build = build_project(ROOT, tmp_path / "build", *options)
    run("cmake", "--install", build, "--prefix", tmp_path)
    run(
        "cc",
        USER_PROJECT / "prompt.c",
        f"-I{tmp_path}/include",
        "-o",
        tmp_path / "app",
        *sorted(tmp_path.glob("lib*/**/*.a"), reverse=True),
        "-lm",
    )
    assert run(tmp_path / "app", tiny_pack) == greeting_prompt(ingot, tiny_pack)
    assert not (tmp_path / "bin").exists()


@pytest.fixture(scope="module")
def enclosing_build(tmp_path_factory):
    """The user's project with Ingot as a subdirectory, all under ThreadSanitizer."""
    options = (
        "-DCMAKE_C_COMPILER=clang",
        "-DCMAKE_C_FLAGS=-fsanitize=thread",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    )
    folder = tmp_path_factory.mktemp("enclosing")
    return build_project(
        USER_PROJECT, folder, f"-DINGOT_SOURCE={ROOT}", *options, *NO_PACKAGES, targets=["embedded_app"]
    )


def test_add_subdirectory_leaks_nothing(enclosing_build, tmp_path):
    commands = json.loads((enclosing_build / "compile_commands.json").read_text())
    own = next(entry["command"] for entry in commands if entry["file"].endswith("/app.c"))
    flags = {word for word in shlex.split(own) if word.startswith("-")}
    assert flags == {f"-I{ROOT}/runtime/include", "-fsanitize=thread", "-o", "-c"}
    targets = set(
        re.findall(r"ingot/\S*CMakeFiles/(\w+)\.dir", (enclosing_build / "build.ninja").read_text())
    )
    assert targets and all(
        re.fullmatch("ingot(_core|_device|_chat|_objects|_static)*", name) for name in targets
    )
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (enclosing_build / "CMakeCache.txt").read_text()
    run("cmake", "--install", enclosing_build, "--prefix", tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("device", ["own", "shared"])
def test_two_sessions_have_no_data_race(enclosing_build, tiny_pack, device):
    app = replace(on_lavapipe("embedded_app"), build=enclosing_build, layer_settings=())
    # The sanitizer cannot see the atomics of the driver, which was built without it.
    options = "exitcode=99:ignore_noninstrumented_modules=1"
    output = app.with_env(TSAN_OPTIONS=options, LD_PRELOAD=None)("threads", tiny_pack, device).stdout
    assert_replies(output, tiny_pack, 1, 50)
