// A real OpenID provider. Whoever was last put at /person is signed in with no form.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

const { default: Provider } = await import(createRequire(import.meta.url).resolve("oidc-provider"));
const [port, callback, groupsIn] = process.argv.slice(2);
let person = null;

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "watchbill", client_secret: "a client's secret", redirect_uris: [callback] }],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["test"] },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: groupsIn === "userinfo",
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, accountId) => ({ accountId, claims: () => person }),
  renderError: (context, error) => (context.body = error),
});

async function interact(request, response) {
  if (!person) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId: person.sub, clientId: "watchbill" });
  grant.addOIDCScope("openid profile email");
  await provider.interactionFinished(request, response, { login: { accountId: person.sub }, consent: { grantId: await grant.save() } });
}

const serve = provider.callback();
createServer(async (request, response) => {
  if (request.url.startsWith("/interaction/")) return interact(request, response);
  if (request.url !== "/person") return serve(request, response);
  person = await json(request);
  response.end();
}).listen(port, "127.0.0.1", () => console.log("Listening"));
