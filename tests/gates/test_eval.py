"""`ingotc eval`: scoring, saved replies, and baselines."""

import hashlib
import json
import math

import pytest

from programs import on_lavapipe

pytestmark = pytest.mark.heavy

GSM8K_SUFFIX = (
    "\n\nSolve this step by step. After your reasoning, write the final answer on its own line in the exact"
    " form:\n#### <number>"
)

# The kind of match, what is expected, a reply, and whether that is right.
ANSWERS = [
    ("exact", "Paris", " Paris\n", True),
    ("exact", "Paris", "paris", False),
    ("exact", "Paris", "<think>Lyon?</think>\n\nParis", True),
    ("regex", r"^\d{2}-\w+$", "12-ab", True),
    ("regex", r"^\d+$", "dd", False),
    ("regex", "(?i)^caf.$", "CAFÉ", True),
    ("regex", r"^(\w{1,30} ){2,40}[{]$", "a bc {", True),
    ("regex", "[[:upper:]](a|b)", "say Xb", True),
    ("regex", r"^(?=.*b)[\d\s]+?a.b", "1 a\nb", True),
    ("number", "1,234", "3 times, so $1,234.00.", True),
    ("number", 7, "7, or perhaps 8", False),
    ("number", -0.5, "about -0.50", True),
    ("number", 5, "-5", False),
    ("number", 0, "none", False),
    ("number", 100, "10", False),
    ("number", 3, "<think>it may be 3", False),
    ("number", "12345678901234567891", "12345678901234567890", False),
    ("gsm8k", 26, "#### 3\n#### $26.00 for 2 days", True),
    ("gsm8k", 26, r"\boxed{26} after 4 steps #### unknown", True),
    ("gsm8k", 26, r"\boxed{26} #### 27", False),
    ("gsm8k", 26, "2 + 24 = 26", True),
    ("gsm8k", -0.5, "#### **−$.50** for 2", True),
    ("gsm8k", 1200, r"\boxed{\$1,\!200} for 2", True),
    ("gsm8k", 0.75, r"\boxed{\dfrac{3}{4}} for 2", True),
    ("number", "-$.50", "-0.5", True),
    ("number", "2/6", "1/3", True),
    ("number", 0.333, "1/3", False),
    ("number", 5, ".5", False),
    ("number", 5, "−5", False),
    ("number", 5, "-$5", False),
    ("number", -15, "10-15", False),
    ("number", 2, "1/2", False),
]

# A value, and replies whose last number it is.
NUMBERS = {
    0.5: [".5", "is $.50.", "(.5)", "1/2", r"\frac{1}{2}", "5e-1", "5 × 10^-1", "00.500", "0.2-.5"],
    -0.5: ["-.5", "−1/2", r"-\frac{1}{2}", r"\frac{-1}{2}"],
    -5: [
        "−5",
        "is –5.",
        "-$5",
        "$-5",
        r"-\$5",
        "−€5",
        "-US$5",
        "**-5**",
        "x=-5",
        "x = - 5",
        "答案是-5",
        "3, -5",
    ],
    15: [
        "10-15",
        "10–15",
        "10 - 15",
        "$10-$15",
        "5%-15%",
        "F-15",
        "- 15",
        "so...15",
        "Done.15",
        "2020-01-15",
    ],
    12: ["10,11,12", "+12", "12 m^2", "12 s^{-1}", "3/4/12", "1.2e1", "it is--12"],
    1.5: ["1 1/2", r"1\frac{1}{2}", "3/2"],
    100000: ["100,000", "1,00,000", "100{,}000", r"100\,000", "100\u202f000", r"1 \times 10^{5}", "1E+5"],
    1e-7: ["0.0000001"],
    0: ["-0", "0.0"],
}
ANSWERS += [("number", value, reply, True) for value, replies in NUMBERS.items() for reply in replies]


def question(text, expected="", **keys):
    return {"messages": [{"role": "user", "content": text}], "expected": expected, "max_tokens": 3} | keys


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def replace_replies(path, replies):
    origin, *records = read_lines(path)
    return write_lines(
        path, [origin, *(r | {"reply": reply} for r, reply in zip(records, replies, strict=True))]
    )


@pytest.fixture
def evaluate(tiny_pack, tmp_path):
    """evaluate(questions, *flags) runs in tmp_path, and returns the report, or else the error."""

    def run(questions, *flags, pack=tiny_pack, status=0):
        data = write_lines(tmp_path / "data.jsonl", questions)
        result = on_lavapipe("ingotc")(
            "eval", pack, "--data", data, "--json", *flags, status=status, cwd=tmp_path
        )
        return json.loads(result.stdout) if result.stdout else result.stderr

    return run


def test_replies_are_greedy_saved_and_scored(evaluate, ingot, tiny_pack, tmp_path):
    reply = ingot.json("run", tiny_pack, "-p", "a", "--temperature=0", "-n", 3, "--json")["text"]
    questions = [question("a", reply, id="first"), question("b", "no such reply")]
    found = evaluate(questions, "--min-score=0.5")
    assert (found["score"], found["standard_error"]) == (0.5, pytest.approx(math.sqrt(0.25 / 2), rel=1e-5))
    origin, first, second = read_lines(tmp_path / found["replies"])
    assert origin["pack_sha256"] == found["pack_sha256"] == hashlib.sha256(tiny_pack.read_bytes()).hexdigest()
    assert (first["id"], first["reply"], first["correct"], second["correct"]) == ("first", reply, True, False)
    assert not evaluate(questions, "--min-score=0.6", status=1)["passed"]


def test_a_batch_gives_the_replies_of_one_session_in_order(evaluate, tmp_path):
    questions = [question(text, "", max_tokens=9 - i) for i, text in enumerate("abcdefg")]
    together = evaluate(questions, "-o", "together.jsonl")["replies"]
    origin, *alone = read_lines(tmp_path / evaluate(questions, "-o", "alone.jsonl", "--slots", 1)["replies"])
    assert read_lines(tmp_path / together) == [origin, *(record | {"batched": True} for record in alone)]


def test_one_slot_takes_no_replies_of_a_batch(evaluate, tmp_path):
    questions = [question(text, "saved", max_tokens=1) for text in "ab"]
    saved = replace_replies(tmp_path / evaluate(questions)["replies"], ["saved"] * 2)
    assert evaluate(questions, "--slots", 1)["score"] == 0
    assert "replies from a batch" in evaluate(questions, "--slots", 1, "-o", saved, status=1)

    # 0.1.0 asked one by one, and wrote no such key.
    write_lines(saved, [{k: v for k, v in line.items() if k != "batched"} for line in read_lines(saved)])
    assert evaluate(questions)["score"] == evaluate(questions, "--slots", 1, "-o", saved)["score"] == 1


def test_each_kind_of_match(evaluate, tmp_path):
    for verdict in True, False:
        cases = [case for case in ANSWERS if case[3] == verdict]
        questions = [question("a", expected, match=match, max_tokens=1) for match, expected, *_ in cases]
        saved = tmp_path / evaluate(questions)["replies"]
        replace_replies(saved, [case[2] for case in cases])
        assert evaluate(questions)["score"] == verdict


def test_a_pattern_that_cannot_decide_is_an_error(evaluate, tmp_path):
    questions = [question("a", "^(a+)+$", match="regex", max_tokens=1)]
    replace_replies(tmp_path / evaluate(questions)["replies"], ["a" * 40 + "b"])
    assert "data.jsonl:1: the pattern '^(a+)+$': match limit" in evaluate(questions, status=1)


def test_an_interrupted_run_goes_on(evaluate, tmp_path):
    questions, saved = [question(text) for text in "abc"], tmp_path / "saved.jsonl"
    whole = evaluate(questions, "-o", saved)
    complete = saved.read_bytes()
    saved.write_bytes(complete[:-20])
    assert evaluate(questions, "-o", saved) == whole and saved.read_bytes() == complete

    assert "another question" in evaluate([question("z")], "-o", saved, status=1)
    origin, *records = read_lines(saved)
    write_lines(saved, [origin | {"pack_sha256": "0"}, *records])
    assert "another pack_sha256" in evaluate(questions, "-o", saved, status=1)
    saved.write_text("my notes")
    assert "not a file of replies" in evaluate(questions, "-o", saved, status=1)
    assert saved.read_text() == "my notes"


def test_a_baseline_is_compared_question_by_question(evaluate, tiny_pack, tmp_path):
    questions = [question("a", "yes", max_tokens=1)] * 10
    own, baseline = tmp_path / "own.jsonl", tmp_path / "baseline.jsonl"
    assert evaluate(questions, "-o", own, "--baseline", tiny_pack)["difference"]["score"] == 0
    baseline.write_bytes(own.read_bytes())
    replace_replies(baseline, ["yes"] * 9 + ["no"])
    flags = ("-o", own, "--baseline", baseline)

    replace_replies(own, ["no"] * 2 + ["yes"] * 8)
    error = math.sqrt((0.3 - 0.1**2) / 10)
    expected = {"score": -0.1, "standard_error": error, "gained": 1, "lost": 2, "max_drop": 2 * error}
    assert evaluate(questions, *flags)["difference"] == pytest.approx(expected, rel=1e-5)
    evaluate(questions, *flags, "--max-drop=0.05", status=1)
    replace_replies(own, ["no"] * 7 + ["yes"] * 3)
    assert evaluate(questions, *flags, status=1)["baseline"]["score"] == 0.9
    assert "only 10 of the 11" in evaluate([*questions, questions[0]], *flags, status=1)


def test_gsm8k_follows_its_protocol(evaluate, ingot, test_data, random_model, compile_pack, tmp_path):
    model = random_model(layers=1, spare_rows=3)
    pack = compile_pack(model, "--target", "lavapipe", context_window_size=512, prefill_chunk_size=16)
    lines = read_lines(test_data / "gsm8k/test.jsonl")
    found = evaluate(lines, "--preset=gsm8k", "--limit=2", "--max-tokens=8", pack=pack)
    _, first, second = read_lines(tmp_path / found["replies"])
    direct = ingot.json(
        "run", pack, "-p", lines[1]["question"] + GSM8K_SUFFIX, "--temperature=0", "-n", 8, "--json"
    )
    assert (first["expected"], second["expected"], second["reply"]) == ("18", "3", direct["text"])
    assert "--preset gsm8k" in evaluate(lines, status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ([], "one JSON object"),
        (question("a", answer=1), "unknown key 'answer'"),
        (question("a", None), "expected must be"),
        (question("a", "six", match="number"), "not a number"),
        (question("a", "(a", match="regex"), "the pattern '(a'"),
        (question("a", "a" * 1025, match="regex"), "over 1024 bytes"),
        (question("a", "((a{99}b){99}){999}", match="regex"), "too large"),
        (question("a", "1,2", match="number"), "not a number"),
        (question("a", match="fuzzy"), "match must be"),
        (question("a", max_tokens=0), "max_tokens"),
        (question("a " * 99), "no room in the context"),
    ],
)
def test_a_bad_line_is_named_before_anything_runs(evaluate, tmp_path, line, message):
    error = evaluate([question("a"), line], status=1)
    assert "data.jsonl:2" in error and message in error
    assert not list(tmp_path.glob("replies*"))
