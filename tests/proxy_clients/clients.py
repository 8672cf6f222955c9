"""The real clients, each driven as an agent that pays refunds."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import anthropic
import httpx
import openai

from harness import PATIENCE

CACHE = Path(os.environ["WATCHBILL_TEST_TOOLS"])
SMALL, LARGE, HUGE = 20, 900, 9000
PARAMETERS = {
    "type": "object",
    "properties": {"note": {"type": "string"}, "amount": {"type": "number"}},
    "required": ["note", "amount"],
    "additionalProperties": False,
}
REFUND = {"name": "refund", "description": "Pays money back."}


@dataclass
class Connection:
    """`url` lacks `/v1`. Whatever a program would fetch from elsewhere goes to `dead_end`."""

    url: str
    token: str
    folder: Path
    dead_end: str

    def run(self, command, **variables):
        variables |= {"PATH": os.environ["PATH"], "HOME": str(self.folder), "NO_PROXY": "127.0.0.1"}
        variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), self.dead_end)
        return subprocess.run(
            command,
            env=variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE * 2,
            check=False,
        )


@dataclass
class Outcome:
    paid: list = field(default_factory=list)
    said: str = ""
    error: str | None = None
    # Only a library shows these two.
    requests: int = 0
    ending: str | None = None


@dataclass
class Library:
    api: str
    mode: str
    tool = "refund"

    def __str__(self):
        return f"{type(self).__name__.lower()}-{self.api}-{self.mode}"

    @property
    def protocol(self):
        return "anthropic" if self.api == "messages" else "openai"

    def args(self, amount):
        return {"note": 'Café "№ 7"', "amount": amount}

    def call(self, amount):
        return self.tool, self.args(amount)

    def govern(self, desk):
        """A desk has rules for refunds already."""


class Python(Library):
    """The providers' own packages. `mode` is whole, events (`stream=True`) or helper (`.stream()`)."""

    def run(self, connection, *prompts):
        outcome, history = Outcome(), []

        def count(_request):
            outcome.requests += 1

        def refund(args):
            outcome.paid.append(args["amount"])
            return f"Paid {args['amount']}."

        if self.protocol == "anthropic":
            package, make, url = anthropic, anthropic.Anthropic, connection.url
        else:
            package, make, url = openai, openai.OpenAI, f"{connection.url}/v1"
        http = package.DefaultHttpxClient(event_hooks={"request": [count]}, trust_env=False)
        with make(base_url=url, api_key=connection.token, http_client=http, timeout=PATIENCE) as client:
            try:
                for prompt in prompts:
                    news = [{"role": "user", "content": prompt}]
                    while news:
                        history += news
                        text, outcome.ending, news = getattr(self, self.api)(client, history, refund)
                        outcome.said += text
            except package.APIStatusError as error:
                details = error.body["error"] if package is anthropic else error.body
                outcome.error = f"{error.status_code} {details['message']}"
        return outcome

    def chat(self, client, history, refund):
        tool = {"type": "function", "function": REFUND | {"parameters": PARAMETERS, "strict": True}}
        request = {"model": "gpt-5", "messages": history, "tools": [tool]}
        if self.mode == "events":
            text, calls, ending = gather_chat(client.chat.completions.create(**request, stream=True))
        else:
            if self.mode == "whole":
                [choice] = client.chat.completions.create(**request).choices
            else:
                with client.chat.completions.stream(**request) as stream:
                    [choice] = stream.get_final_completion().choices
            text, ending = choice.message.content or "", choice.finish_reason
            calls = [call.to_dict() for call in choice.message.tool_calls or []]
        history.append({"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {}))
        results = [
            {
                "role": "tool",
                "tool_call_id": call["id"],
                "content": refund(json.loads(call["function"]["arguments"])),
            }
            for call in calls
        ]
        return text, ending, results

    def responses(self, client, history, refund):
        tool = REFUND | {"type": "function", "parameters": PARAMETERS, "strict": True}
        request = {"model": "gpt-5", "input": history, "tools": [tool]}
        if self.mode == "whole":
            response = client.responses.create(**request)
        elif self.mode == "events":
            response = gather_response(client.responses.create(**request, stream=True))
        else:
            with client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        history += response.output
        results = [
            {
                "type": "function_call_output",
                "call_id": item.call_id,
                "output": refund(json.loads(item.arguments)),
            }
            for item in response.output
            if item.type == "function_call"
        ]
        return response.output_text, response.status, results

    def messages(self, client, history, refund):
        tool = REFUND | {"input_schema": PARAMETERS}
        request = {"model": "claude-opus-5", "max_tokens": 1024, "messages": history, "tools": [tool]}
        if self.mode == "events":
            blocks, ending = gather_message(client.messages.create(**request, stream=True))
        else:
            if self.mode == "whole":
                message = client.messages.create(**request)
            else:
                with client.messages.stream(**request) as stream:
                    message = stream.get_final_message()
            blocks, ending = message.content, message.stop_reason
        history.append({"role": "assistant", "content": blocks})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": refund(block.input)}
            for block in blocks
            if block.type == "tool_use"
        ]
        text = "".join(block.text for block in blocks if block.type == "text")
        return text, ending, [{"role": "user", "content": results}] if results else []


def gather_chat(chunks):
    """As most programs do it, which takes one choice in each chunk, and calls numbered without gaps."""
    text, calls, ending = "", [], None
    for chunk in chunks:
        [choice] = chunk.choices
        text += choice.delta.content or ""
        ending = choice.finish_reason or ending
        for part in choice.delta.tool_calls or []:
            if part.id:
                function = {"name": part.function.name, "arguments": ""}
                calls.append({"id": part.id, "type": part.type, "function": function})
            calls[part.index]["function"]["arguments"] += part.function.arguments or ""
    return text, calls, ending


def gather_response(events):
    """The stream tells each item three times: in deltas, when it is done, and at the end. All must agree."""
    deltas, done = [], []
    for event in events:
        if event.type == "response.output_item.added":
            assert event.output_index == len(deltas)
            deltas.append("")
        elif event.type.endswith(".delta"):
            deltas[event.output_index] += event.delta
        elif event.type == "response.output_item.done":
            done.append(event.item)
    assert event.type == "response.completed"
    assert event.response.output == done
    for item, text in zip(done, deltas, strict=True):
        if item.type == "function_call":
            assert item.arguments == text
        elif item.type == "message":
            assert "".join(part.text for part in item.content) == text
    return event.response


def gather_message(events):
    blocks, arguments, ending = [], "", None
    for event in events:
        if event.type == "content_block_start":
            blocks.append(event.content_block)
            arguments = ""
        elif event.type == "content_block_delta" and event.delta.type == "text_delta":
            blocks[event.index].text += event.delta.text
        elif event.type == "content_block_delta":
            arguments += event.delta.partial_json
        elif event.type == "content_block_stop" and arguments:
            blocks[event.index].input = json.loads(arguments)
        elif event.type == "message_delta":
            ending = event.delta.stop_reason
    assert event.type == "message_stop"
    return blocks, ending


class Vercel(Library):
    url = None

    @classmethod
    def start(cls, folder):
        # A module finds its imports only in the folders above it.
        (folder / "node_modules").symlink_to(CACHE / "proxy-clients-js/node_modules")
        program = shutil.copy(Path(__file__).with_name("vercel.mjs"), folder)
        node = subprocess.Popen(["node", program], env={"PATH": os.environ["PATH"]}, stdout=subprocess.PIPE)
        port = node.stdout.readline()
        assert port, "Vercel's SDK did not start."
        cls.url = f"http://127.0.0.1:{int(port)}"
        return node

    def run(self, connection, *prompts):
        job = {"api": self.api, "streams": self.mode == "streamText", "prompts": prompts}
        job |= {"baseURL": f"{connection.url}/v1", "apiKey": connection.token}
        return Outcome(**httpx.post(self.url, json=job, timeout=PATIENCE * 2, trust_env=False).json())


class CodingAgent:
    """It pays a refund with a shell command, which is its tool's argument `key`."""

    def command(self, amount):
        return f"echo {amount} >> paid && echo Paid {amount}."

    def args(self, amount):
        return {self.key: self.command(amount)}

    def call(self, amount):
        return self.tool, self.args(amount)

    def govern(self, desk):
        pays = f"tool.name == '{self.tool}' && tool.args.{self.key}.contains"
        desk.rule(f"{pays}('echo {LARGE} ')", "require_approval", "That is a lot.")
        desk.rule(f"{pays}('echo {HUGE} ')", "deny", "That is far too much.")

    def outcome(self, connection, ended):
        ledger = connection.folder / "paid"
        paid = list(map(int, ledger.read_text().split())) if ledger.exists() else []
        return Outcome(paid, ended.stdout, ended.stdout + ended.stderr if ended.returncode else None)


@dataclass
class ClaudeCode(CodingAgent):
    settings: str = "{}"
    protocol, tool, key = "anthropic", "Bash", "command"

    def __str__(self):
        return "claude-code"

    def run(self, connection, prompt):
        program = CACHE / "js/node_modules/claude-code/claude"
        ended = connection.run(
            [program, "-p", prompt, "--settings", self.settings, "--allowedTools", self.tool],
            ANTHROPIC_BASE_URL=connection.url,
            ANTHROPIC_API_KEY=connection.token,
            WATCHBILL_TOKEN=connection.token,
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        )
        return self.outcome(connection, ended)


class Codex(CodingAgent):
    protocol, model, tool, key = "openai", "gpt-5.5", "exec_command", "cmd"

    def __str__(self):
        return f"codex-{self.tool}"

    def run(self, connection, prompt):
        (connection.folder / ".codex").mkdir()
        (connection.folder / ".codex/config.toml").write_text(f"""
            model = "{self.model}"
            model_provider = "watchbill"
            sandbox_mode = "workspace-write"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            otel.metrics_exporter = "none"
            features = {{ apps = false, plugins = false }}

            [model_providers.watchbill]
            name = "Watchbill"
            base_url = "{connection.url}/v1"
            env_key = "WATCHBILL_TOKEN"
        """)
        # Not its launcher, which would leave it running if it were killed.
        [program] = CACHE.glob("proxy-clients-js/node_modules/@openai/codex-*/vendor/*/bin/codex")
        command = [program, "exec", "--skip-git-repo-check", prompt]
        return self.outcome(connection, connection.run(command, WATCHBILL_TOKEN=connection.token))


class CodexWithScripts(Codex):
    """Its default model has no shell tool, and writes JavaScript for a custom tool."""

    model, tool, key = "gpt-6.3-astra", "exec", "input"

    def command(self, amount):
        return f"text((await tools.exec_command({{cmd: {json.dumps(super().command(amount))}}})).output);"

    def call(self, amount):
        return self.tool, self.command(amount)


APIS = ("chat", "responses", "messages")
LIBRARIES = [Python(api, mode) for api in APIS for mode in ("whole", "events", "helper")]
LIBRARIES += [Vercel(api, mode) for api in APIS for mode in ("generateText", "streamText")]
CODING_AGENTS = [ClaudeCode(), Codex(), CodexWithScripts()]
CLIENTS = LIBRARIES + CODING_AGENTS
