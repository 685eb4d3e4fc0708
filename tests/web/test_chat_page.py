"""What the chat page does, with scripted_engine.js for a model. test_chat_backends.py has the real ones."""

import json
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from chatting import ChatPage

pytestmark = pytest.mark.heavy

PHONE = {"width": 360, "height": 640}
CODE = "def f(x):\n    return " + " + ".join(["x"] * 60)
RICH = f"""```python\n{CODE}\n```\n\n| a | b |\n|---|--:|\n| 1 | 2 |\n\n$$\ny\n=\n- \\frac12\n$$"""

# What this page has stored. Every later page must open it.
STORED_1 = {
    "ingot-settings": '{"version":1,"system":"Be brief.","temperature":0.5}',
    "ingot-chat:a1": '{"version":1,"id":"a1","updated":1798600000000,"draft":"And why?","turns":[{"id":"t1",'
    '"question":"Which?","answer":"This.","reasoning":"Hm.","ending":"done","model":"Old-1B","leftOut":0,'
    '"tokens":3,"tokensPerSecond":9}]}',
}


class ScriptedPage(ChatPage):
    def open(self, model="model.ingot", **script):
        self.page.goto(f"{self.site}/index.html?{urlencode({'model': model, 'script': json.dumps(script)})}")
        self.page.wait_for_selector(".model:not(.loading), progress[value]")

    def store(self, records):
        self.page.evaluate("(records) => Object.assign(localStorage, records)", records)

    def begin(self, text):
        """Sends a message, whose reply is then the test's to write."""
        count = self.page.evaluate("script.answer = null, script.requests.length")
        self.send(text)
        self.await_request(count + 1)

    def await_request(self, count):
        self.page.wait_for_function("(count) => script.requests.length === count", arg=count)

    def emit(self, **delta):
        self.page.evaluate("(delta) => script.emit(delta)", delta)

    def request(self):
        return self.page.evaluate("script.requests.at(-1)")

    def given(self):
        """The texts of the last request's messages."""
        return [message["content"] for message in self.request()["messages"]]


@pytest.fixture(scope="module")
def tab(browser):
    phone = {"viewport": PHONE, "permissions": ["clipboard-read", "clipboard-write"]}
    with browser.tab(**phone, reduced_motion="reduce") as tab:
        engine = Path(__file__).with_name("scripted_engine.js")
        tab.context.route("**/ingot.js", lambda route: route.fulfill(path=engine))
        yield tab


@pytest.fixture
def chat(browser, tab):
    tab.page.goto(f"{browser.site.url}/blank")
    tab.page.evaluate("localStorage.clear()")
    chat = ScriptedPage(tab.page)
    chat.site = browser.site.url
    yield chat
    assert not tab.uncaught


def test_a_message_that_is_too_long_stays_in_the_box(chat):
    chat.open()
    chat.ask("Hello")
    text = "word " * 5999 + "words"
    chat.ask(text)
    expect(chat.alert).to_contain_text("too long")
    expect(chat.alert).to_contain_text("6,000 tokens, and the model holds 1,000")
    expect(chat.alert).to_be_in_viewport(ratio=1)
    expect(chat.box).to_have_value(text)
    expect(chat.questions).to_have_text(["Hello"])
    chat.ask("Shorter")
    assert chat.given() == ["Hello", "Fine.", "Shorter"]
    expect(chat.alert).to_have_count(0)


def test_the_fewest_old_turns_are_left_out(chat):
    chat.open(context=40)  # of which 10 are kept for the reply
    chat.set(System_prompt="Be brief.")
    questions = [" ".join([name] * 8) for name in "abcde"]
    for question in questions[:3]:
        chat.ask(question)
    assert len(chat.given()) == 6
    expect(chat.text("To make room")).to_have_count(0)
    for question in questions[3:]:
        chat.ask(question)
    assert chat.given() == ["Be brief.", questions[2], "Fine.", questions[3], "Fine.", questions[4]]
    expect(chat.text("was not given the first 2 exchanges")).to_be_in_viewport()
    expect(chat.page.locator(".horizon + .exchange .question")).to_have_text(questions[2])
    expect(chat.questions).to_have_text(questions)


def test_code_tables_and_formulas_are_rendered(chat):
    chat.open(answer=RICH)
    chat.ask("Show me")
    page = chat.page
    expect(page.locator(".answer td")).to_have_text(["1", "2"])
    expect(page.locator(".answer td").last).to_have_css("text-align", "right")
    expect(page.locator(".answer math mfrac")).to_have_count(1)
    expect(page.locator(".hljs-keyword")).to_have_text(["def", "return"])
    overflows = "(element) => element.scrollWidth > element.clientWidth"
    assert page.locator("pre").evaluate(overflows) and not page.locator("main").evaluate(overflows)
    for button, expected in ("Copy code", CODE), ("Copy reply", RICH):
        chat.button(button).click()
        expect(chat.button(button)).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == expected

    page.evaluate("delete Navigator.prototype.clipboard")  # as on plain HTTP
    chat.button("Copy code").click()
    chat.box.press("Control+V")
    expect(chat.box).to_have_value(CODE)


def test_formulas_are_told_from_prices(chat):
    formulas = ["$a$", "$ b $", r"\(c\)", r"so \[d\] too", "$$e$$.", "$$f$$ and", "the $g$th", "\\[\nh\n\\]"]
    texts = ["$5 and $10", "$5-$10", "5 $ or 10 $", "$HOME/$USER", "`$x$`", r"$\nosuch{$", "$$ never closed"]
    chat.open(answer="\n\n".join(formulas + texts))
    chat.ask("Count")
    expect(chat.page.locator("math mi")).to_have_text(list("abcdefgh"))
    assert chat.answers.locator("> div").all_inner_texts()[8:] == [text.strip("`") for text in texts]


def test_no_part_of_a_reply_is_lost(chat):
    wide = f"f({','.join('x' * 60)},z)"
    formulas = ["E[X]>0", "a-->b", "a</title>b", wide]  # a sanitizer drops attributes like the first three
    rows = ["$P(A|B)$ | $|x|$", "`a|b` | `<br>`", r"5$|6$", r"a<br>b | c \| d | e"]
    table = "\n".join(f"| {row} |" for row in ["h | i", "-|-", *rows])
    source = "[1]: https://example.com/"
    chat.open(answer="\n\n".join([*(f"${f}$" for f in formulas), table, source]))
    chat.ask("Compare")
    page = chat.page
    assert page.locator("annotation").all_text_contents() == [*formulas, "P(A|B)", "|x|"]
    assert page.locator("td").all_inner_texts()[2:] == ["a|b", "<br>", "5$", "6$", "a\nb", "c | d | e"]
    expect(chat.answers).to_contain_text(source)
    end = page.locator(".mathnormal", has_text="z")
    end.scroll_into_view_if_needed()
    expect(end).to_be_in_viewport()


def test_the_models_text_stays_text_and_loads_nothing(chat):
    place = f"{chat.site}/watched"  # the page's own origin, which its policy would allow
    markup = f'<img src="{place}"><style>@import "{place}";</style><b>x</b>'
    links = f"![cat]({place}) [a]({place}) [b](javascript:alert(1)) [c](/watched) setup.py"
    chat.open(answer=f"{markup}\n\n{links}\n\n$\\includegraphics{{{place}}} \\href{{{place}}}{{x}}$")
    fetched = []
    with chat.page.route("**/watched", lambda route: fetched.append(route.abort())):
        chat.ask(markup)
        expect(chat.questions).to_have_text(markup)
        expect(chat.answers).to_contain_text(markup)
        expect(chat.page.get_by_role("log").locator("img, style, b")).to_have_count(0)
        found = chat.answers.locator("> div:not(:first-child) a")
        expect(found).to_have_text(["Image: cat", "a"])
        expect(found.last).to_have_attribute("rel", "noopener noreferrer")
    assert not fetched
    refusal = """(address) => new Promise((resolve) => {
      addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
      new Image().src = address;
    })"""
    assert chat.page.evaluate(refusal, place.replace("127.0.0.1", "localhost")) == "img-src"


def test_right_to_left_text_runs_from_the_right(chat):
    chat.open(answer="`x` שלום, עולם!\n\n- אחד\n\nHello.\n\n```\nשלום()\n```")
    chat.ask("مرحبا!")
    chat.box.fill("שלום")
    direction = "(elements) => elements.map((element) => getComputedStyle(element).direction)"
    shown = chat.page.locator(".question, .answer :is(p, li, pre), #message")
    assert shown.evaluate_all(direction) == ["rtl", "rtl", "rtl", "ltr", "ltr", "rtl"]


def test_the_chat_and_the_draft_return(chat):
    chat.open()
    chat.ask("One")
    chat.begin("Two")
    chat.emit(content="Half a")
    chat.box.fill("Three")
    for leave in chat.page.reload, lambda: (chat.page.goto(f"{chat.site}/blank"), chat.page.go_back()):
        leave()
        expect(chat.answers).to_have_text(["Fine.", "Half a"])
        expect(chat.box).to_have_value("Three")
    chat.box.press("Enter")
    chat.await_request(1)
    assert chat.given() == ["One", "Fine.", "Two", "Half a", "Three"]


def test_stored_chats_open_and_unreadable_ones_are_left_alone(chat):
    others = {
        "ingot-chat:b": '{"version":2,"draft":"","turns":[]}',
        "ingot-chat:c": '{"version":1,"turns":[{',
    }
    chat.store(STORED_1 | others)
    chat.open()
    expect(chat.text("2 saved chats could not be opened")).to_be_visible()
    expect(chat.page.locator(".facts")).to_have_text("Old-1B · 3 tokens · 9.0 tok/s")
    chat.box.press("Enter")
    chat.await_request(1)
    assert chat.given() == ["Be brief.", "Which?", "This.", "And why?"]
    assert (chat.request()["temperature"], chat.request()["messages"][2]["reasoning_content"]) == (0.5, "Hm.")
    chat.page.reload()
    assert chat.page.evaluate("({ ...localStorage })").items() >= others.items()


def test_chats_are_kept_apart_and_deleting_or_editing_can_be_undone(chat):
    chat.open()
    chat.ask("First")
    chat.button("New chat").click()
    chat.ask("Second")
    assert chat.given() == ["Second"]
    chat.page.evaluate("script.answer = 'Other.'")
    chat.button("Ask again").click()
    expect(chat.answers).to_have_text(["Other."])
    chat.button("Undo").click()
    for undoable in ["Chats", "Delete “Second”"], ["Edit your message"]:
        for name in undoable:
            chat.button(name).click()
        expect(chat.questions).to_have_count(0)
        chat.button("Undo").click()
        expect(chat.answers).to_have_text(["Fine."])
        expect(chat.box).to_be_empty()
    chat.button("Chats").click()
    chat.button("First").click()
    chat.page.reload()
    expect(chat.questions).to_have_text(["First"])


def test_two_tabs_share_a_chat(chat, tab):
    chat.open()
    chat.ask("One")
    chat.page.reload()
    other = ChatPage(tab.context.new_page())
    other.page.goto(chat.page.url)
    other.ask("Two")
    expect(chat.questions).to_have_text(["One", "Two"])
    expect(chat.answers).to_have_text(["Fine.", "Fine."])
    chat.begin("Three")
    assert chat.given() == ["One", "Fine.", "Two", "Fine.", "Three"]

    # Neither tab undoes the other's work while both write.
    timer = chat.page.evaluate("setInterval(() => script.emit({ content: 'x' }), 10)")
    other.box.fill("A draft")
    expect(chat.box).to_have_value("A draft")
    other.box.fill("A longer draft")
    chat.page.evaluate(
        "(timer) => (clearInterval(timer), script.emit({ content: '!' }), script.end())", timer
    )
    for page in chat, other:
        expect(page.answers.last).to_contain_text("x!")
        expect(page.box).to_have_value("A longer draft")
    other.page.close()


def test_a_save_that_another_tab_writes_over_unseen_is_made_again(chat, tab):
    chat.open()
    chat.ask("One")
    chat.page.reload()
    key, earlier = chat.page.evaluate("Object.entries(localStorage).find(([key]) => key.includes('chat:'))")
    other = tab.context.new_page()
    other.goto(f"{chat.site}/blank")
    holds = "([key, texts]) => texts.every((text) => localStorage[key].includes(text))"
    chat.box.fill("A draft")
    other.wait_for_function(holds, arg=[key, ["A draft"]], polling=20)
    other.evaluate(
        "([key, text]) => localStorage.setItem(key, text)", [key, earlier.replace("Fine.", "Good.")]
    )
    expect(chat.answers).to_have_text(["Good."])
    expect(chat.box).to_have_value("A draft")
    other.wait_for_function(holds, arg=[key, ["A draft", "Good."]], polling=20)
    other.close()


def test_an_emptied_draft_leaves_another_tabs_alone(chat, tab):
    chat.open()
    chat.box.fill("Mine")
    chat.page.reload()
    other = ChatPage(tab.context.new_page())
    other.page.goto(chat.page.url)
    expect(other.box).to_have_value("Mine")
    chat.box.fill("")
    expect(other.box).to_be_empty()
    other.box.fill("Theirs")
    expect(chat.box).to_have_value("Theirs")
    other.page.close()


def test_a_double_click_removes_only_one_thing(chat):
    chat.open()
    for question in "First", "Second":
        chat.button("New chat").click()
        chat.ask(question)
    chat.page.set_viewport_size({"width": 1000, "height": 640})  # where the list stays open
    try:
        chat.button("Delete “Second”").dblclick()
        expect(chat.page.locator(".chats .title")).to_have_text(["First"])
    finally:
        chat.page.set_viewport_size(PHONE)


def test_the_model_gets_what_the_screen_shows(chat):
    chat.open(answer=None)
    chat.box.fill("One")
    chat.button("Send").dblclick()
    chat.await_request(1)
    chat.button("Stop").click()  # which the second click did not do
    expect(chat.box).to_be_focused()
    expect(chat.text("No reply")).to_be_visible()

    chat.begin("Two")
    assert chat.given() == ["One\n\nTwo"]
    chat.emit(content="Half")
    chat.page.locator("h1").click()
    chat.page.keyboard.press("Escape")
    expect(chat.text("Stopped")).to_be_visible()
    expect(chat.box).to_be_focused()

    chat.box.press("Shift+Enter")
    chat.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(chat.box).to_have_value("\n")
    chat.begin("\n  Three \n")
    assert chat.given() == ["One\n\nTwo", "Half", "  Three"]
    expect(chat.questions).to_have_text(["One", "Two", "Three"])


def test_the_view_follows_a_reply_until_the_reader_scrolls_up(chat):
    chat.open()
    chat.begin("Go")
    chat.emit(content="A line\n\n" * 40)
    chat.box.fill("A draft\n" * 6)
    chat.emit(content="A line\n\n" * 10 + "The middle\n\n")
    expect(chat.text("The middle")).to_be_in_viewport(ratio=1)
    chat.page.locator("main").evaluate("(main) => main.scrollTo(0, 0)")
    expect(chat.button("Go to the end")).to_be_visible()
    chat.emit(content="The end")
    expect(chat.text("The end")).not_to_be_in_viewport()
    expect(chat.questions).to_be_in_viewport()
    chat.button("Go to the end").click()
    expect(chat.text("The end")).to_be_in_viewport(ratio=1)


def test_settings_and_thinking(chat):
    chat.open()
    expect(chat.page.locator("h1")).to_have_text("Tiny-1B")
    expect(chat.page).to_have_title("Tiny-1B · Ingot")
    expect(chat.button("Think first")).to_have_count(0)
    chat.set(Temperature=0, Top_P=0.5, Top_K=7, Repetition_penalty=1.1, Length_limit=3)
    chat.set(Top_K="", Top_P=2)
    expect(chat.page.locator(".invalid")).to_be_visible()

    chat.open(thinks=True)
    chat.button("Think first").click()
    chat.begin("Hi")
    keys = {
        "temperature": 0,
        "top_p": 0.5,
        "repetition_penalty": 1.1,
        "max_tokens": 3,
        "enable_thinking": False,
    }
    assert chat.request().items() >= keys.items() and "top_k" not in chat.request()
    chat.emit(reasoning_content="Let me see")
    expect(chat.text("Let me see")).to_be_visible()
    chat.emit(content="So")
    expect(chat.text("Let me see")).to_be_hidden()
    chat.page.evaluate("script.end('length')")
    expect(chat.text("reached the length limit")).to_be_visible()

    chat.open()  # with no switch in its template, but it has been seen to think
    expect(chat.button("Think first")).to_have_attribute("aria-pressed", "false")


def test_each_failure_to_load_has_a_cause_and_a_way_forward(chat):
    failures = [
        ({"code": "no_webgpu", "reason": "no_api"}, "has no WebGPU", "Try again"),
        ({"code": "network", "reason": "interrupted"}, "was cut off", "Try again"),
        ({"code": "network", "reason": "stalled"}, "has stalled", "Try again"),
        ({"code": "corrupt", "reason": "damaged"}, "is damaged", "Try again"),
        ({"code": "corrupt", "reason": "not_a_pack"}, "is not a model", "Load"),
        ({"code": "memory"}, "does not fit", "Use a short context"),
        ({}, "Something went wrong", "Try again"),
    ]
    chat.open(failure=failures[0][0])
    for (_, words, button), (following, *_) in zip(failures, [*failures[1:], [None]], strict=True):
        expect(chat.alert).to_contain_text(words)
        chat.page.evaluate("(failure) => { script.failure = failure }", following)
        chat.button(button).click()
    chat.await_model()
    assert "context=1024" in chat.page.url


def test_a_download_waits_for_a_click_and_a_message_for_the_download(chat):
    address = chat.site.replace("127.0.0.1", "localhost") + "/other.ingot"
    chat.open(model=address, isSlow=True)
    assert chat.page.evaluate("globalThis.script.loads") == []
    chat.button("Load").click()
    expect(chat.page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    chat.button("Cancel").click()
    chat.button("Load").click()
    expect(chat.page.get_by_role("progressbar")).to_have_attribute("value", "0.25")
    chat.send("Early")
    expect(chat.text("Nothing has arrived for a while")).to_be_visible()
    expect(chat.text("Waiting for the model")).to_be_visible()
    assert chat.page.evaluate("script.arrive(), script.loads") == [address, address]
    expect(chat.answers).to_have_text(["Fine."])


def test_a_full_store_gets_a_notice(chat):
    chat.page.evaluate("""() => {
      for (let size = 1 << 22; size; size >>= 1) try { localStorage[`${size}`] = "x".repeat(size); } catch {}
    }""")
    chat.open(notice="storage_full")
    expect(chat.text("the model will be downloaded again")).to_be_visible()
    chat.ask("One")
    expect(chat.alert).to_contain_text("storage is full, so your latest changes are not saved")
    chat.page.evaluate("localStorage.clear()")
    chat.ask("Two")
    expect(chat.alert).to_have_count(0)
    chat.page.reload()
    expect(chat.questions).to_have_text(["One", "Two"])
