"""The chat page, as `ingot serve --web` serves it, and the package as npm installs it."""

import json
import os
import re
import subprocess
from contextlib import closing

import pytest

from browsing import PACKAGE, WebHost
from projects import run
from served import serving

# The model is made to think, and then to write markup.
STEER = """
const { stringify } = JSON;
globalThis.keys = { choices: ["<img src=x onerror=alert(1)>"], thinking_budget: 2 };
JSON.stringify = (value) => stringify(value?.messages ? { ...value, ...keys } : value);
"""

APP = """
import { createEngine } from "ingot-web";

const engine = await createEngine("model.ingot");
const reply = await engine.chat.completions.create({
  messages: [{ role: "user", content: "Hi" }],
  max_tokens: 2,
});
const count: number = reply.usage.completion_tokens;
document.body.innerHTML = `<output>${count}</output>`;
"""


@pytest.fixture(scope="module")
def server(ingot, stub_pack):
    with serving(ingot.with_env(INGOT_WEB=PACKAGE), stub_pack, "--web") as server:
        yield server


@pytest.mark.heavy
def test_a_conversation(browser, server):
    with browser.tab(f"http://127.0.0.1:{server.port}/", viewport={"width": 360, "height": 640}) as tab:
        page = tab.page
        page.evaluate(f"() => {{ {STEER} }}")
        page.fill("#text", "<b>Hello</b>")
        assert "webgpu" in page.inner_text("#variant")
        page.press("#text", "Enter")
        page.wait_for_selector(".note:has-text('tok/s')")
        assert page.inner_text(".answer") == "<img src=x onerror=alert(1)>"
        assert not page.query_selector("#log img, #log b")
        assert not page.is_visible(".reasoning")
        page.click("summary")
        assert page.inner_text(".reasoning") == "77"

        page.evaluate("keys = {}")
        page.fill("#text", "7" * 100)
        page.evaluate("for (const id of ['send', 'stop']) document.getElementById(id).click()")
        page.wait_for_selector(".note:has-text('stopped')")
        assert page.evaluate("scroller.scrollWidth <= scroller.clientWidth")
        page.click("#reset")
        assert not page.query_selector("section")


@pytest.mark.heavy
def test_the_page_says_why_it_cannot_run(browser, server):
    with browser.tab() as tab:
        tab.page.add_init_script("delete Navigator.prototype.gpu")
        tab.page.goto(f"http://127.0.0.1:{server.port}/")
        assert "no WebGPU" in tab.page.inner_text("#status.error")


def test_the_server_gives_only_the_page_and_the_pack(ingot, tiny_pack, tmp_path):
    package, data = tmp_path / "web", tiny_pack.read_bytes()
    package.mkdir()
    for path in (
        package / "ingot.wasm",
        package / "index.html",
        package / "notes.txt",
        tmp_path / "outside.js",
    ):
        path.write_text(path.name)

    with serving(ingot.with_env(INGOT_WEB=package), tiny_pack, "--web") as server:

        def get(path, method="GET", **headers):
            with closing(server.send(path, headers=headers, method=method)) as connection:
                response = connection.getresponse()
                return response.status, response.read()

        assert get("/") == (200, b"index.html")
        assert get("/model.ingot") == get("/model.ingot", Range="bytes=5-2") == (200, data)
        assert get("/model.ingot", Range="bytes=5-8") == (206, data[5:9])
        assert (
            get("/model.ingot", Range=f"bytes=5-{2**70}")
            == get("/model.ingot", Range="bytes=5-")
            == (206, data[5:])
        )
        assert get("/model.ingot", Range=f"bytes={len(data)}-")[0] == 416
        written = json.loads(tiny_pack.with_suffix(".ingot.json").read_text())
        assert json.loads(get("/model.ingot.json")[1])["sha256"] == written["sha256"]
        for path in (
            "/notes.txt",
            "/../outside.js",
            "/%2e%2e/outside.js",
            f"/{tmp_path}/outside.js",
            "/v1/models",
        ):
            assert get(path)[0] == 404
        assert get("/", "POST")[0] == 405
        assert get("/", Host="other.example")[0] == 403


def test_the_server_refuses_what_it_cannot_do(ingot, tiny_pack, tmp_path):
    ingot = ingot.with_env(INGOT_WEB=tmp_path)
    for flags, status, words in [
        ((), 1, "ingot.wasm"),
        (("--api-key", "k"), 2, "key"),
        (("--context", 8), 2, "?context="),
    ]:
        assert words in ingot("serve", tiny_pack, "--web", "--port", 0, *flags, status=status).stderr


@pytest.mark.platforms
def test_the_tarball_runs_in_a_vite_project(browser, stub_pack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "index.html").write_text('<script type="module" src="/main.ts"></script>')
    (tmp_path / "main.ts").write_text(APP)
    (tmp_path / "public").mkdir()
    with closing(WebHost(tmp_path / "public")) as host:
        host.publish(stub_pack)
    run("npm", "pack", PACKAGE)
    run("npm", "install", "--no-audit", "vite@6", "typescript@5", *tmp_path.glob("*.tgz"))
    strictly = ("--strict", "--noEmit", "--target", "es2022", "--module", "nodenext", "--skipLibCheck")
    run("npx", "tsc", *strictly, "main.ts")
    run("npx", "vite", "build", "--target", "es2022")
    with closing(WebHost(tmp_path / "dist")) as host, browser.tab(f"{host.url}/index.html") as tab:
        assert tab.page.inner_text("output") == "2"

    command = ["node_modules/.bin/vite", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"NO_COLOR": "1"}
    ) as vite:
        try:
            url = next(found[0] for line in vite.stdout if (found := re.search(r"http://\S+", line)))
            with browser.tab(url) as tab:
                assert tab.page.inner_text("output") == "2"
        finally:
            vite.terminate()
