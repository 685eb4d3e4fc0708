"""`ingotc verify` compares a pack's tokenizer, template and stop strings with its source's."""

import json
import shutil

import pytest

from random_checkpoint import CHAT_TEMPLATE
from verifying import BRIEF, FLAGS, TINY, failed, report, verify, with_config

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def model(random_model):
    return random_model(**TINY)


def with_tokenizer(model, folder, change):
    path = shutil.copytree(model, folder) / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    change(tokenizer)
    path.write_text(json.dumps(tokenizer))
    return folder


def swap_rare_bytes(tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["~"], vocabulary["^"] = vocabulary["^"], vocabulary["~"]


def start_with_a_token(tokenizer):
    first = tokenizer["added_tokens"][0]
    name = first["content"]
    single = [{"SpecialToken": {"id": name, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    special = {name: {"id": name, "ids": [first["id"]], "tokens": [name]}}
    tokenizer["post_processor"] = {"type": "TemplateProcessing", "single": single, "special_tokens": special}


TOKENIZER_FAULTS = {
    "two ids": (swap_rare_bytes, "id 94 is another token"),
    "a lost merge": (lambda tokenizer: tokenizer["model"]["merges"].pop(), "gets other ids"),
    "the merges' order": (lambda tokenizer: tokenizer["model"]["merges"].reverse(), "gets other ids"),
    "an added token": (lambda tokenizer: tokenizer["added_tokens"][1].update(lstrip=True), "token 326"),
    "a normalizer": (lambda tokenizer: tokenizer.update(normalizer={"type": "NFC"}), "a text of accents"),
    "a first token": (start_with_a_token, "starts with other tokens"),
}


@pytest.mark.parametrize("fault", TOKENIZER_FAULTS)
def test_another_tokenizer_fails(model, tiny_pack, tmp_path, fault):
    change, detail = TOKENIZER_FAULTS[fault]
    found = report(tiny_pack, "--weights", with_tokenizer(model, tmp_path / "m", change), BRIEF, status=1)
    assert failed(found) == {"tokenizer"} and detail in found["gates"]["tokenizer"]["detail"]


def test_other_bytes_that_give_the_same_ids_pass(model, tiny_pack, tmp_path):
    idle = {"type": "Replace", "pattern": {"String": "x"}, "content": "x"}
    source = with_tokenizer(model, tmp_path / "m", lambda tokenizer: tokenizer.update(normalizer=idle))
    assert report(tiny_pack, "--weights", source, BRIEF)["gates"]["tokenizer"]["passed"]


@pytest.mark.parametrize(
    ("more", "detail"),
    [
        (" ", "one message"),
        ("{% if messages[0].role == 'system' %}!{% endif %}", "a system message"),
        ("{% if messages | length > 4 %}{{ raise_exception('long') }}{% endif %}", "several turns"),
        ("{% if enable_thinking is false %}<think></think>{% endif %}", "thinking off"),
        ("{% if tools %}{{ tools | tojson }}{% endif %}", "tools"),
        ("{% if messages[-1].role == 'tool' %}!{% endif %}", "a tool call"),
    ],
)
def test_another_template_fails(model, tiny_pack, tmp_path, more, detail):
    source = with_config(model, tmp_path / "m", chat_template=CHAT_TEMPLATE + more)
    found = report(tiny_pack, "--weights", source, BRIEF, status=1)
    assert failed(found) == {"template"} and detail in found["gates"]["template"]["detail"]


def test_what_a_recipe_overrides_is_judged_against_it(compile_pack, model, tmp_path):
    with_tokenizer(model, tmp_path / "other", swap_rare_bytes)
    (tmp_path / "chat.jinja").write_text("Q: {{ messages[-1].content }}")
    recipe = tmp_path / "recipe.yaml"
    keys = "tokenizer: other\nchat_template: chat.jinja\nconv_template: {stop_str: ['Q: ']}\n"
    recipe.write_text(f"weights: {model}\n{keys}")
    pack = compile_pack(recipe, *FLAGS, BRIEF)
    assert not report(pack, "--recipe", recipe)["skipped"]
    found = report(pack, "--weights", model, status=1)
    assert failed(found) == {"tokenizer", "template", "stop"}
    assert all("--recipe" in found["gates"][name]["detail"] for name in failed(found))

    (tmp_path / "chat.jinja").write_text("Q: {{ messages[-1].text }}")
    assert "leaves out the user's message" in verify(recipe, "--simulate", BRIEF, status=1).stdout
    (tmp_path / "chat.jinja").unlink()
    assert "chat.jinja" in verify(pack, "--recipe", recipe, status=1).stderr


def test_a_lost_template_fails_and_a_dropped_one_is_skipped(compile_pack, model, tiny_pack, tmp_path):
    bare = with_config(model, tmp_path / "bare", chat_template=None)
    assert failed(report(compile_pack(bare, *FLAGS), "--weights", model, BRIEF, status=1)) == {"template"}
    dropped = compile_pack(model, *FLAGS, chat_template="none")
    assert report(dropped, "--weights", model, BRIEF)["skipped"].keys() == {"template"}
    assert report(tiny_pack, "--weights", bare, BRIEF)["skipped"].keys() == {"template"}


def test_a_saved_reference_keeps_the_sources_tokenizer_and_template(model, tiny_pack, tmp_path):
    changed = with_config(model, tmp_path / "changed", chat_template=CHAT_TEMPLATE + " ")
    source, saved = with_tokenizer(changed, tmp_path / "m", swap_rare_bytes), tmp_path / "reference"
    verify(tiny_pack, "--weights", source, BRIEF, "--save-reference", saved, status=1)
    assert failed(report(tiny_pack, BRIEF, "--reference", saved, status=1)) == {"tokenizer", "template"}
