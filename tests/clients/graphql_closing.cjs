// Prints the close code that graphql-ws, with its defaults, sees after each of two operations.
const { createClient } = require("graphql-ws");

const client = createClient({
  url: `${process.env.WATCHBILL_URL.replace("http", "ws")}/graphql/ws`,
  webSocketImpl: require("ws"),
  connectionParams: { authorization: `Bearer ${process.env.WATCHBILL_TOKEN}` },
});

async function operate() {
  const closed = new Promise((resolve) => client.on("closed", ({ code }) => resolve(code)));
  for await (const _ of client.iterate({ query: "{ me { name } }" }));
  return closed;
}

(async () => console.log(JSON.stringify([await operate(), await operate()])))();
