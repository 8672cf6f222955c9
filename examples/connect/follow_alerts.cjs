// Prints each alert group as it changes, and misses none when the socket drops.
// It needs the packages graphql, graphql-ws and ws, and a token that may read in WATCHBILL_TOKEN.
const { createClient } = require("graphql-ws");

const site = process.env.WATCHBILL_URL ?? "http://127.0.0.1:7420";
const client = createClient({
  url: `${site.replace("http", "ws")}/graphql/ws`,
  webSocketImpl: require("ws"),
  connectionParams: { authorization: `Bearer ${process.env.WATCHBILL_TOKEN}` },
  retryAttempts: Infinity,
  shouldRetry: ({ code }) => code !== 4403, // the token has ended
  retryWait: () => new Promise((go) => setTimeout(go, 1000)),
});

// After reconnecting, the client subscribes again with this same object, and so from the last cursor.
const variables = { after: process.argv[2] ?? "0" };
const query = `subscription($after: String) {
  alerts(after: $after) { cursor action alertGroup { name } }
}`;

client.subscribe({ query, variables }, {
  next({ data: { alerts } }) {
    variables.after = alerts.cursor;
    console.log(JSON.stringify(alerts));
  },
  error(cause) {
    console.error(cause.reason ?? cause);
    process.exit(1);
  },
  complete() {},
});
