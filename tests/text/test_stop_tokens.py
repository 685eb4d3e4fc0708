"""Which tokenizer and template reach a pack, and what ends its replies."""

import shutil

import pytest

pytestmark = pytest.mark.heavy

END_OF_TEXT, START_OF_TURN, END_OF_TURN = 328, 329, 330  # of the small random model


def stops(workbench, *flags):
    return workbench.metadata(None, *flags)["stop_token_ids"]


def test_each_source_of_stops_counts(workbench):
    workbench.edit(eos_token_id=None)
    workbench.edit("tokenizer_config.json", eos_token=None)
    assert stops(workbench) == [END_OF_TURN]  # from the template alone
    workbench.edit("tokenizer_config.json", chat_template=None)
    assert stops(workbench) == [] and "nothing names a stop token" in workbench.notes

    for name, key, value in [
        ("config.json", "eos_token_id", END_OF_TEXT),
        ("generation_config.json", "eos_token_id", [END_OF_TEXT]),
        ("generation_config.json", "stop_strings", "<|endoftext|>"),
        ("tokenizer_config.json", "eos_token", "<|endoftext|>"),
        ("special_tokens_map.json", "eos_token", {"content": "<|endoftext|>"}),
    ]:
        workbench.edit(name, **{key: value})
        assert stops(workbench) == [END_OF_TEXT], name
        workbench.edit(name, remove=[key])


def test_stale_configs_give_the_union(workbench):
    workbench.edit("generation_config.json", eos_token_id=START_OF_TURN, stop_strings=["User:"])
    metadata = workbench.metadata(None, "--set", f"eos_token_id=[{END_OF_TEXT}]")
    assert metadata["stop_token_ids"] == [END_OF_TEXT, START_OF_TURN, END_OF_TURN]
    assert metadata["stop_str"] == ["User:"]


def test_ids_of_another_vocabulary_are_left_out(workbench):
    workbench.edit(eos_token_id=[ord("\n"), 130073])
    assert stops(workbench) == [END_OF_TURN]
    assert '10 is ordinary text ("\\n")' in workbench.notes and "130073 has no token" in workbench.notes


def test_a_recipe_may_stop_at_ordinary_text(workbench):
    expected = workbench.compile(None, "--set=eos_token_id=10")
    assert "replies will end at it" in workbench.notes
    assert workbench.compile(None, "--set=conv_template.stop_token_ids=[10]") == expected
    metadata = workbench.metadata(
        None, "--set=conv_template={stop_token_ids: 10, stop_str: [END, <|endoftext|>]}"
    )
    assert (metadata["stop_token_ids"], metadata["stop_str"]) == ([10, END_OF_TEXT, END_OF_TURN], ["END"])
    mlc = workbench.write('{"eos_token_id": 10}', "model/mlc-chat-config.json")
    assert workbench.metadata(mlc)["stop_token_ids"] == [END_OF_TURN]


def test_a_conv_template_keeps_its_stops_beside_a_chat_template(workbench):
    conv = f"--set=conv_template={{name: chatml, stop_token_ids: [{END_OF_TEXT}]}}"
    own = "--set=chat_template='{{ messages[0].content }}'"
    assert stops(workbench, conv) == [END_OF_TEXT, END_OF_TURN]
    assert workbench.compile(None, conv, own) == workbench.compile(
        None, own, f"--set=eos_token_id={END_OF_TEXT}"
    )


def test_where_the_template_comes_from(workbench):
    template = "{{ messages[0].content }}!"
    original = workbench.compile()
    inline = workbench.compile(None, f"--set=chat_template={template}")
    assert (
        workbench.compile(None, "--set", f"chat_template={workbench.write(template, 'own.jinja')}") == inline
    )
    assert len({original, inline, workbench.compile(None, "--set=chat_template=none")}) == 3
    workbench.write("{% include 'other' %}", "model/chat_template.jinja")
    assert "chat_template: none" in workbench.refusal()
    assert workbench.compile(None, f"--set=chat_template={template}") == inline


def test_a_missing_tokenizer(workbench):
    expected = workbench.compile()
    moved = shutil.move(workbench.model / "tokenizer.json", workbench.folder / "other.json")
    assert "tokenizer: none" in workbench.refusal()
    assert workbench.compile(None, "--set", f"tokenizer={moved}") == expected
    assert stops(workbench, "--set", "tokenizer=none") == [END_OF_TURN]
    assert b"<|im_end|>" not in workbench.output.read_bytes()


def test_a_tokenizer_larger_than_the_model(workbench, random_model):
    refusal = workbench.refusal(None, "--set", f"tokenizer={random_model(vocab=4000)}")
    assert "4000 tokens" in refusal and "331" in refusal
