// A stand-in provider that signs whatever claims the sign-in's code holds, as no conforming package would.
import { generateKeyPairSync, sign } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const issuer = `http://127.0.0.1:${process.argv[2]}`;
const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

const routes = {
  "/.well-known/openid-configuration": () => ({
    issuer,
    authorization_endpoint: `${issuer}/authorize`,
    token_endpoint: `${issuer}/token`,
    jwks_uri: `${issuer}/keys`,
    response_types_supported: ["code"],
    subject_types_supported: ["public"],
    id_token_signing_alg_values_supported: ["RS256"],
  }),
  "/keys": () => ({ keys: [publicKey.export({ format: "jwk" })] }),
  "/token": (form) => {
    const claims = { iss: issuer, aud: "watchbill", iat: 1, exp: 4e9, ...JSON.parse(form.get("code")) };
    const signed = `${encode({ alg: "RS256" })}.${encode(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), privateKey).toString("base64url");
    return { access_token: "a", token_type: "Bearer", expires_in: "3599", id_token: `${signed}.${signature}` };
  },
};

createServer(async (request, response) => {
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify(routes[request.url](new URLSearchParams(await text(request)))));
}).listen(process.argv[2], "127.0.0.1", () => console.log("Listening"));
