// SPDX-License-Identifier: MIT
// Prints each key that sandbox-runtime's settings can have, such as network.allowedDomains.
import { SandboxRuntimeConfigSchema } from "@anthropic-ai/sandbox-runtime";

const SECTIONS = ["filesystem", "network", "credentials"];

function shapeOf(schema) {
  return schema.shape ?? shapeOf(schema._def.schema ?? schema._def.innerType);
}

for (const [key, schema] of Object.entries(shapeOf(SandboxRuntimeConfigSchema))) {
  if (SECTIONS.includes(key)) {
    Object.keys(shapeOf(schema)).forEach((inner) => console.log(`${key}.${inner}`));
  } else {
    console.log(key);
  }
}
