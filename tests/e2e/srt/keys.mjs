// SPDX-License-Identifier: MIT
// Prints the keys that sandbox-runtime's settings can have, one a line, such as network.allowedDomains.
import { SandboxRuntimeConfigSchema } from "@anthropic-ai/sandbox-runtime";

const SECTIONS = ["filesystem", "network", "credentials"];

function shapeOf(schema) {
  return schema.shape ?? shapeOf(schema._def.schema ?? schema._def.innerType);
}

for (const [key, schema] of Object.entries(shapeOf(SandboxRuntimeConfigSchema))) {
  const keys = SECTIONS.includes(key) ? Object.keys(shapeOf(schema)).map((k) => `${key}.${k}`) : [key];
  console.log(keys.join("\n"));
}
