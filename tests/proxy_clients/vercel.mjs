// Vercel's AI SDK. It runs one agent for each request on the port that it prints, since it is slow to import.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const models = {
  responses: (settings) => createOpenAI(settings)("gpt-5"),
  chat: (settings) => createOpenAI(settings).chat("gpt-5"),
  messages: (settings) => createAnthropic(settings)("claude-opus-5"),
};

async function run({ api, streams, baseURL, apiKey, prompts }) {
  const outcome = { paid: [], said: "", error: null, requests: 0 };
  const counted = (...request) => {
    outcome.requests += 1;
    return fetch(...request);
  };
  const refund = tool({
    description: "Pays money back.",
    inputSchema: z.object({ note: z.string(), amount: z.number() }),
    execute({ amount }) {
      outcome.paid.push(amount);
      return `Paid ${amount}.`;
    },
  });
  const fail = ({ error }) => {
    outcome.error ??= `${error.statusCode} ${error.message}`;
  };
  const model = models[api]({ baseURL, apiKey, fetch: counted });
  const messages = [];
  try {
    for (const content of prompts) {
      messages.push({ role: "user", content });
      const options = { model, messages, tools: { refund }, stopWhen: stepCountIs(3) };
      const result = streams ? streamText({ ...options, onError: fail }) : await generateText(options);
      outcome.said += (await result.steps).map((step) => step.text).join("");
      outcome.ending = await result.finishReason;
      messages.push(...(await result.responseMessages));
    }
  } catch (error) {
    fail({ error });
  }
  return outcome;
}

const server = createServer(async (request, reply) => reply.end(JSON.stringify(await run(await json(request)))));
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
