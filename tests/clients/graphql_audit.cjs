// Prints the graphql-http audit's results, and whether graphql-js can read the whole schema.
const { buildClientSchema, getIntrospectionQuery, validateSchema } = require("graphql");
const { auditServer } = require("graphql-http");

const url = `${process.env.WATCHBILL_URL}/graphql`;
const authorization = `Bearer ${process.env.WATCHBILL_TOKEN}`;
const fetchFn = (address, init) => fetch(address, { ...init, headers: { ...init?.headers, authorization } });

(async () => {
  const results = await auditServer({ url, fetchFn });
  const faults = results.filter(({ status }) => status !== "ok").map(({ name, reason }) => `${name}: ${reason}`);
  const headers = { "content-type": "application/json" };
  const answer = await fetchFn(url, { method: "POST", headers, body: JSON.stringify({ query: getIntrospectionQuery() }) });
  faults.push(...validateSchema(buildClientSchema((await answer.json()).data)).map(String));
  console.log(JSON.stringify({ audits: results.length, faults }));
})();
