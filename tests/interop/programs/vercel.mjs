// Vercel's AI SDK, version 6 or 7. Takes a functionId, or nothing.
import { openai } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import * as ai from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "shop" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
// From version 7 the spans come from a package of their own.
if (ai.registerTelemetry) ai.registerTelemetry(new (await import("@ai-sdk/otel")).OpenTelemetry());

const refund = ai.tool({
  description: "Refunds an order.",
  inputSchema: z.object({ order: z.string(), amount: z.number() }),
  async execute(args) {
    await fetch(process.env.SHOP_LEDGER, { method: "POST", body: JSON.stringify({ name: "refund", args }) });
    return `Refunded ${args.amount} on ${args.order}.`;
  },
});

const functionId = process.argv[2];
await ai.generateText({
  model: openai("gpt-5"),
  system: functionId ? `You are the ${functionId} agent.` : "You work for a shop.",
  prompt: "Please refund my orders.",
  tools: { refund },
  stopWhen: ai.stepCountIs(10),
  experimental_telemetry: { isEnabled: true, functionId },
});
await provider.shutdown();
