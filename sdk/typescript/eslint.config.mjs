// SPDX-License-Identifier: MIT
import typescript from "typescript-eslint";

export default typescript.config(
  typescript.configs.recommended,
  { rules: { eqeqeq: "error" } },
  {
    files: ["src/**"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  }
);
