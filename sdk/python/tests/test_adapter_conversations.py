"""What every adapter must send of a conversation."""

from dataclasses import dataclass

import pytest

import chats
import teams
from chats import CHAT
from harness import ADMIN_TOKEN, Cut
from watchbill import FunctionAgent, Stopped, Supervisor

NO_YES = "tool.name == 'pay' && conversation.last_user_message != 'Yes.'"
NOT_FOUND = (
    "tool.name == 'pay' && !conversation.calls.exists(c, c.name == 'look' && c.result.total == tool.args.sum)"
)
LOOK, ASK = ("look", {}), ("ask", {"task": "Yes."})


@dataclass
class Order:
    total: int


def look() -> Order:
    """Looks the order up."""
    return Order(20)


def pay(sum: int) -> str:
    """Pays."""
    return "Paid."


def paying(sum):
    return "pay", {"sum": sum}


def asking(clerk):
    def ask(task: str) -> str:
        """Has the clerk do a task."""
        return clerk.ask(task)

    return ask


def each_of(kinds, name="kind"):
    return pytest.mark.parametrize(name, kinds, ids=lambda kind: kind.__name__)


@pytest.fixture(autouse=True)
def content_is_kept(desk):
    desk.capture()


@each_of(chats.WAYS)
def test_two_turns_are_judged_and_recorded(desk, agent, kind):
    desk.rule(NO_YES, "deny")
    desk.rule(NOT_FOUND, "deny")
    desk.rule("tool.name == 'look' && conversation.last_assistant_message != 'One moment.'", "deny")
    script = [["One moment.", LOOK], [paying(20)], "Shall I?", [paying(21)], ["Sorry.", paying(20)], "Done."]
    chat = kind(agent, [look, pay], script)
    chat.say("Pay my order.")
    chat.say("Yes.")
    assert desk.timeline(CHAT) == [
        ("USER", "Pay my order."),
        ("ASSISTANT", "One moment."),
        ("CALL", "look", "ALLOW"),
        ("RESULT", "look", {"total": 20}),
        ("CALL", "pay", "DENY"),
        ("ASSISTANT", "Shall I?"),
        ("USER", "Yes."),
        ("CALL", "pay", "DENY"),
        ("ASSISTANT", "Sorry."),
        ("CALL", "pay", "ALLOW"),
        ("RESULT", "pay", "Paid."),
        ("ASSISTANT", "Done."),
    ]


@each_of(chats.FRAMEWORKS)
def test_a_check_sees_every_result_of_the_parallel_calls_before_it(desk, agent, kind):
    desk.rule("tool.name == 'pay' && size(conversation.calls.filter(c, c.result != null)) != 5", "deny")
    kind(agent, [look, pay], [[LOOK] * 5, [paying(20)], "Done."]).say("Pay.")
    assert desk.outcomes() == [("ALLOW", True)] * 6


@each_of(chats.WAYS)
def test_with_capture_off_no_content_leaves_and_a_switch_is_noticed(desk, proxy, kind):
    def look() -> str:
        """Looks."""
        return "A secret."

    desk.capture("calls")
    chat = kind(desk.agent(url=proxy.url), [look], [["A secret.", LOOK], "A secret.", "Hello."])
    chat.say("A secret.")
    assert desk.outcomes() == [("ALLOW", True)]
    assert not any(b"secret" in body for _, _, body in proxy.seen)
    desk.capture()
    chat.say("Hi.")
    assert desk.timeline(CHAT)[2:] == [("USER", "Hi."), ("ASSISTANT", "Hello.")]


@each_of(chats.FRAMEWORKS)
def test_a_result_that_cannot_be_sent_does_not_lose_the_report(desk, agent, kind):
    def look():
        """Looks."""
        return next(results)

    # Each framework can give these to its model.
    deep = []
    for _ in range(70):
        deep = [deep]
    results = iter([["x" * 1000] * 3000, deep])
    kind(agent, [look], [[LOOK], [LOOK], "Done."]).say("Look.")
    assert [each[2] for each in desk.timeline(CHAT) if each[0] == "RESULT"] == [Cut(), Cut()]
    assert (desk.outcomes(), agent.dropped_events) == ([("ALLOW", True)] * 2, 0)


@each_of(chats.FRAMEWORKS)
def test_the_same_words_count_again_in_a_new_turn_and_not_in_a_retry(desk, agent, kind):
    chat = kind(agent, [look], ["Sure?", "Sure?", [LOOK], ConnectionError(), "Done.", "Done."])
    with agent.conversation(CHAT):
        chat.ask("No.")
        chat.ask("No.")
        with pytest.raises(ConnectionError):
            chat.ask("Yes.")
        chat.ask("Yes.")
        chat.ask("No.")
    assert desk.said(CHAT) == ["No.", "No.", "Yes.", "No."]


@each_of(chats.FRAMEWORKS)
def test_a_message_is_recorded_although_its_run_is_stopped(desk, agent, kind):
    desk.halt()
    with pytest.raises(Stopped):
        kind(agent, [], []).say("Hello.")
    assert desk.timeline(CHAT) == [("USER", "Hello.")]


@each_of(chats.FRAMEWORKS)
def test_steering_is_not_the_users(desk, agent, kind):
    def look() -> str:
        """Looks."""
        desk.steer("Yes.")
        return "Seen."

    chat = kind(agent, [look], [[LOOK], [LOOK], "Done.", "Bye."])
    chat.say("Look.")
    chat.say("Thanks.")
    assert desk.said(CHAT) == ["Look.", "Thanks."]


@each_of(chats.FRAMEWORKS)
def test_a_sub_agent_of_the_same_agent_adds_calls_and_no_messages(desk, agent, kind):
    desk.rule(NO_YES, "deny")
    clerk = kind(agent, [pay], [["Paying.", paying(20)], "It was refused."])
    kind(agent, [asking(clerk)], [[ASK], "I could not."]).say("No.")
    assert desk.timeline(CHAT) == [
        ("USER", "No."),
        ("CALL", "ask", "ALLOW"),
        ("CALL", "pay", "DENY"),
        ("RESULT", "ask", "It was refused."),
        ("ASSISTANT", "I could not."),
    ]


@each_of(chats.FRAMEWORKS)
def test_a_separate_sub_agent_hears_the_real_user_once_in_each_turn(desk, agent, other_desk, kind):
    other_desk.rule(NO_YES, "deny")
    clerk = kind(other_desk.agent(), [pay], [[paying(20)], "Refused.", "Still no.", [paying(20)], "Paid."])
    front = kind(agent, [asking(clerk)], [[ASK], [ASK], "Shall I?", [ASK], "Done."])
    front.say("No.")
    front.say("Yes.")
    assert other_desk.timeline(CHAT) == [
        ("USER", "No."),
        ("CALL", "pay", "DENY"),
        ("ASSISTANT", "Refused."),
        ("ASSISTANT", "Still no."),
        ("USER", "Yes."),
        ("CALL", "pay", "ALLOW"),
        ("RESULT", "pay", "Paid."),
        ("ASSISTANT", "Paid."),
    ]
    assert desk.said(CHAT) == ["No.", "Yes."]


@each_of(chats.FRAMEWORKS)
@pytest.mark.parametrize("words", ["No.", None])
def test_under_a_guarded_function_a_sub_agent_hears_what_the_program_reported(agent, other_desk, kind, words):
    ask = agent.guard(asking(kind(other_desk.agent(), [], ["Done."])))
    with agent.conversation(CHAT):
        if words:
            agent.user_message(words)
        ask("Yes.")
    assert other_desk.said(CHAT) == [words]


@each_of(chats.FRAMEWORKS)
def test_under_an_unsupervised_parent_the_users_words_are_unknown(desk, agent, kind):
    clerk = kind(agent, [look], [[LOOK], "Done."])
    if kind is chats.OpenAIAgents:
        front = kind(None, [clerk.assistant.as_tool("ask", "Asks.")], [[("ask", {"input": "Yes."})], "Done."])
    else:
        front = kind(None, [asking(clerk)], [[ASK], "Done."])
    with agent.conversation(CHAT):
        front.ask("No.")
    assert desk.said(CHAT) == [None]


def test_a_supervisors_task_is_not_the_users_message(desk, agent, model):
    clerk, name = chats.PydanticAI(agent, [], ["Done."]), f"for_{desk.id[-8:]}"
    model.will((f"delegate_to_{name}", {"task": "Yes."}), "Done.")
    worker = FunctionAgent(clerk.ask, name=name)
    with Supervisor(name=name, agents=[worker], url=desk.server.url, token=ADMIN_TOKEN) as boss:
        boss.run("No.")
    assert [(each["role"], each.get("text")) for each in desk.events("message")] == [
        ("user", None),
        ("assistant", "Done."),
    ]


@each_of(teams.WAYS)
@pytest.mark.parametrize("depth", [0, 1])
def test_a_run_that_another_instance_resumes_repeats_nothing(desk, agent, kind, depth, tmp_path, refund_tool):
    with agent.conversation(CHAT):
        kind(agent, tmp_path / "state", refund_tool, depth).run("900")
        desk.approve(args={"order": 7, "amount": 450})
        answer = kind(desk.agent(), tmp_path / "state", refund_tool, depth).run()
    assert [each for each in desk.timeline(CHAT) if each[0] not in ("CALL", "RELEASE")] == [
        ("USER", "900"),
        ("RESULT", "refund", "Paid 450."),
        *[("RESULT", "ask", answer)] * depth,
        ("ASSISTANT", answer),
    ]
