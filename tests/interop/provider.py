"""A scripted model, which notes what it served and which tools ran."""

import json
import re

import replies

DATED = {
    "gpt-5": "gpt-5-2025-08-07",
    "openai/gpt-5": "openai/gpt-5-2025-08-07",
    "claude-opus-4-5": "claude-opus-4-5-20251101",
    "gemini-2.5-flash": "gemini-2.5-flash-preview-09-2025",
}
FORMATS = {
    "/chat/completions": replies.chat,
    "/responses": replies.responses,
    "/messages": replies.messages,
    ":generateContent": replies.gemini,
}


class Provider:
    def __init__(self, script):
        self.script = list(script)
        self.model_calls = []
        self.tool_calls = []

    def answer(self, path, request):
        """The content type and the text of the next reply."""
        write = next(write for ending, write in FORMATS.items() if path.endswith(ending))
        alias = request.get("model") or re.search(r"models/(.+):", path)[1]
        number = len(self.model_calls) + 1
        reply = replies.Reply(
            number,
            DATED[alias],
            self.script.pop(0),
            input=1000 + 137 * number,
            output=100 + 11 * number,
            cached=200 + 13 * number,
            cache_write=0 if write is replies.gemini else 50 + 7 * number,
            reasoning=20 + 3 * number,
            cost=(100 + 25 * number) / 10_000 if write in (replies.chat, replies.responses) else None,
        )
        # A named agent says who it is in its instructions.
        named = re.search(r"You are the (\w+) agent", json.dumps(request))
        self.model_calls.append(
            {
                "agent": named[1] if named else "shop",
                "model": reply.model,
                "input_tokens": reply.input,
                "output_tokens": reply.output,
                "cached_input_tokens": reply.cached,
                "cache_write_tokens": reply.cache_write,
                "reasoning_tokens": reply.reasoning,
                "cost": reply.cost,
            }
        )
        if not request.get("stream"):
            return "application/json", json.dumps(write(reply))
        assert write is replies.chat, "Only chat completions are streamed."
        events = [*map(json.dumps, replies.chat_chunks(reply)), "[DONE]"]
        return "text/event-stream", "".join(f"data: {event}\n\n" for event in events)

    def note_tool(self, call):
        self.tool_calls.append({"agent": self.model_calls[-1]["agent"], **call})

    def truth(self):
        assert not self.script, "The program stopped before the script's end."
        return {
            "agents": sorted({call["agent"] for call in self.model_calls}),
            "model_calls": self.model_calls,
            "tool_calls": self.tool_calls,
        }
