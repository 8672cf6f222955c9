import asyncio
import json
import uuid

import pytest

from harness import ADMIN_TOKEN, PATIENCE, Desk, in_thread
from stand_ins import Loopback
from watchbill import (
    AgentApproval,
    ApiError,
    Client,
    FunctionAgent,
    HostedAgent,
    HttpTool,
    IntentGuard,
    Limits,
    OutputFormatter,
    Playbook,
    Route,
    Routing,
    Sequencing,
    Step,
    Supervisor,
    Triggers,
)

NO_LAWSUITS = IntentGuard(triggers=Triggers(keywords=["sue"]), reply="No legal advice.")


class Shop:
    """Two function agents, one sync and one async, that note what they are asked."""

    def __init__(self, server):
        self.server, self.done, self.built = server, [], []
        self.name = uuid.uuid4().hex[:8]

        def order(task):
            """Looks orders up."""
            self.done.append(("order", task))
            return "It cost 20."

        async def refund(task):
            self.done.append(("refund", task))
            return {"paid": 20}

        self.order = FunctionAgent(order, name=f"order_{self.name}")
        refund.__name__ = f"refund_{self.name}"
        self.refund = refund

    def supervisor(self, *policies, **options):
        defaults = {
            "agents": [self.order, self.refund],
            "name": self.name,
            "url": self.server.url,
            "token": ADMIN_TOKEN,
        }
        self.built.append(Supervisor(policies=policies, **{**defaults, **options}))
        return self.built[-1]

    def to(self, agent, task="Do it."):
        return f"delegate_to_{agent}_{self.name}", {"task": task}

    @property
    def worked(self):
        return [agent for agent, _ in self.done]


@pytest.fixture
def shop(server, model):
    shop = Shop(server)
    model.will()
    yield shop
    for supervisor in shop.built:
        supervisor.close()


def awaited_approval(run):
    return next(update.approval_id for update in run.updates() if update.approval_id)


def test_functions_are_agents(shop, model):
    model.will(shop.to("order", "Find 7."), shop.to("refund", "Pay 7."), "Paid.")
    run = shop.supervisor().run("Refund order 7", timeout=PATIENCE)
    assert (run.status, run.answer) == ("COMPLETED", "Paid.")
    assert shop.done == [("order", "Find 7."), ("refund", "Pay 7.")]
    assert "Looks orders up." in json.dumps(model.requests[0])
    assert "It cost 20." in json.dumps(model.requests[-1])


def test_a_function_gets_the_context_and_its_failure_is_the_runs(shop):
    def judge(task, user, context):
        raise ValueError(f"{user} sent {'the receipt' if 'Receipt 9' in str(context) else 'nothing'}")

    supervisor = shop.supervisor(agents=[FunctionAgent(judge, name=shop.name)], pattern="SEQUENTIAL")
    run = supervisor.run("Judge", user="u-1", context={"selected_text": "Receipt 9"}, timeout=PATIENCE)
    assert run.status == "FAILED"
    assert "u-1 sent the receipt" in json.dumps(run.record["steps"])


def test_a_hosted_agent_calls_its_tool_under_a_guard(shop, model, request):
    class Till(Loopback):
        def answer(self, request, body):
            shop.done.append(json.loads(body))
            return 200, b'"paid"'

    till = Till()
    request.addfinalizer(till.close)
    pay = HttpTool(f"pay_{shop.name}", till.url, description="Pays.", parameters={"type": "object"})
    clerk = HostedAgent(f"clerk_{shop.name}", "Pays.", prompt="Be brief.", tools=[pay, "current_time"])
    limit = {
        "condition": "has(tool.args.amount) && tool.args.amount > 100",
        "actions": [{"type": "deny", "reason": "Too much."}],
    }
    model.will(shop.to("clerk"), (pay.name, {"amount": 900}), (pay.name, {"amount": 20}), "Paid 20.", "Done.")
    run = shop.supervisor({"policy_type": "GUARD", "definition": limit}, agents=[clerk]).run(
        "Pay", timeout=PATIENCE
    )
    assert (run.answer, shop.done) == ("Done.", [{"amount": 20}])
    assert "Be brief." in json.dumps(model.requests[1])


def test_no_agent_works_before_the_plan_is_approved(shop, model):
    plan = {
        "request_type": "refund",
        "complexity": "simple",
        "objectives": ["Pay"],
        "success_criteria": ["Paid"],
    }
    plan |= {"approach": "Directly", "quality_target": 8, "expected_iterations": 1}
    model.will(
        json.dumps({**plan, "agents": [{"agent": shop.refund.__name__, "input": "Pay 7."}]}),
        shop.to("refund"),
        "Paid.",
    )
    supervisor = shop.supervisor(plan_approval=True)
    run = supervisor.start("Refund order 7")
    approval = awaited_approval(run)
    assert shop.done == []
    supervisor.client.approve(approval)
    assert run.wait(PATIENCE).answer == "Paid."
    assert shop.worked == ["refund"] and "Pay 7." in shop.done[0][1]


def test_intent_guard(shop, model):
    supervisor = shop.supervisor(NO_LAWSUITS)
    run = supervisor.run("Can I sue?", timeout=PATIENCE)
    assert (run.status, run.answer, model.requests) == ("BLOCKED", "No legal advice.", [])
    model.will("Hello.")
    assert supervisor.run("Hi", timeout=PATIENCE).answer == "Hello."


def test_routing(shop, model):
    routing = Routing([Route(Triggers(keywords=["refund*"]), [shop.refund])], fallback=[shop.order])
    model.will(shop.to("refund"), shop.to("order"), "Found.")
    assert shop.supervisor(routing).run("Where is it?", timeout=PATIENCE).answer == "Found."
    assert shop.worked == ["order"]


def test_sequencing(shop, model):
    model.will(shop.to("refund"), shop.to("order"), shop.to("refund"), "Paid.")
    assert (
        shop.supervisor(Sequencing([shop.order, shop.refund])).run("Refund", timeout=PATIENCE).answer
        == "Paid."
    )
    assert shop.worked == ["order", "refund"]


def test_playbook(shop, model):
    steps = [Step("Find", [shop.order], "Note the total."), Step("Pay", [shop.refund.__name__])]
    model.will("Too early.", shop.to("order"), shop.to("refund"), "Paid.")
    playbook = Playbook(steps, triggers=Triggers(patterns=["lost"], look_in=["request"]))
    assert shop.supervisor(playbook).run("It is lost", timeout=PATIENCE).answer == "Paid."
    assert shop.worked == ["order", "refund"]


def test_agent_approval(shop, model):
    supervisor = shop.supervisor(
        AgentApproval([shop.refund], approve_when="request.data.verified", deadline="1h")
    )
    model.will(shop.to("refund"), "Not paid.", shop.to("refund"), "Paid.")
    run = supervisor.start("Refund", data={"verified": False})
    supervisor.client.reject(awaited_approval(run), comment="Who is this?")
    run.wait(PATIENCE)
    assert shop.worked == []
    model.will(shop.to("refund"), "Paid.")
    assert supervisor.run("Refund", data={"verified": True}, timeout=PATIENCE).answer == "Paid."
    assert shop.worked == ["refund"]


def test_output_formatter(shop, model):
    frame = 'Dear "you" 😀\u2028\x7f\x85\t# ${answer.text}'
    formatters = OutputFormatter(redact=["email"], redact_regexes=[r"K-\d+"]), OutputFormatter(template=frame)
    model.will("Write to a@example.com about K-12.")
    answer = shop.supervisor(*formatters).run("Who?", timeout=PATIENCE).answer
    assert answer.startswith(frame.replace("${answer.text}", "Write to "))
    assert "example.com" not in answer and "K-12" not in answer


def test_a_shadow_policy_changes_nothing(shop, model):
    model.will("Perhaps.")
    run = shop.supervisor(IntentGuard(reply="No.", shadow=True)).run("Can I sue?", timeout=PATIENCE)
    assert (run.answer, len(run.record["enactments"])) == ("Perhaps.", 1)


def test_building_again_lifts_a_removed_policy_and_keeps_what_admins_set(shop, model, server, caplog):
    with shop.supervisor(NO_LAWSUITS) as first:
        id = first.id
    own = server.api(
        "POST",
        "/policies",
        name=f"admin-{shop.name}",
        policy_type="OUTPUT_FORMATTER",
        definition={"template": "> ${answer.text}"},
    )
    server.api("POST", f"/supervisors/{id}/policies", policy_id=own["id"])
    server.api(
        "PUT",
        f"/supervisors/{id}",
        masking={"patterns": ["email"]},
        config={"heartbeat_interval_seconds": 60},
    )
    agent_id = server.api("GET", f"/agents/{shop.order.name}")["id"]
    team = server.api("POST", f"/supervisors/{id}/teams", name="front", agent_ids=[agent_id])
    before = server.api("GET", f"/supervisors/{id}")

    model.will("Perhaps.")
    assert shop.supervisor().run("Can I sue?", timeout=PATIENCE).answer == "> Perhaps."
    assert f"unassigning {shop.name}/intent-guard-1" in caplog.text
    after = server.api("GET", f"/supervisors/{id}")
    assert (after["masking"], after["config"]) == (before["masking"], before["config"])
    assert server.api("GET", f"/agents/{shop.order.name}")["team_id"] == team["id"]
    assert shop.supervisor(NO_LAWSUITS).run("Can I sue?", timeout=PATIENCE).status == "BLOCKED"


def test_another_supervisors_agent_is_not_taken(shop, desk, agent):
    assert agent.flush()
    with pytest.raises(ValueError, match="belongs to another supervisor"):
        shop.supervisor(agents=[HostedAgent(desk.name, "Taken.")]).build()
    assert desk.record()["supervisor_id"] == desk.id


def test_building_again_keeps_the_safeguards_that_it_does_not_state(shop, server):
    def settings(**options):
        query = """query($id: UUID) { runSetups(supervisorId: $id) { nodes { settings {
            planApproval limits { maxSteps maxCost } quality { answerThreshold } } } } }"""
        with shop.supervisor(**options) as supervisor:
            found = server.graphql(query, id=supervisor.id)["runSetups"]["nodes"][0]["settings"]
        return found["planApproval"], *found["limits"].values(), *found["quality"].values()

    strict = {
        "plan_approval": True,
        "limits": Limits(max_steps=5, max_cost=2),
        "quality": {"answer_threshold": 9},
    }
    assert settings(**strict) == settings() == (True, 5, 2, 9)
    assert settings(plan_approval=False, limits=Limits(max_steps=50)) == (False, 50, 2, 9)


def test_two_programs_do_not_share_the_default_name_by_accident(own_server):
    def build(agent, *policies, **options):
        agents = [HostedAgent(agent, "Helps.")]
        with Supervisor(
            agents=agents, policies=policies, url=own_server.url, token=ADMIN_TOKEN, **options
        ) as built:
            return built.id

    def assigned():
        return own_server.graphql("{ assignments { nodes { id } } }")["assignments"]["nodes"]

    id = build("lawyer", NO_LAWSUITS)
    assert build("lawyer", NO_LAWSUITS) == id
    with pytest.raises(ValueError, match="works with lawyer"):
        build("poet")
    assert len(assigned()) == 1
    assert (build("poet", name="supervisor"), assigned()) == (id, [])


def test_another_supervisors_tool_is_not_replaced(shop, server, nowhere):
    def build(name, url):
        clerk = HostedAgent(f"clerk_{name}", "Pays.", tools=[HttpTool(f"pay_{shop.name}", url)])
        shop.supervisor(name=name, agents=[clerk]).build()

    build(shop.name, f"{nowhere}/old")
    build(shop.name, f"{nowhere}/new")
    with pytest.raises(ValueError, match="not this supervisor's"):
        build(f"{shop.name}_2", f"{nowhere}/other")
    tools = server.graphql("{ tools { name settings { url } } }")["tools"]
    assert {"name": f"pay_{shop.name}", "settings": {"url": f"{nowhere}/new"}} in tools


@pytest.mark.parametrize("rule", ["policies", "budgets", "halts", "masks"])
def test_an_agent_leaves_the_default_supervisor_only_if_nothing_binds_it_there(own_server, rule):
    def build(agent):
        Supervisor(
            name=agent, agents=[HostedAgent(agent, "Helps.")], url=own_server.url, token=ADMIN_TOKEN
        ).build()

    desk = Desk(own_server)
    for name in ("free", "bound"):
        own_server.api("POST", "/events", agent=name, kind="heartbeat")
    desk.id = desk.record("bound")["supervisor_id"]
    build("free")
    assert desk.record("free")["supervisor_id"] != desk.id

    {
        "policies": lambda: desk.rule("tool.name == 'pay'", "deny"),
        "budgets": lambda: desk.budget("TOKENS", 10),
        "halts": desk.halt,
        "masks": lambda: own_server.api("PUT", f"/supervisors/{desk.id}", masking={"patterns": ["email"]}),
    }[rule]()
    with pytest.raises(ValueError, match=f"whose {rule} would stop binding"):
        build("bound")
    assert desk.record("bound")["supervisor_id"] == desk.id


def test_an_edit_of_another_shape_needs_confirming(desk, agent):
    call, client = (
        in_thread(agent.check, "refund", {"amount": 900}),
        Client(url=desk.server.url, token=ADMIN_TOKEN),
    )
    edit = {"amount": 450, "note": "Half."}
    with pytest.raises(ApiError, match="note"):
        client.approve(desk.held(), args=edit)
    client.approve(desk.held(), args=edit, reshape=True)
    assert call.result(PATIENCE).args == edit


def test_mistakes_name_their_cause(shop):
    with pytest.raises(ValueError, match="AgentApproval names refnud"):
        shop.supervisor(AgentApproval(["refnud"]))
    with pytest.raises(TypeError, match="must be a list"):
        Triggers(keywords="sue")
    with pytest.raises(TypeError, match="must take the task's text"):
        FunctionAgent(lambda: None, name="idle")
    with pytest.raises(ApiError, match="exactly one of"):
        shop.supervisor(OutputFormatter()).build()


def test_limits_end_a_run(shop, model):
    model.will(shop.to("order"), shop.to("refund"), "Paid.")
    run = shop.supervisor(limits=Limits(max_steps=1)).run("Refund", timeout=PATIENCE)
    assert (run.status, run.reason) == ("FAILED", "STEP_LIMIT")


def test_a_run_is_followed_and_continued(shop, model, proxy):
    shop.supervisor().build()
    model.will("Hello.", "Again.")
    proxy.faults["/runs"] = iter(["lose"])
    client = Client(url=proxy.url, token=ADMIN_TOKEN)
    run = client.start_run(shop.name, "Hi", user="u-1")
    updates = list(run.updates())
    assert (updates[0].action, updates[-1].action, updates[-1].answer) == ("started", "ended", "Hello.")
    assert (run.status, len(model.requests)) == ("COMPLETED", 1)
    assert list(client.get_run(run.id).updates(after=updates[-2].cursor)) == updates[-1:]
    assert list(run.updates(after=updates[-1].cursor)) == []
    assert run.follow_up("And?").wait(PATIENCE).answer == "Again."
    assert "Hello." in json.dumps(model.requests[-1])
    with pytest.raises(ApiError, match="No supervisor is named"):
        client.start_run("nobody", "Hi")


def test_a_waiting_run_times_out_and_is_cancelled(shop, model):
    model.will(shop.to("refund"))
    run = shop.supervisor(AgentApproval([shop.refund])).start("Refund")
    awaited_approval(run)
    with pytest.raises(TimeoutError):
        run.wait(0.01)
    assert (run.cancel().status, shop.done) == ("CANCELLED", [])


def test_it_all_works_from_async_code(shop, model):
    async def main():
        loops = []

        async def where(task):
            loops.append(asyncio.get_running_loop())
            return "Here."

        agent = FunctionAgent(where, name=f"where_{shop.name}")
        model.will(shop.to("where"), "Found.", "Still.", "Yes.")
        async with shop.supervisor(AgentApproval([agent]), agents=[agent]) as supervisor:
            run = await supervisor.astart("Where?")
            async for update in run.aupdates():
                if update.approval_id:
                    await supervisor.client.aapprove(update.approval_id)
            assert (run.answer, loops) == ("Found.", [asyncio.get_running_loop()])
            assert (await (await run.afollow_up("Now?")).await_end(PATIENCE)).answer == "Still."
            assert (await supervisor.arun("Sure?", timeout=PATIENCE)).answer == "Yes."

    asyncio.run(main())
