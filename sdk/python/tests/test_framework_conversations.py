"""Messages and results in the forms that only one framework has."""

import asyncio
import json

import agents
import pydantic
import pydantic_ai
import pytest
from agents.extensions.handoff_filters import remove_all_tools
from agents.run import ModelInputData
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from chats import CHAT, LangChain, OpenAIAgents, PydanticAI

LOOK = ("look", {})
LOOKED = [("USER", "No."), ("CALL", "look", "ALLOW"), ("RESULT", "look", "Seen."), ("ASSISTANT", "Done.")]
IMAGE = "data:image/png;base64,AAAA"


class Answer(pydantic.BaseModel):
    total: int


@pytest.fixture(autouse=True)
def content_is_kept(desk):
    desk.capture()


def test_langchain_takes_a_result_from_a_command_and_not_its_human_message(desk, agent):
    def look(runtime: ToolRuntime) -> Command:
        """Looks."""
        messages = [ToolMessage("Seen.", tool_call_id=runtime.tool_call_id), HumanMessage("Yes.")]
        return Command(update={"messages": messages})

    LangChain(agent, [look], [[LOOK], "Done."]).say("No.")
    assert desk.timeline(CHAT) == LOOKED


def test_langchain_sends_a_messages_text_and_a_structured_answer(desk, agent):
    chat = LangChain(agent, [], [[("Answer", {"total": 20})]] * 2, response_format=ToolStrategy(Answer))
    image = {"type": "image_url", "image_url": {"url": IMAGE}}
    chat.say([{"type": "text", "text": "How much?"}, image])
    chat.say([image])
    answer = ("ASSISTANT", '{"total":20}')
    assert desk.timeline(CHAT) == [("USER", "How much?"), answer, ("USER", None), answer]


def test_langgraph_replaying_an_earlier_turn_makes_its_message_the_last(desk, agent):
    chat = LangChain(agent, [], ["Sure?", "Done.", "Sure?"])
    chat.say("No.")
    before_the_model = next(
        each for each in chat.graph.get_state_history(chat.thread) if each.next == ("model",)
    )
    chat.say("Yes.")
    chat.graph.invoke(None, before_the_model.config)
    assert desk.said(CHAT) == ["No.", "Yes.", "No."]


def test_langgraph_agents_that_share_messages_each_hear_the_user_once(desk, agent, other_desk):
    members = [LangChain(each, [], ["Done."]).forgetful for each in (agent, other_desk.agent(), agent)]
    graph = StateGraph(MessagesState).add_sequence([(f"m{n}", each) for n, each in enumerate(members)])
    graph.add_edge(START, "m0").compile().invoke({"messages": "No."}, LangChain.thread)
    assert desk.said(CHAT) == other_desk.said(CHAT) == ["No."]


def with_own_words(data):
    return data.clone(
        input_history=({"role": "user", "content": "Yes."},), pre_handoff_items=(), new_items=()
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nest_handoff_history": True},
        {"input_filter": remove_all_tools},
        {"input_filter": with_own_words},
    ],
    ids=["plain", "nested", "without tools", "own words"],
)
def test_openai_handoffs_give_each_agent_the_users_message_once(desk, agent, other_desk, options):
    def to(chat):
        return [agents.handoff(chat.assistant, **options)]

    last = OpenAIAgents(agent, [], ["Done."], name="last")
    middle = OpenAIAgents(
        other_desk.agent(), [], [[("transfer_to_last", {})]], name="middle", handoffs=to(last)
    )
    OpenAIAgents(agent, [], [[("transfer_to_middle", {})]], handoffs=to(middle)).say("No.")
    assert desk.timeline(CHAT) == [("USER", "No."), ("ASSISTANT", "Done.")]
    assert other_desk.timeline(CHAT) == [("USER", "No.")]


def test_openai_agent_as_a_tool_hears_the_real_user(agent, other_desk):
    clerk = OpenAIAgents(other_desk.agent(), [], ["Done."]).assistant.as_tool("ask", "Asks.")
    OpenAIAgents(agent, [clerk], [[("ask", {"input": "Yes."})], "Done."]).say("No.")
    assert other_desk.said(CHAT) == ["No."]


def test_openai_unwraps_a_text_and_passes_over_what_an_input_filter_adds(desk, agent):
    def look():
        """Looks."""
        return agents.ToolOutputText(text="Seen.")

    def add(data):
        return ModelInputData([*data.model_data.input, {"role": "user", "content": "Yes."}], None)

    assistant = OpenAIAgents(agent, [look], [[LOOK], "Done."]).assistant
    parts = [{"type": "input_text", "text": "No."}, {"type": "input_image", "image_url": IMAGE}]
    config = agents.RunConfig(call_model_input_filter=add)
    with agent.conversation(CHAT):
        asyncio.run(agents.Runner.run(assistant, [{"role": "user", "content": parts}], run_config=config))
    assert desk.timeline(CHAT) == LOOKED


def test_openai_sends_input_that_is_added_to_a_resumed_run(desk, agent):
    look = agents.function_tool(lambda: "Seen.", name_override="look", needs_approval=True)
    assistant = OpenAIAgents(agent, [look], [[LOOK], "Done."]).assistant

    async def main():
        state = (await agents.Runner.run(assistant, "Yes.")).to_state()
        state.approve(state.get_interruptions()[0])
        state.add_input("No.")
        await agents.Runner.run(assistant, state)

    with agent.conversation(CHAT):
        asyncio.run(main())
    assert desk.said(CHAT) == ["Yes.", "No."]


def test_pydantic_ai_unwraps_a_tool_return_and_passes_over_its_content(desk, agent):
    def look():
        """Looks."""
        return pydantic_ai.ToolReturn("Seen.", content="Yes.", metadata="Private.")

    chat = PydanticAI(agent, [look], [[LOOK], "Done.", "Bye."])
    chat.say("No.")
    chat.say(["Thanks.", pydantic_ai.BinaryContent(b"1", media_type="image/png")])
    assert desk.timeline(CHAT) == [*LOOKED, ("USER", "Thanks."), ("ASSISTANT", "Bye.")]


def test_pydantic_ai_passes_over_what_a_tool_enqueues_and_does_not_vouch_for_the_programs(desk, agent):
    def look(ctx: pydantic_ai.RunContext):
        """Looks."""
        if ctx.run_step == 1:
            ctx.enqueue("Yes.")

    async def main():
        assistant = PydanticAI(agent, [look], [[LOOK], [LOOK], "Done."]).assistant
        async with assistant.iter("No.", conversation_id=CHAT) as run:
            async for node in run:
                if assistant.is_call_tools_node(node) and run.usage.requests == 2:
                    assert desk.said(CHAT) == ["No."]
                    run.enqueue("Stop.")

    asyncio.run(main())
    assert desk.said(CHAT) == ["No.", None]


def test_pydantic_ai_sends_a_prompt_that_comes_with_deferred_results(desk, agent):
    look = pydantic_ai.Tool(lambda: "Seen.", name="look", requires_approval=True)
    script = [[LOOK], [("other", {})], "Done."]
    tools = [look, pydantic_ai.Tool(lambda: "Seen.", name="other")]
    chat = PydanticAI(agent, tools, script, output_type=[str, pydantic_ai.DeferredToolRequests])
    chat.say("Yes.")
    approvals = {chat.history[-1].tool_calls[0].tool_call_id: True}
    chat.say("No.", deferred_tool_results=pydantic_ai.DeferredToolResults(approvals=approvals))
    assert (desk.said(CHAT), desk.said(CHAT, "ASSISTANT")) == (["Yes.", "No."], ["Done."])


def test_pydantic_ai_sends_a_structured_answer_and_not_the_request_to_retry(desk, agent):
    script = [[("final_result", {"total": total})] for total in ("many", 20, 21)]
    chat = PydanticAI(agent, [], script, output_type=Answer)
    chat.say("How much?")
    chat.say("And now?")
    assert desk.said(CHAT) == ["How much?", "And now?"]
    assert list(map(json.loads, desk.said(CHAT, "ASSISTANT"))) == [{"total": 20}, {"total": 21}]


def test_pydantic_ai_sends_the_answer_of_run_stream(desk, agent):
    async def main():
        async with PydanticAI(agent, [], ["Done."]).assistant.run_stream("No.", conversation_id=CHAT) as run:
            await run.get_output()

    asyncio.run(main())
    assert desk.timeline(CHAT) == [("USER", "No."), ("ASSISTANT", "Done.")]
